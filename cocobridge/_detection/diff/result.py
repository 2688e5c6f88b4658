"""The result of `diff`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from cocobridge._benchmarks import benchmark_named, findings_on
from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.diff.findings import Findings
from cocobridge._detection.diff.flips import flips
from cocobridge._detection.diff.reconcile import Reconciliation, reconcile
from cocobridge._detection.diff.waterfall import Step, Waterfall, waterfall
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.operating_point import OperatingPoint
from cocobridge._engine.summary import Summary, value_of
from cocobridge._formats.io.source import Source
from cocobridge._model.columns import Classes
from cocobridge._model.findings import Finding
from cocobridge._model.options import IouType
from cocobridge._model.output import Output, three_places

if TYPE_CHECKING:
    import pandas as pd

_OF_CLASSES = ("AP", "AP50", "AP75", "precision", "recall")
_ENDS = ("standard", "framework", "reported", "unexplained")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diff(Output):
    """Where the numbers disagree, and why. Values are fractions from 0 to 1, and None where undefined."""

    iou_type: IouType
    """What was compared."""
    against: str | None = None
    """The rules that `framework` figures follow."""
    metrics: dict[str, dict[str, Any]]
    """Per metric: standard, framework, reported, causes (each an id, a delta and a message), unexplained, tolerance."""
    pr_confidence: float | None = None
    """The confidence at which Ultralytics reads its precision and recall."""
    passed: bool = True
    """False if a reported figure is further from the framework's than its tolerance."""
    reported: dict[str, Any] | None = None
    """What was read: source, framework, evaluation, the rules that fit, and notes."""
    suspects: list[dict[str, Any]] = field(default_factory=list)
    """If not `passed`, the likeliest first: id, status, message, unexplained, rules."""
    fixed: OperatingPoint | None = None
    """The operating point that the findings are about."""
    findings: list[dict[str, Any]] = field(default_factory=list)
    """Without a framework to compare with, the most important first: code, class, message, size."""
    _classes: list[dict[str, Any]]
    _steps: list[Step] = field(default_factory=list)
    _input: str = ""

    @property
    def waterfall(self) -> "pd.DataFrame":
        """A row per metric and cause that moves it: metric, cause, delta, the value after it, and message."""
        import pandas as pd

        rows = []
        for metric, entry in self.metrics.items():
            value = entry["standard"] or 0.0
            for cause in entry["causes"]:
                value += cause["delta"]
                rows.append((metric, cause["id"], cause["delta"], value, cause["message"]))
        return pd.DataFrame(rows, columns=["metric", "cause", "delta", "value", "message"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """A row per class and metric: standard, a column per cause, framework, reported and unexplained."""
        import pandas as pd

        rows = [
            {"id": one["id"], "name": one["name"], "metric": metric}
            | {end: entry[end] for end in _ENDS}
            | {cause["id"]: cause["delta"] for cause in entry["causes"]}
            for one in self._classes
            for metric, entry in one["metrics"].items()
        ]
        causes = [step.cause for step in self._steps if any(step.cause in row for row in rows)]
        numbers = [_ENDS[0], *causes, *_ENDS[1:]]
        table = pd.DataFrame(rows, columns=["id", "name", "metric", *numbers]).astype(dict.fromkeys(numbers, float))
        return table.fillna(dict.fromkeys(causes, 0.0))

    @property
    def flips(self) -> "pd.DataFrame":
        """A row per cause, IoU threshold and detection whose verdict it changes. `record` counts from 0."""
        return flips(self._steps)

    @property
    def _overview(self) -> "pd.DataFrame":
        import pandas as pd

        return self.waterfall if self.against else pd.DataFrame(self.findings, columns=["code", "class", "message"])

    def _body(self) -> Mapping[str, Any]:
        plain = ("iou_type", "against", "metrics", "pr_confidence", "passed", "reported", "suspects", "findings")
        return {
            "input": self._input,
            **{name: getattr(self, name) for name in plain},
            "fixed": self.fixed.to_dict() if self.fixed else None,
            "per_class": self._classes,
        }

    def __repr__(self) -> str:
        if self.against is None:
            return f"<Diff {self.iou_type}: {len(self.findings)} findings>"
        metric = "AP" if self.metrics["AP"]["framework"] is not None else "AP50"
        standard, framework = (three_places(self.metrics[metric][end]) for end in _ENDS[:2])
        verdict = "" if self.reported is None else "; the report fits" if self.passed else "; the report does not fit"
        return f"<Diff {self.iou_type}: {metric} {standard}, by {self.against} {framework}{verdict}>"


def diff_framework(
    run: Evaluation, against: Benchmark | None, reported: Source | None = None, tolerance: float | None = None
) -> Diff:
    """Step from COCO's figures to those of a framework, which `reported` may tell."""
    matcher, max_dets = run.matcher.given, run.scoring.max_dets
    found = None if reported is None else reconcile(matcher, reported, against, max_dets, tolerance)
    benchmark = benchmark_named(found.chosen.name) if found else against or run.benchmark
    rules = found.chosen.rules if found else benchmark.rules(run.geometry, max_dets)
    on_input = [each for each in benchmark.still_hold(run.input_findings, rules) if not _is_met_by(benchmark, each)]
    on_rules = findings_on(matcher, benchmark, rules)
    return Diff(
        iou_type=run.geometry.name,
        against=benchmark.label,
        _findings=(*on_input, *on_rules, *(found.findings if found else ())),
        _input=run.description,
        **_tabulate(waterfall(matcher, benchmark, rules), run.gt.classes, found),
    )


def _is_met_by(benchmark: Benchmark, finding: Finding) -> bool:
    """Say whether a finding only speaks of rules that are now followed."""
    if finding.code == "coco-rules":
        return benchmark.name != "coco"
    return "rules" in finding.fix and benchmark_named(finding.fix["rules"]).family == benchmark.family


def diff_operating_point(run: Evaluation) -> Diff:
    """Find where AP and the operating point disagree."""
    findings = Findings(run)
    return Diff(
        iou_type=run.geometry.name,
        fixed=run.fixed,
        findings=findings.listed(),
        _findings=(*run.input_findings, *run.on_the_cap),
        _input=run.description,
        **_tabulate(Waterfall(findings.figures, [], Summary({}, {})), run.gt.classes),
    )


def _tabulate(fall: Waterfall, classes: Classes, found: Reconciliation | None = None) -> dict[str, Any]:
    """Return the fields of a `Diff` that hold figures."""
    gaps = found.chosen.gaps.by_figure if found else {}

    def entry(metric: str, label: int | None = None) -> dict[str, Any]:
        gap = gaps.get((metric, None if label is None else classes.names[label]))
        steps = fall.steps if metric in fall.standard.overall else []
        return {
            "standard": value_of(fall.standard, metric, label),
            "framework": value_of(fall.framework, metric, label),
            "reported": gap.reported if gap else None,
            "causes": [
                {"id": step.cause, "delta": delta, "message": step.message}
                for step in steps
                if (delta := step.delta(metric, label))
            ],
            "unexplained": gap.unexplained if gap else None,
            "tolerance": gap.tolerance if gap else None,
        }

    names = [name for name in fall.standard.overall | fall.framework.overall if name != "pr_confidence"]
    fields: dict[str, Any] = {
        "metrics": {name: entry(name) for name in names},
        "pr_confidence": fall.framework.overall.get("pr_confidence"),
        "_steps": fall.steps,
        "_classes": [
            {"id": id_, "name": name, "metrics": {each: entry(each, label) for each in _OF_CLASSES if each in names}}
            for label, (id_, name) in enumerate(zip(classes.ids, classes.names, strict=True))
        ],
    }
    if found:
        report = found.chosen.expected.report
        fields["passed"] = found.chosen.gaps.fits
        fields["suspects"] = [asdict(suspect) for suspect in found.suspects]
        fields["reported"] = {"source": found.source, "framework": report.framework, "evaluation": report.label or None}
        fields["reported"] |= {"fits": found.fitting, "notes": found.notes}
    return fields
