"""The columns that a `COCOeval` scores: what its `params` select from its two `COCO` objects."""

import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Classes, Detections, GroundTruth, Images
from cocobridge._core.shapes.masks import Masks
from cocobridge._io.mapping.merging import ONE_CLASS
from cocobridge._io.shapes.masks import Rle, build_masks
from cocobridge._tasks.detection.compat.arrays import shape_of
from cocobridge._tasks.detection.compat.coco import COCO, stored_in
from cocobridge._tasks.detection.compat.ids import given_id
from cocobridge._tasks.detection.compat.stored import StoredResults, StoredTruth

Rows = TypeVar("Rows", GroundTruth, Detections)


class UnfitError(Exception):
    """Values or settings whose outcome only pycocotools' own loops can reproduce, such as a NaN score."""


@dataclass(frozen=True, eq=False)
class Selected:
    gt: GroundTruth
    detections: Detections
    object_ids: list[Any] | None
    """The ids by `record`, or None if the rows came from arrays, where `record` indexes the annotations."""
    detection_ids: list[Any] | None


def classes_of(coco: Any, params: Any) -> Classes:
    """Return the classes that `params` select: a single one if categories are not used."""
    if not params.useCats:
        return ONE_CLASS
    if stored := stored_in(coco):
        names = dict(zip(stored.gt.classes.ids, stored.gt.classes.names, strict=True))
    else:
        names = {key: category.get("name", key) for key, category in getattr(coco, "cats", {}).items()}
    ids = tuple(np.asarray(params.catIds).tolist())
    return Classes(ids, tuple(str(names.get(key, key)) for key in ids), tuple(range(len(ids))))


def select(evaluator: Any) -> Selected:
    """Take each side from its columns if it has them, and otherwise from the dicts that `_prepare` gathers."""
    params = evaluator.params
    truth, results = stored_in(evaluator.cocoGt), stored_in(evaluator.cocoDt)
    gt = found = None
    if isinstance(truth, StoredTruth) and not (evaluator._kept_faults and truth.id_faults):
        gt = _from_columns(truth.columns(params.iouType), truth.gt, params)
    if isinstance(results, StoredResults):
        found = _from_columns(results.columns(params.iouType), results.gt, params)
    images = Images(tuple(params.imgIds), ("",) * len(params.imgIds), np.zeros((len(params.imgIds), 2)))
    frame: dict[str, Any] = {"images": images, "classes": classes_of(evaluator.cocoGt, params)}
    object_ids = detection_ids = None
    if gt is None or found is None:
        twin = copy.copy(evaluator)
        twin.cocoGt = twin.cocoGt if gt is None else COCO()
        twin.cocoDt = twin.cocoDt if found is None else COCO()
        twin._gather()
        if gt is None:
            records, columns = _from_dicts(twin._gts, params)
            crowd, ignore = (np.array([bool(each[key]) for each in records], bool) for key in ("iscrowd", "ignore"))
            columns |= {"crowd": crowd, "difficult": np.zeros_like(crowd), "unlabelled": ignore}
            gt = GroundTruth(**columns, **frame, boxes_xywh=_boxes(records, params))
            object_ids = [given_id(record) for record in records]
        if found is None:
            records, columns = _from_dicts(twin._dts, params)
            boxes = _boxes(records, params) if shape_of(params) == "boxes" else np.zeros((len(records), 4))
            seen = np.ones(len(images), dtype=bool)
            found = Detections(**columns, score=_numbers(records, "score"), given_boxes_xywh=boxes, seen=seen)
            detection_ids = [given_id(record) for record in records]
            if (_numbers(records, "id") <= 0).any():
                raise UnfitError
    return Selected(replace(gt, **frame), found, object_ids, detection_ids)


class Copying:
    """Stands in for a `COCO` object in pycocotools' `_prepare`, which writes into the annotations that it loads."""

    def __init__(self, coco: Any, complete_for: Any = None) -> None:
        self._coco, self._params = coco, complete_for

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coco, name)

    def loadAnns(self, ids: Any) -> list[dict[str, Any]]:
        annotations = [each.copy() for each in self._coco.loadAnns(ids)]
        if self._params is not None:
            complete(self._coco, annotations, self._params)
        return annotations


def complete(coco: Any, annotations: list[dict[str, Any]], params: Any) -> None:
    """Give objects the fields that pycocotools would miss."""
    shape = shape_of(params)
    for annotation in annotations:
        annotation.setdefault("iscrowd", 0)
        if "area" not in annotation:
            if shape == "masks" or "bbox" not in annotation:
                annotation["area"] = float(mask_api.area(coco.annToRLE(annotation)))
            else:
                annotation["area"] = annotation["bbox"][2] * annotation["bbox"][3]
        if shape == "keypoints" and "num_keypoints" not in annotation:
            annotation["num_keypoints"] = sum(visibility > 0 for visibility in annotation.get("keypoints", ())[2::3])


def masks_of(records: list[dict[str, Any]]) -> Masks:
    """Check the run-length masks that `_prepare` left in these records."""
    masks = (record["segmentation"] for record in records)
    rles = [Rle((int(mask["size"][0]), int(mask["size"][1])), mask["counts"]) for mask in masks]
    return build_masks(rles, np.zeros((len(rles), 2)), lambda row: f"The annotation with id {records[row].get('id')}")


def _from_columns(rows: Rows | None, frame: GroundTruth, params: Any) -> Rows | None:
    if rows is None or not set(params.catIds) <= set(frame.classes.ids):
        return None
    # The frame of a batch of results has only the images that they mention.
    if isinstance(rows, GroundTruth) and not set(params.imgIds) <= set(frame.images.ids):
        return None
    if params.useCats and tuple(params.imgIds) == frame.images.ids and tuple(params.catIds) == frame.classes.ids:
        return rows
    image = _positions(frame.images.ids, params.imgIds)[rows.image]
    label = _positions(frame.classes.ids, params.catIds)[rows.label]
    keep = np.flatnonzero((image >= 0) & (label >= 0))
    if not params.useCats:
        keep = keep[np.argsort(label[keep], kind="stable")]  # Ties then go by the order of `catIds`.
    return replace(rows, image=image, label=label if params.useCats else np.zeros_like(label)).take(keep)


def _positions(ids: tuple[Any, ...], selected: list[Any]) -> Ints:
    position = {key: index for index, key in enumerate(selected)}
    return np.array([position.get(key, -1) for key in ids], dtype=np.int64)


def _from_dicts(groups: dict[Any, list[Any]], params: Any) -> tuple[list[Any], dict[str, Any]]:
    image_of, label_of = ({key: index for index, key in enumerate(ids)} for ids in (params.imgIds, params.catIds))
    keys = [key for key in groups if key[0] in image_of and key[1] in label_of]
    keys.sort(key=lambda key: label_of[key[1]])
    records = list(chain.from_iterable(groups[key] for key in keys))
    sizes = [len(groups[key]) for key in keys]
    columns: dict[str, Any] = {
        "image": np.array([image_of[key[0]] for key in keys], dtype=np.int64).repeat(sizes),
        "label": np.array([label_of[key[1]] if params.useCats else 0 for key in keys], dtype=np.int64).repeat(sizes),
        "record": np.arange(len(records)),
        "area": _numbers(records, "area"),
    }
    if shape_of(params) == "masks":
        columns["masks"] = masks_of(records)
    if shape_of(params) == "keypoints":
        points = _numbers(records, "keypoints")
        columns["keypoints"] = points.reshape(len(records), points.shape[-1] // 3, 3)
    return records, columns


def _boxes(records: list[Any], params: Any) -> Floats:
    boxes = np.zeros((len(records), 4)) if shape_of(params) == "masks" else _numbers(records, "bbox")
    if boxes.size != 4 * len(records):
        raise UnfitError
    return boxes.reshape(-1, 4)


def _numbers(records: list[Any], key: str) -> Floats:
    try:
        values = np.array([record[key] for record in records], dtype=np.float64)
    except (KeyError, TypeError, ValueError) as error:
        raise UnfitError from error
    if not (np.abs(values) < 1e100).all():
        raise UnfitError
    return values
