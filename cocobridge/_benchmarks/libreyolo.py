"""LibreYOLO's validators, which follow COCO's rules under Ultralytics' keys."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cocobridge._benchmarks.benchmark import Benchmark, Keys, spell
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import AP_NAMES, AR_NAMES, Geometry
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Summary
from cocobridge._engine.sweep import sweep
from cocobridge._engine.verdicts import verdicts_of

_MISNAMED = "precision recall mAP50 mAP50-95", ("AP", "AR100", "AP50", "AP")
_SUMMARY = spell(
    "metrics/{}",
    "mAP50-95 mAP50 mAP75 mAP_small mAP_medium mAP_large AR1 AR10 AR100 AR_small AR_medium AR_large",
    AP_NAMES + AR_NAMES,
)
_KEYS = {
    "bbox": spell("metrics/{}(B)", *_MISNAMED) | spell("metrics/{}", *_MISNAMED) | _SUMMARY,
    "segm": spell("metrics/{}(M)", *_MISNAMED) | _SUMMARY,
    "keypoints": spell(
        "metrics/keypoints_{}",
        "mAP50-95 mAP50 mAP75 mAP_M mAP_L AR50-95 AR50 AR75 AR_M AR_L",
        ("AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl"),
    ),
}


class LibreYolo(Benchmark):
    name = "libreyolo"
    iou_types = ("bbox", "segm", "keypoints")
    checked = (1, 6, 0)
    base_rules = Rules(detection_area="keypoints")
    misnomer = ("precision", "LibreYOLO's precision is AP, and its recall is AR100.")

    def keys(self, geometry: Geometry) -> Keys:
        return _KEYS[geometry.name]

    def own_figures(self, figures: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        own = super().own_figures(figures, curves, rows)
        if curves.matches.geometry.shape == "boxes":
            own["metrics/best_conf"], own["metrics/best_conf_f1"] = _best_pooled_f1(curves)
        return own

    def reported_keys(self, geometry: Geometry, paths: Sequence[str] = ()) -> Keys:
        """Beside masks, its plain keys hold the masks' figures."""
        keys = {"mAP": "AP"} | self.keys(geometry)
        if geometry.shape == "boxes" and any(path.endswith("(M)") for path in paths):
            return {key: metric for key, metric in keys.items() if key.endswith("(B)")}
        return keys


def _best_pooled_f1(curves: Curves) -> tuple[float | None, float | None]:
    """Return the score threshold with the best micro F1 at IoU 0.5 among the detections under the cap, and that F1."""
    matches = curves.matches
    verdicts, kept = verdicts_of(matches), matches.ranking.within(matches.rules.cap)
    pooled = sweep(matches.detections, replace(verdicts, true=verdicts.true & kept, false=verdicts.false & kept))
    row = pooled.best()
    return (None, None) if row is None else (float(pooled.score[row]), float(pooled.f1[row]))
