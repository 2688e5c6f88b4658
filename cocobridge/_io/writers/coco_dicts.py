"""Columns as the dicts of the COCO format. Numbers are not rounded, so JSON gives them back exactly."""

from typing import Any

import msgspec
import numpy as np

from cocobridge._core.attributes import Attributes
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._io.shapes.coco_records import STANDARD_FIELDS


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


def add_attributes(dataset: dict[str, Any], gt: GroundTruth) -> None:
    """Give each record its attributes as further fields. One that is called like COCO's own goes under `attributes`."""
    parts = {
        "images": gt.images.attributes,
        "annotations": gt.attributes,
        "categories": gt.classes.attributes.take(np.array(gt.classes.listed)),
    }
    for part, attributes in parts.items():
        renamed = {
            f"attributes.{name}" if name.partition(".")[0] in STANDARD_FIELDS[part] else name: column
            for name, column in attributes.items()
        }
        further = Attributes(renamed.copy).records(len(dataset[part]))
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
