"""What a `COCO` holds until someone reads its dicts: columns, and what it takes to build the dicts."""

import copy
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cocobridge._compat.reference import ReferenceCOCO, quietly
from cocobridge._formats.annotations import coco
from cocobridge._formats.ground_truth import build_ground_truth, read_ground_truth
from cocobridge._formats.io.source import Source
from cocobridge._formats.writers.coco_dicts import ground_truth_as_dataset, results_as_records
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError
from cocobridge._model.options import SHAPES, InputOptions, IouType

_ID_TRAPS = ("annotation-id-zero", "annotation-ids-repeat")


class StoredTruth:
    """A COCO file is kept as bytes, and masks or keypoints are decoded from them if they come to be scored."""

    def __init__(self, source: Source, options: InputOptions) -> None:
        verbatim = source.head.startswith(b"{") and options == InputOptions()
        self._source = source if verbatim else None
        if verbatim:
            options = InputOptions(iou_type="bbox")
            _ = source.data  # The file may be gone by the time that its dicts are read.
            raw = replace(coco.read(source, options), format="coco")
            self.gt = build_ground_truth(raw, options)
            self.image_ids = tuple(dict.fromkeys(image.id for image in raw.image_list))
        else:
            self.gt = read_ground_truth(source, options)
            self.image_ids = self.gt.images.ids
        self._read = {"bbox": self.gt}
        self.image_rows = {key: row for row, key in enumerate(self.gt.images.ids)}

    def columns(self, iou_type: IouType) -> GroundTruth | None:
        """Return None where only the dicts can tell what pycocotools would do."""
        if any(warning.code in _ID_TRAPS for warning in self.gt.findings):
            return None
        if iou_type not in self._read and self._source is not None:
            try:
                self._read[iou_type] = read_ground_truth(self._source, InputOptions(iou_type=iou_type))
            except InputError:
                return None
        gt = self._read.get(iou_type, self.gt)
        return replace(gt, difficult=np.zeros_like(gt.difficult)) if _serves(gt, iou_type) else None

    def dataset(self) -> dict[str, Any]:
        return ground_truth_as_dataset(self.gt) if self._source is None else dict(json.loads(self._source.data))


@dataclass(frozen=True, eq=False)
class StoredResults:
    parent: Any
    """The `COCO` that loaded them."""
    gt: GroundTruth
    detections: Detections
    original: bytes | list[dict[str, Any]] | None
    """The records, if pycocotools would take them as they are."""

    def columns(self, iou_type: IouType) -> Detections | None:
        return self.detections if _serves(self.detections, iou_type) else None

    def dataset(self) -> dict[str, Any]:
        if self.original is not None:
            records = json.loads(self.original) if isinstance(self.original, bytes) else self.original
            with suppress(KeyError, TypeError):  # Such as polygons without a box, which pycocotools cannot measure.
                return results_dataset(self.parent, records)
        return results_dataset(self.parent, results_as_records(self.gt, self.detections))


def results_dataset(parent: Any, records: list[dict[str, Any]]) -> dict[str, Any]:
    """Complete copies of the records as pycocotools does: with an id, an area and so on."""
    if not records:
        info, categories = copy.deepcopy((parent.dataset.get("info", {}), parent.dataset.get("categories", [])))
        return {"info": info, "categories": categories, "images": list(parent.dataset["images"]), "annotations": []}
    with quietly():
        return dict(ReferenceCOCO.loadRes(parent, [dict(record) for record in records]).dataset)


def _serves(rows: GroundTruth | Detections, iou_type: IouType) -> bool:
    if rows.angles:  # pycocotools knows no fifth number, and the subclasses that do need it as it was given.
        return False
    if SHAPES[iou_type] == "masks":
        return rows.masks is not None and not (rows.masks.missing | rows.masks.degenerate).any()
    return SHAPES[iou_type] == "boxes" or rows.keypoints is not None
