"""Find the rules and the evaluation that a report is about, and what is left between it and our figures."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cocobridge._benchmarks.frameworks import figures_of
from cocobridge._benchmarks.presets import GENERATIONS, parse_name
from cocobridge._detection.diff.comparison import Comparison, Yardstick, rules_for, saved_by_ultralytics
from cocobridge._detection.diff.reported.files import read_reports
from cocobridge._detection.diff.reported.report import Report
from cocobridge._detection.diff.suspects import Inquiry, Suspect
from cocobridge._detection.diff.ties import extremes
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Summary
from cocobridge._formats.io.source import Source
from cocobridge._model.errors import InputError, InputWarning, first_few


class Attempt(NamedTuple):
    """One set of rules against one evaluation."""

    name: str
    rules: Rules
    yardstick: Yardstick
    comparison: Comparison


@dataclass(frozen=True, eq=False)
class Reconciliation:
    source: str
    chosen: Attempt
    fitting: list[str]
    """All the rules that were in question and reproduce the report, the closest first."""
    notes: list[str]
    suspects: list[Suspect]
    warnings: list[InputWarning]


def reconcile(
    matcher: Matcher, source: Source, against: str | None, max_dets: int | None, tolerance: float | None
) -> Reconciliation:
    """Take the last evaluation in `source` that some rules reproduce, or else its last and look for suspects."""
    framework = parse_name(against)[0] if against else None
    reports = read_reports(source, matcher.iou_type, matcher.gt.classes, framework)
    saved = saved_by_ultralytics(matcher.detections)

    @cache
    def scored(name: str, rules: Rules, rounded_file: bool) -> tuple[Summary, list[Summary]]:
        owner = parse_name(name)[0]
        figures = figures_of(Curves(matcher.match(rules)), owner, matcher.iou_type)
        return figures, extremes(matcher, owner, rules) if rounded_file else []

    def attempt(name: str, report: Report) -> Attempt:
        rules = rules_for(name, report, matcher.iou_type, max_dets)
        rounded_file = saved and tolerance is None and parse_name(name)[0] == "ultralytics"
        yardstick = Yardstick(report, matcher.gt.classes, tolerance, rounded_file)
        return Attempt(name, rules, yardstick, yardstick.compare(*scored(name, rules, rounded_file)))

    rounds = [
        sorted((attempt(name, report) for name in _candidates(against, report)), key=lambda each: each.comparison.rank)
        for report in reversed(reports)
    ]
    attempts = next((each for each in rounds if each[0].comparison.fits), rounds[0])
    chosen, suspects = attempts[0], []
    if not chosen.comparison.gaps:
        raise InputError(f"{source.name} has none of the figures that {chosen.name} computes. Leave out --against.")
    if not chosen.comparison.fits:
        candidates = {each.name: each.rules for each in attempts}
        suspects = Inquiry(matcher, chosen.yardstick, candidates, chosen.comparison.worst).suspects()
        if suspects[0].status == "fits":  # The closest generation may only be making up for what the suspect did.
            chosen = next((each for each in attempts if each.name == suspects[0].rules), chosen)
    fitting = [each.name for each in attempts if each.comparison.fits]
    notes = _notes(chosen, fitting, undecided=len(attempts) > 1)
    return Reconciliation(source.name, chosen, fitting, notes, suspects, _warnings(source, chosen, framework))


def _candidates(against: str | None, report: Report) -> list[str]:
    framework, version = (
        ("voc", None) if not against and report.framework == "voc" else parse_name(against or report.framework)
    )
    if framework == "ultralytics" and version is None:
        return list(GENERATIONS)
    return ["voc07", "voc12"] if framework == "voc" else [against or framework]


def _notes(chosen: Attempt, fitting: list[str], *, undecided: bool) -> list[str]:
    report, notes = chosen.yardstick.report, []
    if report.label:
        why = "the last that fits" if fitting else "the last, since none fits"
        notes.append(f"Of the file's evaluations, {report.label} is used: {why}.")
    if undecided and chosen.name in GENERATIONS:
        fits = ", and ".join(GENERATIONS[name] for name in fitting)
        nearest = f"No Ultralytics generation fits as it is. Shown is {GENERATIONS[chosen.name]}."
        notes.append(f"The figures fit Ultralytics {fits}." if fitting else nearest)
    if chosen.yardstick.rounded_file:
        notes.append("Ultralytics rounds and clips predictions after scoring them; the tolerance allows for that.")
    return notes + list(report.notes)


def _warnings(source: Source, chosen: Attempt, framework: str | None) -> list[InputWarning]:
    report, found = chosen.yardstick.report, []
    if framework and report.framework != "coco" and not framework.startswith(report.framework):
        message = f"{source.name} looks like a report of {report.framework}, but is set against {framework}."
        found.append(InputWarning("other-framework", message + " Leave out --against to use its own rules."))
    known = {None, *chosen.yardstick.classes.names}
    if unknown := list(dict.fromkeys(repr(name) for _, name in report.figures if name not in known)):
        listed = first_few(unknown)
        message = (
            f"{source.name} has figures for classes that the ground truth lacks ({listed}); they are not compared."
        )
        found.append(InputWarning("unknown-reported-class", message))
    compared = chosen.comparison.gaps
    if skipped := [*(slot[0] for slot in report.figures if slot[1] is None and slot not in compared), *report.unread]:
        message = f"{source.name} has figures that {chosen.name} does not give under those names ({first_few(skipped)})"
        found.append(InputWarning("unknown-reported-figure", f"{message}; they are not compared."))
    return found
