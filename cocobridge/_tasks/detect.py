"""Detection of boxes, masks, keypoints and rotated boxes, as a task. `_detection` does the work."""
# ruff: noqa: RUF009 (`option` returns a dataclass field)

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cocobridge._benchmarks import NAMES
from cocobridge._detection.evaluation import Scoring
from cocobridge._model.declaration import option
from cocobridge._model.options import CommonOptions, InputOptions, IouType, ScoreThreshold
from cocobridge._model.task import Task


@dataclass(frozen=True, kw_only=True)
class DetectionOptions(InputOptions, CommonOptions):
    iou_type: IouType | None = option(
        "what is compared (default: bbox, or obb if both sides have rotated boxes)", "scoring", choices=IouType
    )
    score_threshold: ScoreThreshold | Literal["recorded"] = option(
        "lowest score that counts for precision, recall and F1: a number, one per class as in 'cat=0.3,*=0.5', a file "
        "with the JSON that tune printed, or 'recorded' for that of the run's sidecar",
        "scoring",
        default=Scoring.score_threshold,
        per_run=True,
        not_for=("tune", "calibrate", "audit"),
        metavar="S",
    )
    iou_threshold: float = option(
        "lowest overlap that matches, for precision, recall and F1",
        "scoring",
        default=Scoring.iou_threshold,
        not_for=("audit",),
        type=float,
        metavar="T",
    )
    max_dets: float | None = option(
        "cap per image and class, for AP and AR (default: 100, or none if an image has more such objects)",
        "scoring",
        not_for=("audit", "convert"),
        type=int,
        metavar="N",
    )
    backend: Literal["native", "faster-coco-eval", "pycocotools"] = option(
        "what computes AP and AR",
        "scoring",
        default="native",
        choices=Literal["native", "faster-coco-eval", "pycocotools"],
        only_for=("evaluate",),
    )


class Detection(Task):
    name = "detect"
    title = "detection"
    Options = DetectionOptions
    options: DetectionOptions
    converts_runs = True

    @classmethod
    def rule_names(cls) -> Sequence[str]:
        return NAMES
