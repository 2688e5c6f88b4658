"""One scored detection run, which is the only input of every analysis."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth, Images
from cocobridge._core.counts import Counts, ImageCounts, OperatingPoint
from cocobridge._core.errors import OptionError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, IouType, ScoreThreshold
from cocobridge._core.output import three_places
from cocobridge._core.result import Backend, Result
from cocobridge._core.tables import Table
from cocobridge._core.task import Run, Scores
from cocobridge._core.version import __version__
from cocobridge._engine.curves import Curves
from cocobridge._engine.fingerprint import objects_fingerprint, rows_fingerprint, selection_fingerprint
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import count_by_image, operating_point, thresholds_by_label, unused_thresholds
from cocobridge._engine.ranking import group_of
from cocobridge._engine.regrouping import precision_at
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import CurveSource, Readout, summarise
from cocobridge._engine.sweep import Sweep, sweep, sweep_by_class
from cocobridge._engine.verdicts import Verdicts, check_iou_threshold, judge
from cocobridge._geometry import geometry_named
from cocobridge._tasks.detection.benchmarks import benchmark_named, findings_on
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, cap_in_words
from cocobridge._tasks.detection.checks.coverage import check_cap
from cocobridge._tasks.detection.checks.values import check_threshold
from cocobridge._tasks.detection.choices import Choices
from cocobridge._tasks.detection.errors.error_types import ErrorTypes, error_types
from cocobridge._tasks.detection.errors.rows import detection_rows, object_rows
from cocobridge._tasks.detection.result import build_result, comparable_by, in_own_terms

if TYPE_CHECKING:
    from cocobridge._core.slices import Field, Slice


@dataclass(frozen=True)
class Scoring:
    """The scoring options of the public functions. Invalid combinations are refused here, before any file is read."""

    iou_type: IouType | None = None
    score_threshold: ScoreThreshold = 0.5
    iou_threshold: float = 0.5
    max_dets: float | None = None
    rules: str | None = None
    """None, here and in `iou_type`, leaves the choice to the files."""
    as_given: Literal["nothing", "ground truth", "both"] = "nothing"
    """The inputs whose faults are not corrected: the labels in `audit` and `convert`, and both for a framework's
    number.
    """
    densest: int | None = None
    """The most objects of one class in one image, if the detection cap was removed because of them."""
    choices: Choices = field(default_factory=Choices)

    def __post_init__(self) -> None:
        check_iou_threshold(self.iou_threshold)
        self.benchmark.rules(geometry_named(self.geometry_name), self.max_dets)
        self.choices.check(self.benchmark, geometry_named(self.geometry_name))

    @cached_property
    def benchmark(self) -> Benchmark:
        return benchmark_named("coco" if self.rules is None else self.rules)

    @property
    def geometry_name(self) -> IouType:
        """The IoU type that was asked for, or else the first that the rules score."""
        return self.benchmark.iou_types[0] if self.iou_type is None else self.iou_type

    def reading(self, options: Mapping[str, Any]) -> InputOptions:
        """Return the input options for scoring in this way."""
        return InputOptions(iou_type=self.geometry_name, **options)


@dataclass(frozen=True, eq=False)
class Evaluation(Run):
    """A scored run. Each part is computed once, when it is first needed."""

    matcher: Matcher
    scoring: Scoring = field(default_factory=Scoring)
    description: str = ""
    """One line that says which formats were recognised, and how images and classes were mapped."""
    input_findings: tuple[Finding, ...] = ()
    options: InputOptions = field(default_factory=InputOptions)
    name: str = ""
    """The name of the run, if it is one of several."""
    conditions: tuple[str, ...] = ()
    """The conditions of `--where` that were applied."""
    other_outputs: tuple[IouType, ...] = ()
    """What the predictions hold beside the boxes that are scored."""
    classes_are_open: bool = False
    """Whether the classes depend on what was predicted. A baseline must then identify the ground truth by its objects.
    """

    @property
    def gt(self) -> GroundTruth:
        return self.matcher.gt

    @property
    def predictions(self) -> Detections:
        return self.matcher.detections

    @property
    def geometry(self) -> Geometry:
        return self.matcher.geometry

    @property
    def benchmark(self) -> Benchmark:
        return self.scoring.benchmark

    @cached_property
    def rules(self) -> Rules:
        """The rules for AP and AR."""
        rules = self.benchmark.rules(self.geometry, math.inf if self.scoring.densest else self.scoring.max_dets)
        rules = self.scoring.choices.applied(rules)
        return rules if self.gt.true_areas else replace(rules, size_ranges=rules.size_ranges[:1])

    @property
    def cap_in_words(self) -> str:
        return cap_in_words(vars(self.rules))

    @cached_property
    def counting_rules(self) -> Rules:
        """The rules for the operating point."""
        return self.benchmark.counting_rules(self.geometry)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.matcher.match(self.rules))

    @cached_property
    def precision(self) -> Floats:
        """At the operating point's IoU threshold, by sample and label. Its mean over the samples is AP there."""
        return precision_at(self.matcher, self.rules, self.scoring.iou_threshold)

    @property
    def ap_at_iou_threshold(self) -> float:
        """AP at the operating point's IoU threshold, with the classes averaged as the benchmark averages them."""
        shares = self.benchmark.class_shares(self.curves.matches)
        return float(np.nanmean(self.precision) if shares is None else np.nansum(self.precision.mean(axis=0) * shares))

    @property
    def verdicts(self) -> Verdicts:
        """The outcome of each detection at the operating point's IoU threshold, whatever its score."""
        return judge(self.matcher, self.scoring.iou_threshold, self.counting_rules)

    @cached_property
    def thresholds(self) -> Floats:
        """The score threshold, by label."""
        return thresholds_by_label(self.scoring.score_threshold, self.gt.classes)

    @cached_property
    def kept(self) -> Bools:
        """Marks the detections that reach their score threshold."""
        return self.predictions.reaching(self.thresholds)

    @cached_property
    def found(self) -> Bools:
        """Marks the objects that a kept detection is a true positive for."""
        return self.verdicts.found(self.kept)

    @cached_property
    def image_counts(self) -> ImageCounts:
        """At the operating point, by label and image."""
        return count_by_image(self.gt, self.predictions, self.verdicts, self.thresholds)

    @cached_property
    def counts(self) -> list[Counts]:
        """The same by label."""
        return self.image_counts.by_class()

    @cached_property
    def fixed(self) -> OperatingPoint:
        return operating_point(self.counts, self.scoring.score_threshold, self.scoring.iou_threshold)

    @cached_property
    def sweep(self) -> Sweep:
        return sweep(self.predictions, self.verdicts)

    @cached_property
    def class_sweeps(self) -> list[Sweep]:
        return sweep_by_class(self.matcher, self.verdicts)

    @cached_property
    def error_types(self) -> ErrorTypes:
        return error_types(self.matcher, self.scoring.iou_threshold, self.counting_rules)

    @cached_property
    def detections(self) -> Table:
        """A row per detection: its outcome, its object, their overlap and its type of error."""
        return detection_rows(self.error_types, self.kept)

    @cached_property
    def objects(self) -> Table:
        """The same for each object."""
        return object_rows(self.error_types, self.kept)

    def where(
        self, images: Bools | None = None, objects: Bools | None = None, detections: Bools | None = None
    ) -> "Evaluation":
        """Return a slice. Unmarked images are left out, and unmarked objects are ignored, as in COCO's size ranges.

        An unmatched detection is a false positive in the slice, unless `detections` is given and does not mark it.
        """
        matcher = self.matcher.given if objects is None else self.matcher.given.narrowed(objects, detections)
        if images is not None:
            matcher = matcher.on(matcher.gt.on_images(images), matcher.detections.on_images(images), matcher.floor)
        return replace(self, matcher=matcher.prepared(self.rules))

    @property
    def units(self) -> Images:
        return self.gt.images

    @property
    def truth_name(self) -> str:
        return self.gt.source

    def field_named(self, name: str) -> "Field":
        from cocobridge._tasks.detection.slices import field_named

        return field_named(name, self.matcher, self.scoring.choices.sides)

    def within(self, slices: "Sequence[Slice]", conditions: Sequence[str] = ()) -> "Evaluation":
        run = self
        for each in (each for each in slices if not each.field.of_images):
            detections = None if each.field.detections is None else each.chosen[each.field.detections]
            run = run.where(objects=each.rows, detections=detections)
        if of_images := [each.rows for each in slices if each.field.of_images]:
            run = run.where(images=np.all(of_images, axis=0))
        if not conditions:
            return run
        gt, outside, met = run.gt, run.predictions.outside, " and ".join(conditions)
        inside = len(gt) if gt.outside is None else int(np.count_nonzero(~gt.outside))
        if not inside and gt.outside is not None and (outside is None or outside.all()):
            raise OptionError(f"No object of {gt.source} meets {met}.")
        kept = f"Where {met}: {counted(inside, 'object')} in {counted(len(gt.images), 'image')}."
        return replace(run, description=f"{self.description} {kept}", conditions=(*self.conditions, *conditions))

    def support(self) -> Ints:
        """Count the images that hold an object to find: by label, and then for any class."""
        gt = self.gt
        label, image = np.divmod(np.unique(group_of(gt, gt)[self.verdicts.countable]), len(gt.images))
        return np.append(np.bincount(label, minlength=len(gt.classes)), len(np.unique(image)))

    def sizes(self) -> dict[str, int]:
        return {"objects": self.fixed.micro.objects}

    def resampler(self) -> Callable[[Sequence[Ints]], Scores]:
        from cocobridge._tasks.detection.comparison.resampler import Resampler

        readouts = self.benchmark.metrics(self.rules, self.geometry)
        shared = Resampler(self.curves.matches, self.verdicts, self.kept, readouts, self.image_counts).compute
        return self.benchmark.resampler(self.curves.matches, shared)

    @property
    def seconds_a_resample(self) -> float:
        return 1e-4 + 1e-8 * len(self.predictions)

    def beats_chance(self) -> bool:
        """Misread boxes or classes do not match this well, and a fault that the checks know would have stopped it."""
        metrics = self.result.metrics
        loosest = metrics[self.benchmark.headline] if metrics["AP50"] is None else metrics["AP50"]
        return int(self.verdicts.true.sum()) >= 5 and (loosest or 0) >= 0.05

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The findings about the input, followed by those about the scoring."""
        limits = (*check_cap(self.matcher, self.rules.max_dets), *check_threshold(self.predictions, self.thresholds))
        unused = unused_thresholds(self.scoring.score_threshold, self.gt.classes)
        return (
            *self.input_findings,
            *self.on_the_cap,
            *self.scoring.choices.notes,
            *limits,
            *unused,
            *findings_on(self.matcher, self.benchmark, self.rules),
        )

    @cached_property
    def on_the_cap(self) -> list[Finding]:
        """Give COCO's capped AP, if the cap was lifted."""
        if not self.scoring.densest:
            return []
        cap = self.benchmark.rules(self.geometry).max_dets
        capped = summarise(self.own_curves, self.rules, {"AP": Readout(True, None, "all", cap)}, len(self.gt.classes))
        message = (
            f"An image of {self.gt.source} has {self.scoring.densest:,} objects of one class, so even a perfect model "
            f"would miss some under COCO's cap of {cap} detections. The cap is therefore not applied. With the cap, AP "
            f"is {three_places(capped.overall['AP'])}. To keep the cap, pass {flag(max_dets=cap)}."
        )
        return [Finding("dense-scenes", message)]

    @property
    def own_curves(self) -> CurveSource:
        """The curves of the native back end, however they were collected."""
        return self.curves

    @cached_property
    def result(self) -> Result:
        result = self.result_from(self.curves, Backend("native", __version__))
        return in_own_terms(result, self.benchmark, self.curves) if self.benchmark.has_own_keys else result

    def result_from(self, curves: CurveSource, backend: Backend) -> Result:
        """Build the result from the operating point and from these curves, whichever backend computed them."""
        headline = {"headline_max_dets": self.rules.headline_max_dets} if self.rules.headline_max_dets else {}
        where: dict[str, Any] = {"where": list(self.conditions)} if self.conditions else {}
        if self.gt.outside is not None:
            where["where_hash"] = selection_fingerprint(self.gt)
        if (stated := self.benchmark.stated_numbers(self.matcher.given.gt)) is not None:
            where["attributes_hash"] = rows_fingerprint(stated)
        return build_result(
            curves,
            self.rules,
            self.geometry,
            self.gt.classes,
            self.image_counts,
            images=self.gt.images,
            fixed=self.fixed,
            backend=backend,
            rules=self.benchmark.label,
            findings=self.findings,
            values={
                "input": self.description,
                **headline,
                **where,
                **self.scoring.choices.values,
                **comparable_by(self.rules, self.geometry, self.gt),
                **({"objects_hash": objects_fingerprint(self.gt, self.geometry)} if self.classes_are_open else {}),
            },
        )
