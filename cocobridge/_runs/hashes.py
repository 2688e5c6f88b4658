"""The hashes that sidecars store. What goes into them must never change."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.columns import GroundTruth
from cocobridge._io.files.image_files import without_suffix


def file_hash(path: Path) -> str | None:
    if not path.is_file():
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def content_hash(gt: GroundTruth) -> str:
    """Hash the image ids, the classes and the objects' boxes and flags, whatever their order and file format."""
    objects = np.column_stack([gt.image, gt.label, gt.crowd, gt.difficult, gt.boxes_xywh.round(4) + 0.0])
    digest = hashlib.sha256(json.dumps([gt.images.ids, gt.classes.ids, gt.classes.names]).encode())
    digest.update(objects[np.lexsort(objects.T[::-1])].astype("<f8").tobytes())
    return digest.hexdigest()


def numbering_hash(gt: GroundTruth) -> str:
    """Hash what each id stands for: the stems of the images and the names of the classes."""
    stems = [without_suffix(name).rpartition("/")[2] for name in gt.images.file_names]
    return hashlib.sha256(json.dumps([gt.images.ids, stems, gt.classes.ids, gt.classes.names]).encode()).hexdigest()


def shape_hashes(gt: GroundTruth) -> dict[str, str]:
    """Hash the masks, by their pixels, the keypoints and the corners that were read."""
    shapes: dict[str, Any] = {}
    if gt.masks is not None:
        rows = np.flatnonzero(~gt.masks.missing)
        shapes["masks"] = zip(rows, (rle["counts"] for rle in gt.masks.rles(rows)), strict=True)
    for name, column in (("keypoints", gt.keypoints), ("rotated boxes", gt.corners)):
        if column is not None:
            shapes[name] = enumerate(points.astype("<f8").tobytes().hex() for points in column.round(4) + 0.0)
    lines = {
        name: sorted(f"{gt.image[row]} {gt.label[row]} {text}" for row, text in each) for name, each in shapes.items()
    }
    return {name: hashlib.sha256("\n".join(each).encode()).hexdigest() for name, each in lines.items()}
