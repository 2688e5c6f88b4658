"""Build the result of `diff` for detection."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary
from cocobridge._core.options import SHAPES, IouType
from cocobridge._core.waterfall import Explanation, Waterfall
from cocobridge._geometry import geometry_named
from cocobridge._io.files.source import Source
from cocobridge._tasks.detection.benchmarks import benchmark_named, findings_on
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.diff.findings import Findings
from cocobridge._tasks.detection.diff.reconcile import Reconciliation, reconcile
from cocobridge._tasks.detection.diff.reported.files import framework_of
from cocobridge._tasks.detection.diff.waterfall import flips, waterfall
from cocobridge._tasks.detection.evaluation import Evaluation, Scoring

_OF_CLASSES = ("AP", "AP50", "AP75", "precision", "recall")
_BESIDE_BOXES: tuple[IouType, ...] = ("segm", "keypoints")


def diff_every_output(
    load: Callable[[Scoring], Evaluation], scoring: Scoring, against: str | None, reported: Any, tolerance: float | None
) -> Explanation:
    """Explain the boxes and then, unless an IoU type was given, the masks and keypoints that the report has too."""
    source = None if reported is None else Source(reported)
    rules = against or "coco"
    if source and not against and scoring.iou_type == "keypoints":  # The framework decides the default sigmas.
        maker = framework_of(source, geometry_named("keypoints"))
        rules = maker.label if maker and maker.report_format.default_sigmas(1) is not None else rules
    run = load(replace(scoring, rules=rules, as_given="both"))
    first = diff_framework(run, run.benchmark if against else None, source, tolerance)
    if source is None or scoring.iou_type is not None or run.geometry.shape != "boxes":
        return first
    others: dict[str, Explanation] = {}
    findings, used = list(first.findings), first.values["reported"]
    # Several generations of the rules may fit the boxes, and only one of them the masks.
    rules = used["fits"][0] if len(used["fits"]) == 1 else against or first.values["against"].partition("@")[0]
    for iou_type in (each for each in _BESIDE_BOXES if framework_of(source, geometry_named(each))):
        try:
            other = load(replace(scoring, iou_type=iou_type, rules=rules, as_given="both"))
            others[iou_type] = diff_framework(other, other.benchmark, source, tolerance, used["evaluation"])
        except InputError as error:
            message = f"{source.name} also has metrics for {SHAPES[iou_type]}, which are not compared. {error._text}"
            findings.append(Finding("output-not-compared", message))
    said = {each.code for each in findings}
    findings += [each for other in others.values() for each in other.findings if each.code not in said]
    passed = all(each.values["passed"] for each in (first, *others.values()))
    return replace(first, values={**first.values, "passed": passed}, findings=findings, other_outputs=others)


def diff_framework(
    run: Evaluation,
    against: Benchmark | None,
    reported: Source | None = None,
    tolerance: float | None = None,
    evaluation: str | None = None,
) -> Explanation:
    """Step from COCO's metrics to those of a framework, which `reported` may tell."""
    matcher, max_dets = run.matcher.given, run.scoring.max_dets
    found = None if reported is None else reconcile(matcher, reported, against, max_dets, tolerance, evaluation)
    benchmark = benchmark_named(found.chosen.name) if found else against or run.benchmark
    rules = found.chosen.rules if found else benchmark.rules(run.geometry, max_dets)
    on_input = [
        each for each in benchmark.applicable_findings(run.input_findings, rules) if not _is_met_by(benchmark, each)
    ]
    on_rules = findings_on(matcher, benchmark, rules)
    fall = waterfall(matcher, benchmark, rules)
    values = _values(run, benchmark.label, fall, found)
    findings = (*on_input, *on_rules, *(found.findings if found else ()))
    return Explanation(fall, values, findings, flips=partial(flips, fall.steps))


def _is_met_by(benchmark: Benchmark, finding: Finding) -> bool:
    """Say whether a finding only recommends the rules that are now being used."""
    if finding.code == "coco-rules":
        return benchmark.name != "coco"
    return "rules" in finding.fix and benchmark_named(finding.fix["rules"]).family == benchmark.family


def diff_operating_point(run: Evaluation) -> Explanation:
    """Find where AP and the operating point disagree."""
    findings = Findings(run)
    fall = Waterfall(findings.metrics, [], Summary({}, {}), run.benchmark.headline)
    values = _values(run, None, fall) | {"findings": findings.listed(), "fixed": run.fixed.to_dict()}
    return Explanation(fall, values, (*run.input_findings, *run.on_the_cap), fixed=run.fixed, flips=partial(flips, []))


def _values(
    run: Evaluation, against: str | None, fall: Waterfall, found: Reconciliation | None = None
) -> dict[str, Any]:
    """Return the JSON, with the reported metrics beside ours."""
    classes, gaps = run.gt.classes, found.chosen.gaps.by_metric if found else {}

    def entry(metric: str, label: int | None = None) -> dict[str, Any]:
        gap = gaps.get((metric, None if label is None else classes.names[label]))
        values = fall.entry(metric, label)
        if gap:
            values |= {"reported": gap.reported, "unexplained": gap.unexplained, "tolerance": gap.tolerance}
        if gap and gap.bounds and any(gap.bounds) and found and (cause := found.unsaved):
            low, high = gap.bounds
            values["bounded_causes"] = [{"id": cause.id, "low": low, "high": high, "message": cause.message}]
        return values

    names = [name for name in fall.standard.overall | fall.framework.overall if name != "pr_confidence"]
    of_classes = [name for name in dict.fromkeys([*_OF_CLASSES, fall.headline]) if name in names]
    reported: dict[str, Any] | None = None
    if found:
        report = found.chosen.expected.report
        reported = {"source": found.source, "framework": report.framework, "evaluation": report.label or None}
        reported |= {"fits": found.fitting, "notes": found.notes}
    return {
        "input": run.description,
        "iou_type": run.geometry.name,
        "against": against,
        "metrics": {name: entry(name) for name in names},
        "pr_confidence": fall.framework.overall.get("pr_confidence"),
        "passed": found.chosen.gaps.fits if found else True,
        "reported": reported,
        "suspects": [asdict(suspect) for suspect in found.suspects] if found else [],
        "findings": [],
        "fixed": None,
        "per_class": [
            {"id": id_, "name": name, "metrics": {each: entry(each, label) for each in of_classes}}
            for label, (id_, name) in enumerate(zip(classes.ids, classes.names, strict=True))
        ],
    }
