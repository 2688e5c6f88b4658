"""Detection of boxes, masks, keypoints and rotated boxes, as a task. The rest of this folder does the work."""
# ruff: noqa: RUF009 (`option` returns a dataclass field)

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cocobridge._core.advice import as_arguments, either, flag
from cocobridge._core.declaration import option
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Fix
from cocobridge._core.metric import MetricSet
from cocobridge._core.options import (
    NOT_SCORING,
    CommonOptions,
    InputOptions,
    IouType,
    ObjectOptions,
    ScoreThreshold,
    is_path,
)
from cocobridge._core.tables import Table
from cocobridge._core.task import Batches, Samples, SavedScore, Task, TrainingSet, is_evaluator
from cocobridge._engine.summary import metrics_of
from cocobridge._geometry import geometry_named
from cocobridge._io.detections import refuse_other_frames
from cocobridge._io.files.other_tasks import suggesting_task
from cocobridge._io.ground_truth import TruthSource, read_ground_truth
from cocobridge._tasks.detection.benchmarks import NAMES
from cocobridge._tasks.detection.choices import Choices
from cocobridge._tasks.detection.defaults import OF_THE_TRUTH
from cocobridge._tasks.detection.evaluation import Evaluation, Scoring
from cocobridge._tasks.detection.given import Given
from cocobridge._tasks.detection.loading import load
from cocobridge._tasks.detection.result import metric_set
from cocobridge._tasks.detection.samples import DetectionSamples

if TYPE_CHECKING:
    from cocobridge._core.drift import Pairing
    from cocobridge._core.waterfall import Explanation
    from cocobridge._tasks.detection.saved import SavedResults

_SETTINGS = (
    *("iou_type", "rules", "where", "max_dets", "iou_thresholds", "sigmas", "score_threshold", "iou_threshold"),
    *("max_dets_per_image", "max_dets_per_class", "size_limits", "merge", "class_agnostic"),
)
"""The keys of the JSON in which two comparable results agree."""


@dataclass(frozen=True, kw_only=True)
class DetectionOptions(ObjectOptions, InputOptions, CommonOptions):
    """Every option of detection: those of its readers, and those of its scoring."""

    iou_type: IouType | None = option(
        "the kind of shape to score (default: bbox, or obb if both inputs have rotated boxes)",
        "scoring",
        choices=IouType,
    )
    score_threshold: ScoreThreshold | Literal["recorded"] = option(
        "the lowest score that counts for precision, recall and F1: a number, a number per class as in "
        "'cat=0.3,*=0.5', the JSON file from tune, or 'recorded' for the threshold in the run's sidecar",
        "scoring",
        default=Scoring.score_threshold,
        per_run=True,
        not_for=("tune", "calibrate", "audit"),
        metavar="S",
    )
    iou_threshold: float = option(
        "the lowest overlap (IoU or OKS) that counts as a match for precision, recall and F1",
        "scoring",
        default=Scoring.iou_threshold,
        not_for=("audit",),
        type=float,
        metavar="T",
    )
    max_dets: float | None = option(
        "the most detections per image and class that AP and AR use (default: 100, or no cap if an image has more "
        "than 100 objects of one class)",
        "scoring",
        not_for=("audit", "convert", "drift"),
        type=int,
        metavar="N",
    )
    iou_thresholds: str | Sequence[float] | None = option(
        "the IoU thresholds over which AP and AR are averaged, such as 0.25,0.5 (default: 0.5 to 0.95)",
        "scoring",
        not_for=(*NOT_SCORING, "tune", "calibrate"),
        metavar="LIST",
    )
    size_limits: str | Sequence[float] | None = option(
        "the side lengths in pixels that separate small, medium and large objects, such as 16,64 (default: 32,96)",
        "scoring",
        not_for=(*NOT_SCORING, "tune", "calibrate"),
        metavar="A,B",
    )
    backend: Literal["native", "faster-coco-eval", "pycocotools"] = option(
        "the library that computes AP and AR",
        "scoring",
        default="native",
        choices=Literal["native", "faster-coco-eval", "pycocotools"],
        only_for=("evaluate",),
    )


class Detection(Task):
    """The detection task. Code that only some commands need is imported where it is used, to keep start-up fast."""

    name = "detect"
    title = "detection"
    Options = DetectionOptions
    options: DetectionOptions
    converts_runs = True

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        of_scoring = self.given.keys() & {each.name for each in fields(Scoring)}
        self.scoring = Scoring(**{name: self.given[name] for name in of_scoring}, choices=Choices.of(self.options))
        of_reading = self.given.keys() & InputOptions.declared()
        self.reading = self.scoring.reading({name: self.given[name] for name in of_reading})

    @classmethod
    def rule_names(cls) -> Sequence[str]:
        return NAMES

    def metric_set(self) -> MetricSet:
        benchmark, geometry = self.scoring.benchmark, geometry_named(self.scoring.geometry_name)
        return metric_set(metrics_of(benchmark.rules(geometry, self.scoring.max_dets), geometry), benchmark)

    def read(self, truth: Any, predictions: Any) -> DetectionSamples:
        scoring = self.scoring
        if self.options.score_threshold == "recorded":
            scoring = replace(scoring, score_threshold=_recorded_threshold(predictions))
        given = Given(truth, predictions, self.reading, scoring).unpacked()
        if self.options.backend == "native":
            return DetectionSamples(given)
        from cocobridge._tasks.detection.compat.backends import score_with

        allow = (*given.options.allow, "other-benchmark", "rotated-boxes")  # It knows COCO's rules and upright boxes.
        return DetectionSamples(given.changed({"allow": allow}), partial(score_with, self.options.backend))

    def batches(self, truth: Any) -> Batches:
        from cocobridge._tasks.detection.batches import DetectionBatches

        return DetectionBatches(truth, self.reading, self.scoring)

    def explain(
        self, truth: Any, predictions: Any, against: str | None, reported: Any, tolerance: float | None
    ) -> "Explanation":
        """With no framework to step to, explain where AP and the operating point disagree."""
        from cocobridge._tasks.detection.diff.result import diff_every_output, diff_operating_point

        if against is None and reported is None:
            return diff_operating_point(self.read(truth, predictions).score())
        scoring = Scoring(self.scoring.iou_type, max_dets=self.scoring.max_dets)
        if scoring != self.scoring and not is_evaluator(truth if predictions is None else predictions):
            raise OptionError(
                f"{flag('score_threshold')} and {flag('iou_threshold')} have no effect on a framework's metrics. "
                f"Leave them out, or leave out {flag('against')} and {flag('reported')}."
            )

        def loaded(scoring: Scoring) -> Evaluation:
            return load(truth, predictions, replace(self.reading, iou_type=scoring.geometry_name), scoring)

        return diff_every_output(loaded, scoring, against, reported, tolerance)

    def holds_several(self, predictions: Any) -> bool:
        if isinstance(predictions, Mapping):
            return bool(predictions) and "annotations" not in predictions
        first = predictions[:2] if isinstance(predictions, list | tuple) else ()
        return any(is_path(each) or is_evaluator(each) for each in first)

    def shared_truth(self, truth: Any) -> TruthSource:
        """Read the ground truth now, so that an error in it is not reported as an error of one run."""
        source = TruthSource.of(truth, self.reading)
        with suggesting_task(self.name, source.source):
            source.read(self.reading.iou_type)
        return source

    def align(
        self, samples: Mapping[str, DetectionSamples], runs: Mapping[str, Evaluation]
    ) -> dict[str, Samples] | None:
        """If only some of the runs have rotated boxes, all are scored on upright ones."""
        refuse_other_frames([run.gt for run in runs.values()])
        if len({run.geometry.name for run in runs.values()}) == 1:
            return None
        return {name: replace(each, given=each.given.changed({"iou_type": "bbox"})) for name, each in samples.items()}

    def further_comparison(self, runs: Mapping[str, Evaluation]) -> tuple[list[dict[str, Any]], dict[str, Table]]:
        from cocobridge._tasks.detection.comparison.changes import changes
        from cocobridge._tasks.detection.comparison.rank_reversals import rank_reversals

        return list(rank_reversals(list(runs.values()))), changes(list(runs.values()))

    def pair_runs(self, truth: Any, runs: Sequence[Any], tasks: Sequence["Detection"]) -> "Pairing":
        from cocobridge._tasks.detection.drift.result import pair_detections

        options = [replace(each.reading, iou_type=self.scoring.iou_type) for each in tasks]
        return pair_detections(truth, runs, options, self.scoring)

    @cached_property
    def _saved(self) -> "SavedResults":
        from cocobridge._tasks.detection.saved import SavedResults

        return SavedResults(self.given, self.scoring.choices)

    def score_saved(self, truth: Any, predictions: Path, recorded: Fix, sidecar: Mapping[str, Any]) -> SavedScore:
        return self._saved.score(truth, predictions, recorded, sidecar)

    def training_set(self, annotations: Any, recorded: Fix | None = None) -> TrainingSet:
        from cocobridge._runs.hashes import content_hash
        from cocobridge._runs.saving import read_train_annotations

        if recorded is None:
            gt = read_train_annotations(annotations, self.reading)[0]
        else:
            gt = read_ground_truth(annotations, InputOptions(iou_type="bbox", **recorded))
        return TrainingSet(gt.images, gt.source, None if recorded is None else content_hash(gt))

    def as_for_baseline(self, saved: Mapping[str, Any]) -> tuple["Detection", Collection[str]]:
        """The baseline's cap is kept too, unless the caller gave a cap or rules."""
        fix = _reading_of(saved)
        if self.given.keys() & {"max_dets", "rules"}:
            fix.pop("max_dets", None)
        outputs = list(saved.get("other_outputs", ())) if self.scoring.iou_type is None else []
        return self.changed(fix), outputs

    @classmethod
    def settings_in(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        values = {**saved, **saved["fixed"]}
        return {key: values.get(key) for key in _SETTINGS}

    @classmethod
    def checked_baseline(cls, name: str, saved: dict[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        try:
            super().checked_baseline(name, saved, now)
            _check_same_slice(name, saved, now)
        except InputError as error:
            if (fix := _reading_of(saved)) in ({}, _reading_of(now)):
                raise
            raise InputError(
                f"{error._text} The baseline's files were read as if you had passed {as_arguments(fix)}.", fix=fix
            ) from error
        return saved


def _recorded_threshold(predictions: Any) -> ScoreThreshold:
    from cocobridge._runs.sidecar import sidecar_of

    sidecar = sidecar_of(predictions)
    recorded: ScoreThreshold | None = sidecar.settings["score_threshold"] if sidecar else None
    if recorded is None:
        run = predictions if is_path(predictions) else "a run that is not a file"
        own = either(flags="--set RUN:score-threshold=S", keywords="run_options")
        raise OptionError(
            f"No score threshold is recorded for {run}. Convert it with {flag('score_threshold')}, or give it one "
            f"with {own}."
        )
    return recorded


def _reading_of(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that make the files be read exactly as they were read for a saved result."""
    kept = (*OF_THE_TRUTH, "percent-scores", "rotated-boxes", "other-benchmark")
    allow = [each["code"] for each in saved["warnings"] if each["code"] in kept]
    if saved["rules"] != "coco" or (cap := saved["max_dets"]) is None:
        return {"allow": allow} if allow else {}
    usual = Scoring().benchmark.rules(geometry_named(saved["iou_type"])).max_dets
    return {"allow": [*allow, "dense-scenes"]} | ({} if cap == usual else {"max_dets": cap})


def _check_same_slice(name: str, saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """The hash of the ground truth leaves out the attributes by which `--where` picks objects."""
    if "where" not in saved:
        return
    before, after = ([row["objects"] for row in each["per_class"]] for each in (saved, now))
    if before != after or saved.get("where_hash", now.get("where_hash")) != now.get("where_hash"):
        raise InputError(
            f"{name} was made when {' and '.join(saved['where'])} selected other objects, so the attributes of the "
            "objects have changed. Restore them, or save a new baseline."
        )
