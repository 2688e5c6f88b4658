"""The arrays that a `COCO` holds until its dicts are read, and the data needed to build those dicts."""

import copy
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.codes import STOPS
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.options import SHAPES, InputOptions, IouType
from cocobridge._io.files.source import Source
from cocobridge._io.formats import coco_annotations as coco
from cocobridge._io.ground_truth import build_ground_truth, read_ground_truth
from cocobridge._io.writers.coco import ground_truth_as_dataset, results_as_records
from cocobridge._tasks.detection.compat.ids import ID_ZERO, IDS_REPEAT
from cocobridge._tasks.detection.compat.reference import ReferenceCOCO, quietly

_REPAIRS = {
    "percent_scores": "percent-scores",
    "drop_duplicates": "repeated-detections",
    "use_ignore": "ignore-flag",
    "recompute_area": "object-areas",
}
"""The switches of the repairs that `evaluate` makes by default, and their codes."""
_IGNORE_IS_SET = re.compile(rb'"ignore"\s*:\s*[^\s0fn]')


class _Flags(msgspec.Struct, gc=False):
    ignore: bool | float | None = None
    iscrowd: bool | float | None = None


class _FlaggedDataset(msgspec.Struct):
    annotations: tuple[_Flags, ...] = ()


def as_written(options: InputOptions) -> InputOptions:
    """Return options under which no finding stops the readers, and only explicitly requested repairs are made."""
    unasked = {switch: code for switch, code in _REPAIRS.items() if getattr(options, switch) is None}
    off: dict[str, Any] = dict.fromkeys(unasked, False)
    return replace(options, allow=(*options.allow, *STOPS, *unasked.values(), "class-spellings"), **off)


class StoredTruth:
    """Ground truth as arrays. A COCO file's bytes are kept, to decode masks or keypoints if they are scored later."""

    def __init__(self, source: Source, options: InputOptions) -> None:
        verbatim = source.is_file and options == InputOptions() and coco.recognises(source)
        self._source = source if verbatim else None
        options = as_written(InputOptions(iou_type="bbox") if verbatim else replace(options, use_ignore=None))
        if verbatim:
            _ = source.data  # The file may be gone by the time that its dicts are read.
            raw = replace(coco.read(source, options), format="coco")
            self.gt = build_ground_truth(raw, options)
            self.image_ids = tuple(dict.fromkeys(image.id for image in raw.image_list))
        else:
            self.gt = read_ground_truth(source, options)
            self.image_ids = self.gt.images.ids
        self._read = {"bbox": self.gt}
        self.image_rows = {key: row for row, key in enumerate(self.gt.images.ids)}
        self.id_faults = [each.code for each in self.gt.findings if each.code in (ID_ZERO, IDS_REPEAT)]
        self.marks_ignore = self.gt.format == "coco" and _marks_ignore(source)

    def columns(self, iou_type: IouType) -> GroundTruth | None:
        """Return the arrays for this IoU type, or None if only the dicts can show what pycocotools would do."""
        if iou_type not in self._read and self._source is not None:
            try:
                self._read[iou_type] = read_ground_truth(self._source, as_written(InputOptions(iou_type=iou_type)))
            except InputError:
                return None
        gt = self._read.get(iou_type, self.gt)
        return replace(gt, difficult=np.zeros_like(gt.difficult)) if _serves(gt, iou_type) else None

    def dataset(self) -> dict[str, Any]:
        return ground_truth_as_dataset(self.gt) if self._source is None else dict(json.loads(self._source.data))


@dataclass(frozen=True, eq=False)
class StoredResults:
    parent: Any
    """The `COCO` object that loaded these results."""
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


def _marks_ignore(source: Source) -> bool:
    """Say whether a COCO file, or its dict, marks an object that is not a crowd as `ignore`."""
    if not (isinstance(source.value, dict) or _IGNORE_IS_SET.search(source.data)):
        return False
    return any(each.ignore and not each.iscrowd for each in source.decode(_FlaggedDataset).annotations)


def _serves(rows: GroundTruth | Detections, iou_type: IouType) -> bool:
    if rows.angles:  # pycocotools knows no fifth number, and the subclasses that do need it as it was given.
        return False
    if SHAPES[iou_type] == "masks":
        return rows.masks is not None and not (rows.masks.missing | rows.masks.degenerate).any()
    return SHAPES[iou_type] == "boxes" or rows.keypoints is not None
