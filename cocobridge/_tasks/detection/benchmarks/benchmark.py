"""The base class of benchmarks and frameworks: their rules, their metrics, and their names for those metrics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import GroundTruth, Images, Key
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Metric, Summary
from cocobridge._core.options import SHAPES, IouType
from cocobridge._core.task import Scores
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Readout, metrics_of, summarise
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

Version = tuple[int, ...]
Keys = dict[str, str]
"""Maps the benchmark's key for a metric to the metric that the key really holds."""
Resample = Callable[[Sequence[Ints]], Scores]
"""Computes metrics for sets of weights, which say how often each image counts."""


class OwnComputation(NamedTuple):
    """What a benchmark's `averages` does beyond its rules. `diff` shows it as the last cause."""

    id: str
    message: str


class Benchmark:
    """A benchmark supplies the rules for matching, and summarises the matches. The defaults are pycocotools'."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    iou_types: ClassVar[tuple[IouType, ...]] = tuple(SHAPES)
    checked: ClassVar[Version | None] = None
    """The release that the rules were checked against. None if the rules depend on the release."""
    base_rules: ClassVar[Rules] = Rules()
    headline: ClassVar[str] = "AP"
    """The metric that the benchmark calls mAP."""
    computed: ClassVar[tuple[str, ...] | None] = None
    """The metrics that the benchmark returns or prints. None means all of COCO's."""
    own_metrics: ClassVar[tuple[Metric, ...]] = ()
    """The metrics that `summarise` adds to COCO's."""
    own_computation: ClassVar[OwnComputation | None] = None
    """Set this if `averages` does more than `read_off`. The metrics then get intervals only from `resampler`."""
    differs_in: ClassVar[str] = ""
    """What its published metrics depend on. A note quotes this when other rules score files that it `owns`."""
    sigmas: ClassVar[tuple[float, ...] | None] = None
    """The OKS sigmas of its keypoints."""
    inapplicable_codes: ClassVar[tuple[str, ...]] = ()
    """The codes of the readers' warnings that do not hold under its rules."""
    skips_unknown_images: ClassVar[bool] = False
    """Whether detections on images that are not in the ground truth are ignored. Otherwise they are an error."""
    has_own_keys: ClassVar[bool] = True
    scale: ClassVar[int] = 1
    """The value of a perfect score, which is 1 or 100."""
    formats: ClassVar[tuple[str, ...]] = ()
    """Further prediction formats, apart from the one with its name, that are written by tools with these rules."""
    is_a_program: ClassVar[bool] = True
    """Whether these rules reproduce one program's number. If so, faults in the input are not corrected."""
    report_format: ClassVar[ReportFormat] = ReportFormat()
    generations: ClassVar[Mapping[str, str]] = {}
    """For rules that changed over time: maps a name for each version, newest first, to the releases that use it."""

    def __init__(self, label: str | None = None, version: Version | None = None) -> None:
        self.label = label or self.name
        """The name as the user wrote it."""
        self.version = version

    @property
    def family(self) -> str:
        """The name shared by the benchmarks whose reports look alike."""
        return self.name

    def rules(self, geometry: Geometry, max_dets: float | None = None) -> Rules:
        """Return the rules for AP and AR. `max_dets` replaces their cap."""
        if geometry.name not in self.iou_types:
            finding = f"{self.name} does not score {geometry.name}. It scores only {', '.join(self.iou_types)}."
            raise OptionError(f"{finding} Pass {flag(iou_type=self.iou_types[0])}, or choose other {flag('rules')}.")
        rules = geometry.adapt(self.rules_for(geometry))
        return rules if max_dets is None else self.capped(rules, _as_cap(max_dets))

    def rules_for(self, geometry: Geometry) -> Rules:
        return self.base_rules

    def capped(self, rules: Rules, cap: int | None) -> Rules:
        return replace(rules, max_dets=cap, headline_max_dets=None)

    def counting_rules(self, geometry: Geometry) -> Rules:
        """Return the rules for the operating point. Frameworks use COCO's, so that their counts can be compared."""
        return Rules()

    def computes(self, metric: str) -> bool:
        return self.computed is None or metric in self.computed

    def metrics(self, rules: Rules, geometry: Geometry) -> dict[str, Readout]:
        return {name: metric for name, metric in metrics_of(rules, geometry).items() if self.computes(name)}

    def averages(self, curves: Curves) -> Summary:
        """Compute its APs and ARs."""
        return self.read_off(curves)

    def read_off(self, curves: Curves) -> Summary:
        """Compute `metrics` from the shared curves. Per-class AP uses the general cap, as in frameworks' tables."""
        rules, classes = curves.matches.rules, len(curves.matches.gt.classes)
        summary = summarise(curves, rules, self.metrics(rules, curves.matches.geometry), classes)
        if rules.headline_max_dets and self.computes("AP"):
            general = {"AP": Readout(True, None, "all", rules.max_dets)}
            summary.per_class.update(summarise(curves, rules, general, classes).per_class)
        return summary

    def summarise(self, curves: Curves) -> Summary:
        """Compute every metric that it gives: `averages`, and any of its own."""
        return self.averages(curves)

    def class_shares(self, matches: Matches) -> Floats | None:
        """Return each class's weight in the overall AP, or None if the overall AP is the plain mean."""
        return None

    def resampler(self, matches: Matches, shared: Resample) -> Resample:
        """Return the function that computes the metrics under image weights, for the bootstrap.

        `shared` computes the operating point and the metrics of `read_off`.
        """
        if self.own_computation is None:
            return shared
        names = self.metrics(matches.rules, matches.geometry).keys()
        return lambda batch: Scores(*({key: each[key] for key in each if key not in names} for each in shared(batch)))

    def keys(self, geometry: Geometry) -> Keys:
        """Return the benchmark's keys for its overall metrics."""
        return {name: name for name in self.computed or geometry.summary}

    def class_key(self, geometry: Geometry) -> tuple[str, str] | None:
        """Return the key of a class's metric, with {} for its name, and the metric that it really holds."""
        return None

    def printed_in(self, line: str) -> dict[tuple[str, str | None], str]:
        """Parse a line of the table that the official code prints. Return the numbers as text, by metric and class."""
        return {}

    def framework_metrics(self, metrics: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return the metrics under the benchmark's keys and on its scale.

        `rows` are the rows of the per-class table.
        """
        geometry = curves.matches.geometry
        values = {key: metrics.overall[name] for key, name in self.keys(geometry).items()}
        if per_class := self.class_key(geometry):
            values |= {per_class[0].format(row["name"]): row[per_class[1]] for row in rows}
        return {key: value and value * self.scale for key, value in values.items()}

    def caveats(self, geometry: Geometry) -> list[Finding]:
        """Warn where these rules may not give the framework's own metric."""
        if self.version is None or self.checked in (None, self.version):
            return []
        checked = f"{self.name} {'.'.join(map(str, self.checked or ()))}"
        message = (
            f"{self.label} is scored by the rules of {checked}, which is the only release that the rules were checked "
            "against."
        )
        return [Finding("unchecked-version", message)]

    def applicable_findings(self, findings: Sequence[Finding], rules: Rules) -> list[Finding]:
        """Remove the findings of the readers and the checks that do not apply under these rules."""
        void = (*self.inapplicable_codes, *(() if rules.difficult == "ignore" else ("difficult-flag",)))
        return [each for each in findings if each.code not in void]

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        """Warn where this input lacks what these rules read, or meets one of their limits."""
        return []

    def stated_numbers(self, gt: GroundTruth) -> Floats | None:
        """Return the attributes that these rules read, each row with what identifies its image or its object."""
        return None

    def owns(self, gt: GroundTruth) -> bool:
        """Say whether this is the benchmark's own ground truth."""
        return False

    def evidence_for_default(self, gt: GroundTruth) -> str | None:
        """Say why this ground truth gets these rules by default.

        The text continues a sentence after the file's name.
        """
        return None

    def with_own_classes(self, gt: GroundTruth) -> GroundTruth:
        """Refuse ground truth that these rules cannot score, and add the classes that predictions may have."""
        return gt

    def other_names(self, gt: GroundTruth, predicted_format: str) -> Mapping[Key, Key]:
        """Map predicted classes that the ground truth lacks to classes that it has. Names are in lower case."""
        return {}

    def check_ground_truth(self, gt: GroundTruth) -> list[Finding]:
        """Report anything that these rules need and the ground truth lacks."""
        return []

    def suspect(self, matcher: Matcher) -> Finding | None:
        """Report that the predictions fit only under these rules. It is called when other rules are in use."""
        return None


def keys_like(pattern: str, words: str, metrics: Sequence[str]) -> Keys:
    """Make keys by putting each of the words into the pattern."""
    return {pattern.format(word): metric for word, metric in zip(words.split(), metrics, strict=True)}


def cap_in_words(caps: Mapping[str, Any]) -> str:
    """Describe the cap on detections, given the fields of `Rules` or a result's JSON, which has the same keys."""
    units = {"max_dets": "image and class", "max_dets_per_image": "image", "max_dets_per_class": "class"}
    words = " and ".join(f"at most {caps[key]} detections per {unit}" for key, unit in units.items() if caps.get(key))
    headline = caps.get("headline_max_dets")
    return (words or "no cap on detections") + (f" ({headline} for AP itself)" if headline else "")


def numeric_attribute(owner: GroundTruth | Images, name: str) -> Floats:
    """Return an attribute of each object or image, with NaN where it is missing or is not a number."""
    values = owner.attributes.get(name, [None] * len(owner))
    return np.array([each if isinstance(each, int | float | np.number) else np.nan for each in values], np.float64)


def add_class_mean(summary: Summary, name: str, by_class: Floats, curves: Curves) -> None:
    """Add a per-class metric for the classes that have objects, and its mean over those classes."""
    present = curves.objects[0] > 0
    summary.per_class[name] = np.where(present, by_class, np.nan)
    summary.overall[name] = float(by_class[present].mean()) if present.any() else None


def with_own_metrics(shared: Resample, summary: Callable[[Ints], Summary]) -> Resample:
    """Extend `shared` with the metrics that `summary` computes for one set of weights."""

    def compute(batch: Sequence[Ints]) -> Scores:
        scores, own = shared(batch), list(map(summary, batch))
        for name in own[0].overall:
            scores.overall[name] = np.array([each.overall[name] for each in own], dtype=np.float64)
            scores.per_class[name] = np.array([each.per_class[name] for each in own])
        return scores

    return compute


def _as_cap(max_dets: float) -> int | None:
    """Take a whole number in any type, and infinity for no cap."""
    if max_dets == float("inf"):
        return None
    if isinstance(max_dets, bool | str) or not (max_dets >= 1 and max_dets == int(max_dets)):
        raise OptionError(f"{flag('max_dets')} is {max_dets!r}. Give a whole number of 1 or more.")
    return int(max_dets)
