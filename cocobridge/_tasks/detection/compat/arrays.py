"""Convert between the engine and the `params`, `precision`, `recall` and `scores` of a `COCOeval`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.options import SHAPES, Shape
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.rules import Rules, SizeRange
from cocobridge._geometry import geometry_named

IOU_TYPES = ("bbox", "segm", "keypoints")
"""The IoU types that pycocotools supports."""
NO_CAP = 2**31 - 1
"""The entry of `maxDets` that leaves out no detection."""


def shape_of(params: Any) -> Shape | None:
    return SHAPES[params.iouType] if params.iouType in IOU_TYPES else None


def headline_cap(params: Any) -> int | None:
    """Return the cap that `stats[0]` looks up."""
    return geometry_of(params).adapt(Rules()).max_dets


def geometry_of(params: Any) -> Geometry:
    sigmas = getattr(params, "kpt_oks_sigmas", None)
    return geometry_named(params.iouType, None if sigmas is None else np.asarray(sigmas))


def rules_of(params: Any) -> Rules:
    """Return COCO's rules with these `params`. The headline has the cap 100 if that is listed, as in `stats[0]`."""
    names = [*params.areaRngLbl, *[""] * len(params.areaRng)]
    caps = tuple(int(cap) for cap in params.maxDets)
    return Rules(
        iou_thresholds=tuple(map(float, params.iouThrs)),
        recall_grid=tuple(map(float, params.recThrs)),
        size_ranges=tuple(
            SizeRange(name, *map(float, ends[:2])) for name, ends in zip(names, params.areaRng, strict=False)
        ),
        max_dets=max(caps),
        headline_max_dets=100 if 100 in caps and headline_cap(params) == 100 else None,
        recall_caps=caps,
    )


def accumulate(curves: Curves) -> dict[str, Any]:
    """Return the arrays by threshold, (recall,) class, size range and cap, with -1 where there are no objects."""
    rules = curves.matches.rules
    classes, sizes = curves.objects.shape[1], len(rules.size_ranges)
    shape = [len(rules.iou_thresholds), len(rules.recall_grid), classes, sizes, len(rules.recall_caps)]
    precision, scores, recall = np.empty(shape), np.empty(shape), np.empty([shape[0], *shape[2:]])

    for size in range(sizes):
        readings = [
            (curves.find_precision(size, cap), curves.scores(size, cap), curves.recall(size, cap))
            for cap in rules.recall_caps
        ]
        for array, values in zip((precision, scores, recall), zip(*readings, strict=True), strict=True):
            by_cap = np.stack(values, axis=-1)
            by_cap[..., curves.objects[size] == 0, :] = -1
            array[..., size, :] = by_cap
    return {"counts": shape, "precision": precision, "recall": recall, "scores": scores}


@dataclass(frozen=True, eq=False)
class AccumulatedCurves:
    """Reads the arrays of any `COCOeval`. A cap that they do not have gives NaN, and None means their largest cap."""

    arrays: dict[str, Any]
    caps: list[int]

    def precision(self, size: int, cap: int | None) -> Floats:
        return self._read("precision", size, cap)

    def recall(self, size: int, cap: int | None) -> Floats:
        return self._read("recall", size, cap)

    def _read(self, name: str, size: int, cap: int | None) -> Floats:
        values = np.asarray(self.arrays[name], dtype=np.float64)[..., size, :]
        cap = self.caps[-1] if cap is None else cap
        if cap not in self.caps:
            return np.full(values.shape[:-1], np.nan)
        values = values[..., self.caps.index(cap)]
        return np.where(values > -1, values, np.nan)


def distinct(ids: Any) -> list[Any]:
    """Return what `np.unique` would, without its 15 ms of importing `numpy.ma`."""
    return sorted(set(np.ravel(ids).tolist()))


def same_params(params: Any, other: Any) -> bool:
    names = ["imgIds", "iouThrs", "recThrs", "areaRng", "maxDets", "useCats"]
    if params.useCats:
        names.append("catIds")
    return all(np.array_equal(getattr(params, name), getattr(other, name)) for name in names)
