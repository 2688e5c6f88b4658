"""AP and AR, overall and per class."""

from typing import NamedTuple, Protocol

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.metric import Summary
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.rules import Rules


class CurveSource(Protocol):
    """The engine's `Curves`, or the arrays that a `COCOeval` accumulated. NaN is undefined."""

    def precision(self, size: int, cap: int | None) -> Floats: ...

    def recall(self, size: int, cap: int | None) -> Floats: ...


class Readout(NamedTuple):
    """Where one metric is read off the curves. An `iou` of None averages over all thresholds."""

    is_precision: bool
    iou: float | None
    size: str
    cap: int | None


def metrics_of(rules: Rules, geometry: Geometry) -> dict[str, Readout]:
    """Say where each metric of COCO's summary is read. A cap other than 1, 10 or 100 adds its own AR."""
    cap = rules.max_dets
    sizes = [size for size in ("small", "medium", "large") if f"AP{size[0]}" in geometry.summary]
    metrics = {
        "AP": Readout(True, None, "all", rules.headline_max_dets or cap),
        "AP50": Readout(True, 0.5, "all", cap),
        "AP75": Readout(True, 0.75, "all", cap),
        **{f"AP{size[0]}": Readout(True, None, size, cap) for size in sizes},
    }
    if "AR50" in geometry.summary:
        metrics |= {
            name: Readout(False, iou, "all", cap) for name, iou in (("AR", None), ("AR50", 0.5), ("AR75", 0.75))
        }
    else:
        caps = sorted({1, 10, 100, *rules.recall_caps, cap or 100})
        metrics |= {f"AR{each}": Readout(False, None, "all", each) for each in caps}
    return metrics | {f"AR{size[0]}": Readout(False, None, size, cap) for size in sizes}


def summarise(curves: CurveSource, rules: Rules, metrics: dict[str, Readout], classes: int) -> Summary:
    """Average over thresholds, samples and the classes that have objects, in pycocotools' order of summing."""
    sizes = [size.name for size in rules.size_ranges]
    summary = Summary({}, {})
    for name, metric in metrics.items():
        values = np.empty((0, classes))
        if metric.size in sizes:
            values = (curves.precision if metric.is_precision else curves.recall)(sizes.index(metric.size), metric.cap)
            if metric.iou is not None:
                values = values[np.abs(np.array(rules.iou_thresholds) - metric.iou) < 1e-6]
        defined = values[~np.isnan(values)]
        summary.overall[name] = float(defined.mean()) if defined.size else None
        summary.per_class[name] = values.reshape(-1, classes).mean(axis=0) if values.size else np.full(classes, np.nan)
    return summary
