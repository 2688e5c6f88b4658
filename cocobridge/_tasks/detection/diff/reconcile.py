"""Find the rules and the evaluation that a report describes, and the gap that remains unexplained."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._io.files.source import Source
from cocobridge._tasks.detection.benchmarks import benchmark_named, owners_of
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.benchmarks.report_format import Unsaved
from cocobridge._tasks.detection.diff.gaps import Expected, Gaps, extremes, rules_for, within_bounds
from cocobridge._tasks.detection.diff.reported.files import read_reports
from cocobridge._tasks.detection.diff.reported.report import Reported
from cocobridge._tasks.detection.diff.suspects import Search, Suspect


class Attempt(NamedTuple):
    """One set of rules against one evaluation."""

    name: str
    rules: Rules
    expected: Expected
    gaps: Gaps


@dataclass(frozen=True, eq=False)
class Reconciliation:
    source: str
    chosen: Attempt
    fitting: list[str]
    """The candidate rules that reproduce the report, the closest first."""
    notes: list[str]
    suspects: list[Suspect]
    findings: list[Finding]
    unsaved: Unsaved | None = None
    """The cause whose effect is known only as a range, if the report cannot be reproduced without it."""


def reconcile(
    matcher: Matcher,
    source: Source,
    against: Benchmark | None,
    max_dets: float | None,
    tolerance: float | None,
    evaluation: str | None = None,
) -> Reconciliation:
    """Take the last evaluation in `source` that some rules reproduce, or else its last and look for suspects.

    `evaluation` is the label of the one to take, where the boxes have settled that.
    """
    reports = read_reports(source, matcher.geometry, matcher.gt.classes, against)
    reports = [each for each in reports if each.label == evaluation] or reports

    @cache
    def scored(name: str, rules: Rules) -> tuple[Summary, list[Summary], bool]:
        benchmark = benchmark_named(name)
        rounded_file = tolerance is None and benchmark.report_format.rounds_predictions(matcher.detections)
        reordered = extremes(matcher, benchmark, rules) if rounded_file else []
        return benchmark.summarise(Curves(matcher.match(rules))), reordered, rounded_file

    def attempt(name: str, report: Reported) -> Attempt:
        rules = rules_for(benchmark_named(name), report, matcher.geometry, max_dets)
        summary, reordered, rounded_file = scored(name, rules)
        expected = Expected(report, matcher.gt.classes, tolerance, rounded_file)
        return Attempt(name, rules, expected, expected.compare(summary, reordered))

    def bounded(plain: Attempt, cause: Unsaved) -> Attempt:
        ends = [benchmark_named(plain.name).summarise(Curves(each.match(plain.rules))) for each in cause.extremes]
        return plain._replace(
            gaps=within_bounds(plain.gaps, matcher.gt.classes, scored(plain.name, plain.rules)[0], ends)
        )

    rounds = [
        sorted(
            (attempt(name, report) for name in _candidates(against, report, matcher)), key=lambda each: each.gaps.rank
        )
        for report in reversed(reports)
    ]
    attempts = next((each for each in rounds if each[0].gaps.fits), rounds[0])
    unsaved = None
    if not attempts[0].gaps.fits and tolerance is None:
        unsaved = benchmark_named(attempts[0].name).report_format.unsaved(matcher)
    if unsaved:
        attempts = sorted((bounded(each, unsaved) for each in attempts), key=lambda each: each.gaps.rank)
    chosen, suspects = attempts[0], []
    if not chosen.gaps.by_metric:
        raise InputError(
            f"{source.name} has none of the metrics that {chosen.name} computes. Leave out {flag('against')}."
        )
    if not chosen.gaps.fits:
        candidates = {each.name: each.rules for each in attempts}
        suspects = Search(matcher, chosen.expected, candidates, chosen.gaps.worst).suspects()
        if suspects[0].status == "fits":  # The closest version may only have offset the suspect's effect.
            chosen = next((each for each in attempts if each.name == suspects[0].rules), chosen)
    fitting = [each.name for each in attempts if each.gaps.fits]
    notes = _notes(chosen, fitting, undecided=len(attempts) > 1 and not unsaved)
    return Reconciliation(source.name, chosen, fitting, notes, suspects, _warnings(source, chosen, against), unsaved)


def _candidates(against: Benchmark | None, report: Reported, matcher: Matcher) -> list[str]:
    """A framework may report a data set's own metrics under the keys that it has for COCO's."""
    if against and against.version:
        return [against.label]
    names = [
        name for each in ([against] if against else report.benchmarks) for name in each.generations or [each.label]
    ]
    if against or report.benchmarks[0].generations:
        return names
    owners = [each for each in owners_of(matcher.gt) if matcher.geometry.name in each.iou_types]
    owners = [each for each in owners if all(each.computes(metric) for metric, _ in report.metrics)]
    return list(dict.fromkeys([*names, *(each.label for each in owners)]))


def _notes(chosen: Attempt, fitting: list[str], *, undecided: bool) -> list[str]:
    report, notes = chosen.expected.report, []
    if report.label:
        why = "it is the last one that can be reproduced" if fitting else "none can be reproduced, and it is the last"
        notes.append(f"The file has several evaluations, and {report.label} is used because {why}.")
    benchmark = benchmark_named(chosen.name)
    maker, generations = benchmark.name.capitalize(), benchmark.generations
    if undecided and chosen.name in generations:
        fits = ", and ".join(generations[name] for name in fitting)
        nearest = f"No version of {maker} reproduces the report exactly. The table shows {generations[chosen.name]}."
        notes.append(f"The metrics fit {maker} {fits}." if fitting else nearest)
    if chosen.expected.rounded_file:
        notes.append(f"{maker} rounds and clips predictions after scoring them, and the tolerance allows for that.")
    return notes + list(report.notes)


def _warnings(source: Source, chosen: Attempt, against: Benchmark | None) -> list[Finding]:
    report, found = chosen.expected.report, []
    if against and report.benchmarks[0].has_own_keys and against.family != report.framework:
        message = (
            f"{source.name} looks like a report from {report.framework}, but it is being compared with the rules of "
            f"{against.name}."
        )
        found.append(
            Finding("other-framework", message + f" Leave out {flag('against')} to use the report's own rules.")
        )
    known = {None, *chosen.expected.classes.names}
    if unknown := list(dict.fromkeys(repr(name) for _, name in report.metrics if name not in known)):
        message = f"{source.name} has metrics for classes that the ground truth lacks ({first_few(unknown)})"
        found.append(Finding("unknown-reported-class", f"{message}, so they are not compared."))
    compared = chosen.gaps.by_metric
    if skipped := [*(slot[0] for slot in report.metrics if slot[1] is None and slot not in compared), *report.unread]:
        message = f"{source.name} has metrics that {chosen.name} does not give under those names ({first_few(skipped)})"
        found.append(Finding("unknown-reported-figure", f"{message}, so they are not compared."))
    return found
