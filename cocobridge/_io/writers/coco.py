"""COCO's annotation files and result files.

Results are written a slice at a time, and their bytes are those of `json.dumps`. That is ASCII, since pycocotools opens
a file in the system's encoding; and a sidecar knows the same results again by their hash.
"""

import hashlib
import json
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._core.progress import track
from cocobridge._io.files.output import seal
from cocobridge._io.shapes.coco_records import STANDARD_FIELDS
from cocobridge._io.writers.common import Export, lost

_SLICE_ROWS = 1024


def as_plain(value: Any) -> Any:
    """Give JSON what live records may hold: NumPy's values, tensors, and the bytes of pycocotools' masks."""
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=as_plain)
"""Makes plain JSON of any attribute, and null of NaN."""


def results_as_records(gt: GroundTruth, detections: Detections) -> list[dict[str, Any]]:
    """Return COCO results. Masks are RLE, and get no `bbox` that the source lacked: it would set their size."""
    records = _records(gt, detections)
    if detections.given_boxes_xywh is not None:
        _add(records, "bbox", detections.given_boxes_xywh.tolist())
    if detections.corners is not None:
        _add(records, "poly", detections.corners.reshape(-1, 8).tolist())
    _add(records, "score", detections.score.tolist())
    if detections.masks is not None:
        rows = np.flatnonzero(~detections.masks.missing)
        _add([records[row] for row in rows], "segmentation", detections.masks.rles(rows))
    if detections.keypoints is not None:
        _add(records, "keypoints", [points.ravel().tolist() for points in detections.keypoints])
    return records


def ground_truth_as_dataset(gt: GroundTruth) -> dict[str, Any]:
    """Return a COCO data set, with annotations numbered from 1 and categories in their source's order."""
    records = [{"id": number, **record} for number, record in enumerate(_records(gt, gt), 1)]
    _add(records, "bbox", gt.boxes_xywh.tolist())
    _add(records, "area", gt.area.tolist())
    _add(records, "iscrowd", gt.crowd.astype(int).tolist())
    for row in np.flatnonzero(gt.difficult):
        records[row]["difficult"] = 1
    if gt.masks is not None:
        for record, shape, size in zip(records, gt.masks.shapes, gt.masks.sizes_hw.tolist(), strict=True):
            record["segmentation"] = {"size": size, "counts": shape} if isinstance(shape, str) else shape or []
        rows = np.flatnonzero(gt.masks.degenerate)  # These may have no polygon left, which is an empty mask.
        _add([records[row] for row in rows], "segmentation", gt.masks.rles(rows))
    elif gt.corners is not None:
        _add(records, "segmentation", gt.corners.reshape(-1, 1, 8).tolist())
    if gt.keypoints is not None:
        _add(records, "keypoints", [points.ravel().tolist() for points in gt.keypoints])
        labelled = np.maximum((gt.keypoints[..., 2] > 0).sum(axis=1), 1)
        _add(records, "num_keypoints", np.where(gt.unlabelled, 0, labelled).tolist())
    sizes = gt.images.sizes_wh.astype(int).tolist()
    images = [
        {"id": image_id, "file_name": name, "width": width, "height": height}
        for image_id, name, (width, height) in zip(gt.images.ids, gt.images.file_names, sizes, strict=True)
    ]
    categories = [{"id": gt.classes.ids[label], "name": gt.classes.names[label]} for label in gt.classes.listed]
    return {"info": {}, "images": images, "annotations": records, "categories": categories}


def _free_name(taken: Container[str], name: str) -> str:
    return f"attributes.{name}" if name.partition(".")[0] in taken else name


def add_attributes(dataset: dict[str, Any], gt: GroundTruth) -> None:
    """Give each record its attributes as further fields. One that is called like COCO's own goes under `attributes`."""
    parts = {
        "images": gt.images.attributes,
        "annotations": gt.attributes,
        "categories": gt.classes.attributes.take(np.array(gt.classes.listed)),
    }
    for part, attributes in parts.items():
        further = attributes.records(len(dataset[part]), partial(_free_name, STANDARD_FIELDS[part]))
        for record, fields in zip(dataset[part], msgspec.json.decode(_ENCODER.encode(further)), strict=True):
            record.update(fields)


def _records(gt: GroundTruth, rows: GroundTruth | Detections) -> list[dict[str, Any]]:
    return [
        {"image_id": gt.images.ids[image], "category_id": gt.classes.ids[label]}
        for image, label in zip(rows.image.tolist(), rows.label.tolist(), strict=True)
    ]


def _add(records: list[dict[str, Any]], key: str, values: list[Any]) -> None:
    for record, value in zip(records, values, strict=True):
        record[key] = value


def write(export: Export, path: Path) -> list[Finding]:
    gt = export.gt
    dataset = ground_truth_as_dataset(gt)
    add_attributes(dataset, gt)
    # ASCII with escapes, since pycocotools opens a file in the system's encoding.
    path.write_text(json.dumps(dataset, allow_nan=False), encoding="ascii")
    seal(path, "ground truth")
    return lost(
        gt.difficult & ~gt.crowd,
        "difficult-lost",
        "COCO has no difficult objects. The {} difficult objects keep a 'difficult' flag, so cocobridge ignores them, "
        "but pycocotools and the frameworks count them like any other.",
    )


def write_results(gt: GroundTruth, detections: Detections, path: Path) -> str:
    """Return the file's SHA-256."""
    digest = hashlib.sha256()
    with collector_paused(), path.open("wb") as file:
        for piece in _pieces(gt, detections):
            digest.update(piece)
            file.write(piece)
    return digest.hexdigest()


def _pieces(gt: GroundTruth, detections: Detections) -> Iterator[bytes]:
    plain_ids = all(str(key).isascii() and str(key).isprintable() for key in (*gt.images.ids, *gt.classes.ids))
    yield b"["
    for start in track(range(0, len(detections), _SLICE_ROWS), "Writing results"):
        part = detections.take(np.arange(start, min(start + _SLICE_ROWS, len(detections))))
        records: list[Any] = results_as_records(gt, part)
        if start:
            yield b", "
        if plain_ids:
            for row in _with_exponents(part).tolist():
                records[row] = msgspec.Raw(json.dumps(records[row], allow_nan=False))
            yield msgspec.json.format(msgspec.json.encode(records), indent=0)[1:-1]
        else:
            yield json.dumps(records, allow_nan=False).encode()[1:-1]
    yield b"]"


def _with_exponents(part: Detections) -> Ints:
    """Return the rows with numbers that msgspec, which is several times faster, would write differently from `json`."""
    columns = (each for each in (part.score, part.given_boxes_xywh, part.keypoints, part.corners) if each is not None)
    sizes = np.abs(np.hstack([each.reshape(len(part), -1) for each in columns]))
    return np.flatnonzero(~(((sizes >= 1e-4) & (sizes < 1e15)) | (sizes == 0)).all(axis=1))
