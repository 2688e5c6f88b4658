"""Write the ground truth with the corrections that an audit proposes, and nothing else changed."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.boxes import from_xywh
from cocobridge._core.shapes.corners import RADIANS
from cocobridge._core.task import is_evaluator
from cocobridge._engine.regrouping import as_objects
from cocobridge._io.annotations.splits import within_export
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.output import write_text
from cocobridge._io.files.source import Source
from cocobridge._io.ground_truth import read_ground_truth
from cocobridge._io.shapes.coco_records import ROTATED_FIELDS, length_of, rotated_field
from cocobridge._io.writers.coco import add_attributes, as_plain, ground_truth_as_dataset
from cocobridge._tasks.detection.audit.suspects import BADLY_PLACED, EMPTY, MISSING, OFF_IMAGE, WRONG_CLASS, Suspects
from cocobridge._tasks.detection.evaluation import Evaluation

Record = dict[str, Any]

_KEPT = ("id", "image_id", "category_id", "iscrowd")
"""The fields that a moved label keeps, instead of taking them from the detection."""


def write_corrected(source: Any, run: Evaluation, suspects: Suspects, path: Path) -> tuple[int, list[Finding]]:
    """Return how many corrections were made. `source` is read again, with the shapes that the audit had no use for."""
    if path.suffix.lower() != ".json":
        raise OptionError(f"The output is {str(path)!r}, but corrected labels are written as COCO, to a .json file.")
    if run.conditions or run.options.images == "predicted":
        raise OptionError(
            f"Corrected labels can be written only for the whole data set. Leave out {flag('where')} and "
            f"{flag(images='predicted')}."
        )
    original = _coco_source(source, run)
    rotated = next(filter(_is_rotated, original.json.get("annotations", ())), None) if original else None
    every_shape = replace(run.options, iou_type=None, letterbox=None)
    gt = run.gt if rotated and run.gt.corners is not None else read_ground_truth(original or source, every_shape)
    if not np.array_equal(gt.record, run.gt.record):
        raise InputError(f"{gt.source} has changed since it was read. Audit it again.")
    converted = ground_truth_as_dataset(gt)
    if original:
        dataset, places = _as_given(original.json, gt, converted), gt.record.tolist()
    else:
        add_attributes(converted, gt)
        dataset, places = converted, list(range(len(gt)))
    lacking = [
        name
        for name in ("masks", "keypoints", "corners")
        if getattr(gt, name) is not None or (name == "corners" and rotated)
        if getattr(run.predictions, name) is None
    ]
    is_off_image = suspects.kind == OFF_IMAGE
    is_removed = (suspects.kind == EMPTY) | (is_off_image & (suspects.overlap == 0))
    left_alone = {
        f"could not be added or moved in {path}, because that needs {' and '.join(lacking)} from the predictions. "
        f"Correct them by hand, or audit those shapes with {flag('iou_type')}.": (
            np.isin(suspects.kind, (MISSING, BADLY_PLACED)) & bool(lacking)
        ),
        f"could not be clipped in {path}, because the boxes are rotated. Correct them by hand.": (
            is_off_image & ~is_removed & bool(rotated)
        ),
        f"could not be removed from {path} without losing a mask or keypoints. Correct the boxes by hand.": (
            np.isin(suspects.object, _with_shapes(gt, suspects.object[is_removed]))
        ),
    }
    made = suspects.take(np.flatnonzero(~np.any(list(left_alone.values()), axis=0)))
    _correct(dataset, places, gt, made, _proposals(run, made, rotated))
    _list_what_is_used(dataset, run.gt)
    write_text(path, json.dumps(dataset, default=as_plain), sealed_as="corrected labels")
    return len(made.kind), [
        Finding("not-corrected", f"{counted(int(rows.sum()), 'label')} {reason}")
        for reason, rows in left_alone.items()
        if rows.any()
    ]


def _with_shapes(gt: GroundTruth, rows: Ints) -> Ints:
    """Return those of the rows that have a mask with any pixel, or a labelled keypoint."""
    has_mask = np.zeros(len(rows), dtype=bool) if gt.masks is None else gt.masks[rows].areas > 0
    return rows[has_mask | (gt.keypoints is not None and ~gt.unlabelled[rows])]


def _coco_source(given: Any, run: Evaluation) -> Source | None:
    """Return the COCO file or dict that the labels are from. An `Evaluator` remembers only a file."""
    if run.gt.format != "coco":
        return None
    if isinstance(given, GroundTruth) or is_evaluator(given):
        return Source(run.gt.source) if is_file(run.gt.source) else None
    return within_export(Source.of(given), run.options)


def _as_given(original: Record, gt: GroundTruth, converted: Record) -> Record:
    """Copy a COCO data set. Upright boxes that were read in another layout or unit are put in COCO's."""
    records = [dict(record) for record in original.get("annotations", ())]
    if (gt.relative or gt.box_format != "xywh") and not any(map(_is_rotated, records)):
        for place, in_pixels in zip(gt.record.tolist(), converted["annotations"], strict=True):
            fields = ("bbox", "segmentation", "keypoints") if gt.relative else ("bbox",)
            records[place] |= {name: in_pixels[name] for name in fields if name in records[place] and name in in_pixels}
    return {**original, "annotations": records}


def _is_rotated(record: Record) -> bool:
    """CVAT keeps an upright box, and its angle among the attributes."""
    attributes = record.get("attributes")
    return bool(rotated_field(record) or (isinstance(attributes, dict) and attributes.get("rotation")))


def _proposals(run: Evaluation, suspects: Suspects, rotated: Record | None) -> Iterator[Record]:
    """Yield the suspects' detections as labels. Rotated boxes get the fields that the label `rotated` has."""
    found, gt = run.predictions.take(suspects.detection[suspects.detection >= 0]), run.gt
    for row, label in enumerate(ground_truth_as_dataset(as_objects(found, gt))["annotations"]):
        if rotated and found.corners is not None:
            if not rotated.get("segmentation"):
                del label["segmentation"]
            label |= _rotated_like(rotated, found.corners[row], gt.images.sizes_wh[found.image[row]], gt)
        yield label


def _rotated_like(other: Record, corners: Floats, image_wh: Floats, gt: GroundTruth) -> Record:
    """Write four corners as `gt` was read: as they are, or as a box and an angle."""
    scale = image_wh if gt.relative else np.ones(2)
    along, across = corners[1] - corners[0], corners[2] - corners[1]
    size = np.array([np.hypot(*along), np.hypot(*across)])
    unturned_xywh = np.r_[(corners.mean(axis=0) - size / 2) / scale, size / scale][None]
    radians = float(np.arctan2(along[1], along[0]))
    fields: Record = {}
    for field in (each for each in ROTATED_FIELDS if length_of(other.get(each.key)) == each.width):
        if field.width == 8:
            fields[field.key] = (corners / scale).ravel().tolist()
        else:
            box = from_xywh(unturned_xywh, gt.box_format if gt.angles else "cxcywh")[0].tolist()
            fields[field.key] = [*box, radians / RADIANS[gt.angles or field.angles or "degrees-anticlockwise"]]
    if fields:
        return fields
    rotation = radians / RADIANS[gt.angles or "degrees-clockwise"]
    return {"bbox": from_xywh(unturned_xywh, gt.box_format)[0].tolist(), "attributes": {"rotation": rotation}}


def _correct(
    dataset: Record, places: list[int], gt: GroundTruth, suspects: Suspects, proposals: Iterator[Record]
) -> None:
    """`places` has the position of each object among the annotations."""
    records: list[Record] = dataset["annotations"]
    used = (_id_text(record.get("id")) for record in records)
    unused, removed = count(max((int(key) for key in used if key.isdecimal() and len(key) < 20), default=0) + 1), set()
    for kind, _, row, detection, _, overlap in zip(*suspects, strict=True):
        proposal = next(proposals) if detection >= 0 else {}
        if kind == MISSING:
            records.append(proposal | {"id": next(unused)})
        elif kind == WRONG_CLASS:
            records[places[row]]["category_id"] = proposal["category_id"]
        elif kind == BADLY_PLACED:
            record = records[places[row]]
            if "attributes" in proposal:
                proposal["attributes"] = (record.get("attributes") or {}) | proposal["attributes"]
            record |= {name: value for name, value in proposal.items() if name not in _KEPT}
        elif kind == OFF_IMAGE and overlap:
            corner, size = np.split(gt.boxes_xywh[row], 2)
            low, high = corner.clip(min=0), np.minimum(corner + size, gt.images.sizes_wh[gt.image[row]])
            records[places[row]] |= {
                "bbox": [*low.tolist(), *(high - low).tolist()],
                "area": min(gt.area[row], (high - low).prod()),
            }
        else:
            removed.add(places[row])
    dataset["annotations"] = [record for place, record in enumerate(records) if place not in removed]


def _list_what_is_used(dataset: Record, gt: GroundTruth) -> None:
    """A new label may be of an image or a class that only --image-labels, --hierarchy or the rules name."""
    known = ground_truth_as_dataset(gt.take(np.empty(0, np.int64)))
    for part, field in (("images", "image_id"), ("categories", "category_id")):
        unlisted = set(map(_id_text, {record[field] for record in dataset["annotations"]}))
        unlisted -= {_id_text(entry["id"]) for entry in dataset[part]}
        dataset[part] = [*dataset[part], *(entry for entry in known[part] if _id_text(entry["id"]) in unlisted)]


def _id_text(key: Any) -> str:
    """Spell an id in one way, whether it is 7, 7.0, "7" or a NumPy number."""
    return key if isinstance(key, str) else str(as_plain(key)).removesuffix(".0")
