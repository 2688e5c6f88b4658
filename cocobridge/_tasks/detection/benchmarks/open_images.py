"""The Open Images challenge's metric for boxes. `--image-labels` and `--hierarchy` are applied on reading."""

from dataclasses import replace

from cocobridge._core.advice import flag
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.rules import COCO_SIZES, Rules, Scope, Selection
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys
from cocobridge._tasks.detection.benchmarks.federated import ABSENT, VERIFIED
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_PREFIXES = "OpenImagesDetectionChallenge_|openimages/"
_MAP = "OpenImagesDetectionChallenge_Precision/mAP@0.5IOU"


def _without_empty(scope: Scope, _: GroundTruth, detections: Detections) -> Scope:
    return scope._replace(dropped=scope.dropped | (detections.boxes_xywh[:, 2:] <= 0).any(axis=1))


class OpenImages(Benchmark):
    name = "open-images"
    aliases = ("openimages", "open_images")
    iou_types = ("bbox",)
    base_rules = Rules(
        iou_thresholds=(0.5,),
        size_ranges=COCO_SIZES[:1],
        crowds="group",
        selections=(
            Selection("empty-detections", "Detections without width or height are left out.", _without_empty),
            VERIFIED,
        ),
        second_choice=False,
        equal_iou="first",
        max_dets=10_000,
        integration="area",
    )
    headline = "AP50"
    computed = ("AP50",)
    inapplicable_codes = ("sizes-unknown",)
    skips_unknown_images = True
    is_a_program = False
    report_format = ReportFormat(
        log_pattern=_PREFIXES,
        key_pattern=_PREFIXES,
        keys=lambda own, *_: own | {"openimages/mAP": "AP50"},
        suits=lambda gt: gt.format == "open-images",
    )

    def counting_rules(self, geometry: Geometry) -> Rules:
        return replace(self.base_rules, max_dets=None)

    def keys(self, geometry: Geometry) -> Keys:
        return {_MAP: "AP50"}

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return "OpenImagesDetectionChallenge_PerformanceByCategory/AP@0.5IOU/{}", "AP50"

    def evidence_for_default(self, gt: GroundTruth) -> str | None:
        if gt.format == "open-images":
            return "is in Open Images' format, in which each image was checked for only some of the classes."
        return None

    def check_ground_truth(self, gt: GroundTruth) -> list[Finding]:
        if any(gt.images.attributes.get(ABSENT, ())):
            return []
        message = (
            f"No class is known to be absent from any image of {gt.source}. Under Open Images' rules, a detection is "
            "then never a false positive in an image that has no box of its class, which raises AP. Pass "
            f"{flag('image_labels')} with the verified image labels. If every object is labelled, pass "
            f"{flag(rules='coco')} instead."
        )
        return [Finding("no-negative-classes", message, {"image_labels": ...})]
