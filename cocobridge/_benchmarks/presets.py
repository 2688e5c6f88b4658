"""Each framework's way of scoring."""

import re
from dataclasses import replace

import numpy as np

from cocobridge._engine.rules import COCO_SIZES, Rules
from cocobridge._model.errors import OptionError
from cocobridge._model.options import IouType

Version = tuple[int, ...]


def _float32_grid(start: float, stop: float, count: int) -> tuple[float, ...]:
    """Return `torch.linspace`, which counts in float32 steps from whichever end is nearer."""
    first, last = np.float32(start), np.float32(stop)
    step, index = float((last - first) / np.float32(count - 1)), np.arange(count)
    grid = np.where(index < count // 2, float(first) + step * index, float(last) - step * index[::-1])
    return tuple(grid.astype(np.float32).tolist())


_VOC = Rules(
    iou_thresholds=(0.5, 0.75),
    size_ranges=COCO_SIZES[:1],
    plus_one_pixel=True,
    crowds="difficult",
    second_choice=False,
    equal_iou="first",
    max_dets=None,
)

_PRESETS = {
    "coco": Rules(),
    "detectron2": Rules(detection_area="mask"),
    "mmdet": Rules(detection_area="mask", max_dets=1000, headline_max_dets=100, recall_caps=(100, 300, 1000)),
    "torchmetrics": Rules(
        detection_area="mask", iou_thresholds=_float32_grid(0.5, 0.95, 10), recall_grid=_float32_grid(0, 1, 101)
    ),
    "supervision": Rules(detection_area="mask"),
    "libreyolo": Rules(),
    "sahi": Rules(max_dets=500),
    "ultralytics": Rules(
        iou_thresholds=_float32_grid(0.5, 0.95, 10),
        size_ranges=COCO_SIZES[:1],
        float32_iou=True,
        crowds="drop",
        difficult="drop",
        drop_repeated_objects=True,
        drop_empty_objects=True,
        skip_invalid_images=True,
        unlabelled="drop",
        keypoint_box_share=0.53,
        equal_iou="first",
        max_dets=None,
        integration="trapezoids",
    ),
    "voc07": replace(_VOC, recall_grid=tuple(np.linspace(0, 1, 11).tolist())),
    "voc12": replace(_VOC, integration="area"),
}
NAMES = tuple(_PRESETS)
_ALIASES = {"pycocotools": "coco", "mmdetection": "mmdet"}
_SCORED_BY: dict[IouType, tuple[str, ...]] = {
    "bbox": NAMES,
    "segm": tuple(name for name in NAMES if not name.startswith("voc")),
    "keypoints": ("coco", "detectron2", "libreyolo", "ultralytics"),
}

GENERATIONS = {
    "ultralytics@8.4.176": "8.4.176 or later",
    "ultralytics@8.4.37": "8.4.37 to 8.4.175",
    "ultralytics@8.4.36": "8.4.36 or earlier",
}
"""A name for each set of rules that Ultralytics has had, newest first, and the releases that follow it."""


def parse_name(text: str) -> tuple[str, Version | None]:
    """Split NAME[@VERSION]. A version has three parts, and 8.3 is 8.3.0."""
    name, at, version = str(text).strip().lower().partition("@")
    name = _ALIASES.get(name, name)
    if name not in _PRESETS:
        raise OptionError(f"There are no rules called {text!r}; choose from {', '.join(NAMES)}.")
    if not at:
        return name, None
    if not re.fullmatch(r"v?\d{1,9}(\.\d{1,9}){0,2}", version):
        raise OptionError(f"{text!r} does not end in a version. Write it as in ultralytics@8.4.36.")
    parts = (*map(int, version.lstrip("v").split(".")), 0, 0)
    if name == "ultralytics" and version.lstrip("v") in ("8", "8.4"):
        raise OptionError(f"The rules changed twice within {text!r}. Give the full version, as in ultralytics@8.4.36.")
    return name, parts[:3]


def names_for(iou_type: IouType) -> list[str]:
    """Name every distinct set of rules that scores this kind of overlap."""
    return [each for name in _SCORED_BY[iou_type] for each in (GENERATIONS if name == "ultralytics" else [name])]


def preset(name: str, iou_type: IouType = "bbox", max_dets: int | None = None) -> Rules:
    """Return the rules called `name`, as NAME[@VERSION]; `max_dets` replaces their cap."""
    framework, version = parse_name(name)
    if framework not in _SCORED_BY[iou_type]:
        raise OptionError(f"{framework} does not score {iou_type}; choose from {', '.join(_SCORED_BY[iou_type])}.")
    if max_dets is not None and max_dets < 1:
        raise OptionError(f"max_dets is {max_dets}; give 1 or more.")
    rules = _PRESETS[framework]
    if framework == "ultralytics" and version and version < (8, 4, 176):
        rules = replace(rules, second_choice=False, equal_iou="last")
    if framework == "ultralytics" and version and version < (8, 4, 37):
        rules = replace(rules, integration="trapezoids-with-ramp")
    if iou_type == "keypoints":
        sizes = tuple(size for size in rules.size_ranges if size.name != "small")
        rules = replace(rules, size_ranges=sizes, max_dets=rules.max_dets and 20, recall_caps=())
    return rules if max_dets is None else replace(rules, max_dets=max_dets, headline_max_dets=None)
