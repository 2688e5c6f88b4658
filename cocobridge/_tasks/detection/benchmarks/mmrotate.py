"""MMRotate's `DOTAMetric` at its default IoU of 0.5. It is close to DOTA's devkit, but not the same."""

from collections.abc import Sequence
from dataclasses import replace

from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys
from cocobridge._tasks.detection.benchmarks.dota import Dota
from cocobridge._tasks.detection.benchmarks.rectangles import FITTED, undecided_rectangles
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


def _keys(own: Keys, _: Geometry, paths: Sequence[str]) -> Keys:
    """Given further IoU thresholds, its mAP is the mean over all of them."""
    has_others = any(path.startswith("dota/AP") and path != "dota/AP50" for path in paths)
    return {key: metric for key, metric in own.items() if not (has_others and key == "dota/mAP")}


class MMRotate(Benchmark):
    name = "mmrotate"
    iou_types = ("obb",)
    checked = (1, 0, 0)
    base_rules = replace(
        Dota.base_rules,
        strict_iou=False,
        difficult="count",
        empty_classes=Rules().empty_classes,
        preparations=(FITTED,),
    )
    headline = "AP50"
    computed = ("AP50",)
    report_format = ReportFormat(log_pattern=r"\bdota/mAP\b", key_pattern=r"\bdota/(mAP|AP\d\d)$", keys=_keys)

    def keys(self, geometry: Geometry) -> Keys:
        return {"dota/mAP": "AP50", "dota/AP50": "AP50"}

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        return undecided_rectangles(matcher, rules)
