"""A YOLO data set as Ultralytics loads it: `data.yaml`, `labels/<split>/` and `images/<split>/`.

A class number is the index into the sorted category ids. Coordinates are fractions of the image, and are not clipped.
"""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.corners import corners
from cocobridge._io.writers import common

_ACCEPTED = (-0.01, 1.01)
"""Ultralytics leaves out the whole image if a number of one of its rows is outside this range."""


def write(export: common.Export, folder: Path) -> list[Finding]:
    """Rows are boxes; or polygons for the IoU types "segm" and "obb", or boxes with keypoints for "keypoints"."""
    gt, split = export.gt.take(~export.gt.crowd), export.split
    common.check_sizes(gt, "YOLO")
    names, renamed = common.file_names(export)
    if export.shape == "rotated boxes":
        rows = list((corners(gt) / gt.images.sizes_wh[gt.image, None]).reshape(-1, 8))
    else:
        rows = _polygons(gt) if export.shape == "masks" else _boxes(gt, keypoints=export.shape == "keypoints")

    splits = dict.fromkeys(("train", "val", split))  # Ultralytics wants the first two, even if they are empty.
    for path in (f"labels/{split}", *(f"images/{name}" for name in splits)):
        (folder / path).mkdir(parents=True)
    for image, objects in common.rows_by_image(gt):
        lines = (f"{gt.label[row]} {common.as_words(rows[row].tolist())}" for row in objects)
        common.write_lines(folder / "labels" / split / f"{names[image].stem}.txt", lines)
    data: dict[str, Any] = {name: f"images/{name}" for name in splits} | {"names": dict(enumerate(gt.classes.names))}
    if export.shape == "keypoints" and gt.keypoints is not None:
        data["kpt_shape"] = list(gt.keypoints.shape[1:])
    (folder / "data.yaml").write_text(yaml.safe_dump(data, sort_keys=False, allow_unicode=True), encoding="utf-8")
    uncopied = common.copy_pictures(export, names, folder, f"images/{split}")
    return [*_losses(export, gt), *_outside(export, gt, rows), *renamed, *uncopied]


def _boxes(gt: GroundTruth, *, keypoints: bool) -> list[Floats]:
    sizes, corner, extent = gt.images.sizes_wh[gt.image], gt.boxes_xywh[:, :2], gt.boxes_xywh[:, 2:]
    columns = [(corner + extent / 2) / sizes, extent / sizes]
    if keypoints and gt.keypoints is not None and len(gt):
        columns.append((gt.keypoints / np.c_[sizes, np.ones(len(gt))][:, None]).reshape(len(gt), -1))
    return list(np.hstack(columns))


def _polygons(gt: GroundTruth) -> list[Floats]:
    """Return one outline per object. Any further parts are joined to the first by a line of no width."""
    rows = []
    for row in range(len(gt)):
        parts = None if gt.masks is None else gt.masks.shapes[row]
        if not isinstance(parts, list) or not parts:
            raise InputError(
                f"{gt.where(row)} has no polygon (a run-length mask has none), and YOLO holds masks only as polygons. "
                f"Give it one, or write boxes with {flag(iou_type='bbox')}.",
                fix={"iou_type": "bbox"},
            )
        outline = np.reshape(parts[0], (-1, 2))
        for part in (np.reshape(part, (-1, 2)) for part in parts[1:]):
            stride = 1 + len(outline) * len(part) // 1_000_000
            gaps = np.abs(outline[::stride, None] - part).sum(axis=2)
            here, there = np.unravel_index(gaps.argmin(), gaps.shape)
            cut = int(here) * stride
            outline = np.vstack([outline[: cut + 1], part[there:], part[: there + 1], outline[cut:]])
        rows.append((outline / gt.images.sizes_wh[gt.image[row]]).ravel())
    return rows


def _losses(export: common.Export, gt: GroundTruth) -> list[Finding]:
    found = common.lost(
        export.gt.crowd,
        "crowds-lost",
        "YOLO has no crowds, so {} crowds were left out. Detections on them will count as false positives.",
    ) + common.lost(
        gt.difficult,
        "difficult-lost",
        "YOLO has no difficult objects, so {} difficult objects were written as ordinary ones.",
    )
    if export.shape is None:
        found += common.rotation_lost(gt, f"Pass {flag(iou_type='obb')} to write their corners.")
        shapes = ("masks", common.with_masks(gt), "segm"), ("keypoints", common.with_keypoints(gt), "keypoints")
        for what, rows, iou_type in shapes:
            advice = (
                f"Pass {flag(iou_type=iou_type)} to write them, or {flag(iou_type='bbox')} if boxes are all you need."
            )
            found += common.lost(rows, f"{what}-lost", f"The {what} of {{}} objects were left out. {advice}")
    if export.shape == "masks" and gt.masks is not None:
        found += common.lost(
            np.array([len(parts) > 1 for parts in gt.masks.shapes], dtype=bool),
            "polygons-joined",
            "YOLO has one polygon per object, so the parts of {} objects were joined by lines of no width.",
        )
    return found


def _outside(export: common.Export, gt: GroundTruth, rows: list[Floats]) -> list[Finding]:
    if export.shape in ("masks", "rotated boxes"):  # Ultralytics tests the box around the outline.
        ends = [(row.reshape(-1, 2).min(axis=0), row.reshape(-1, 2).max(axis=0)) for row in rows]
        rows = [np.r_[(low + high) / 2, high - low] for low, high in ends]
    table = np.array(rows) if rows else np.empty((0, 4))
    table = np.hstack([table[:, :4], table[:, 4::3], table[:, 5::3]])
    outside = np.flatnonzero(((table < _ACCEPTED[0]) | (table > _ACCEPTED[1])).any(axis=1))
    if not len(outside):
        return []
    message = (
        f"{counted(len(outside), 'object')}, such as {gt.where(int(outside[0]))}, reach so far outside their image "
        "that Ultralytics will skip the whole image. They were written unchanged, so clip or remove them."
    )
    return [Finding("outside-image", message)]
