"""Print a `Diff` in the terminal."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import Any

from cocobridge._commands.diff import Diff
from cocobridge._core.counts import describe_point
from cocobridge._core.errors import first_few
from cocobridge._core.options import SHAPES
from cocobridge._core.output import three_places
from cocobridge._core.typesetting import printable
from cocobridge._report.terminal import print_line, print_table, signed

Entry = dict[str, Any]

_COLUMNS = 6
_CLASSES = 5
_OF_A_KIND = 3
_ENDS = (("from", "low"), ("to", "high"))


def show_diff(result: Diff, *, in_full: bool = False) -> None:
    if result.against is None:
        _show_findings(result, in_full)
        return
    start = result._values.get("rules", "coco")
    rules = f"{start} rules" if start == result.against else f"from {start} rules to {result.against}"
    print_line(f"{result.iou_type or result.task}, {rules}", bold=True)
    _show_waterfall(result, start)
    _show_classes(result, in_full)
    if result.reported:
        _show_verdict(result, result.reported)
    for other in result.other_outputs.values():
        print_line()
        show_diff(other, in_full=in_full)


def _show_waterfall(result: Diff, start: str) -> None:
    computed = {name: entry for name, entry in result.metrics.items() if _known(entry, "framework", "reported")}
    recalls = {name: entry for name, entry in computed.items() if name.startswith("AR")}
    tables = [[name for name in computed if name not in recalls]]
    if any(entry["causes"] or _known(entry, "reported") for entry in recalls.values()):
        tables.append(list(recalls))
    for names in (table[at : at + _COLUMNS] for table in tables for at in range(0, len(table), _COLUMNS)):
        entries = [computed[name] for name in names]
        rows = [[start, *(_value(entry["standard"]) for entry in entries)]]
        rows += [[f"  {cause}", *(_delta(entry, cause) for entry in entries)] for cause in _causes(result, entries)]
        end = [str(result.against), *(_value(entry["framework"]) for entry in entries)]
        rows += [] if [end] == rows else [end]
        if any(_known(entry, "reported") for entry in entries):
            for cause in _bounded_causes(entries):
                rows += [[f"  {cause}, {word}", *(_bound(entry, end) for entry in entries)] for word, end in _ENDS]
            fit = "within that range" if _bounded_causes(entries) else "within tolerance"
            rows.append([f"  {'unexplained' if any(map(_misfit, entries)) else fit}", *map(_unexplained, entries)])
            rows.append(["reported", *(_value(entry["reported"]) for entry in entries)])
        print_table(["", *names], rows)
    causes = _causes(result, computed.values()) | _bounded_causes(computed.values())
    for cause, message in causes.items():
        _paragraph(f"{cause}: {message}")
    if not causes:
        _paragraph("None of the differences in these rules changes an overall metric on this data.")
    if result.pr_confidence is not None:
        _paragraph(
            f"The framework reports precision and recall at a confidence of {result.pr_confidence:.3f}, which it does "
            "not print."
        )
    print_line()


def _show_classes(result: Diff, in_full: bool) -> None:
    metric = result._explanation.waterfall.headline
    classes = [(one["name"], one["metrics"][metric]) for one in result._values.get("per_class", ())]
    moved = [(name, entry) for name, entry in classes if entry["causes"] or _misfit(entry)]
    moved.sort(key=lambda one: (not _misfit(one[1]), -abs((one[1]["framework"] or 0) - (one[1]["standard"] or 0))))
    shown = moved if in_full else moved[:_CLASSES]
    if not shown:
        return
    with_report = any(_known(entry, "reported") for _, entry in shown)
    rows = []
    for name, entry in shown:
        main = max(entry["causes"], key=lambda cause: abs(cause["delta"]), default=None)
        metrics = [
            _value(entry["standard"]),
            _value(entry["framework"]),
            *([_unexplained(entry)] if with_report else []),
        ]
        rows.append([name, *metrics, f"{main['id']} {signed(main['delta'])}" if main else ""])
    header = ["class", "coco", "framework", *(["remainder"] if with_report else []), "largest cause"]
    more = f" (--per-class shows all {len(moved)})" if len(shown) < len(moved) else ""
    print_table(header, rows, title=f"Classes whose {metric} changes most{more}")


def _show_verdict(result: Diff, reported: dict[str, Any]) -> None:
    passed, codes = bool(reported["fits"]), {each.code for each in result.warnings}
    verdict = "is explained in full" if passed else "is not explained: the differences marked * exceed the tolerance"
    if passed and (bounded := _bounded_causes(result.metrics.values())):
        verdict = f"fits within the range of {', '.join(bounded)}, whose exact effect cannot be computed from the files"
    is_one_of_several = result.other_outputs or "output-not-compared" in codes or result.iou_type != "bbox"
    scope = f"For {SHAPES[result.iou_type]}, the" if result.iou_type and is_one_of_several else "The"
    _paragraph(f"{scope} report ({reported['source']}) {verdict}.", bold=True)
    for note in reported["notes"]:
        _paragraph(note)
    if not passed and not any(map(_misfit, result.metrics.values())):
        classes = [(one["name"], *item) for one in result.to_dict()["per_class"] for item in one["metrics"].items()]
        misfits = [f"{metric} of {name} {_unexplained(entry)}" for name, metric, entry in classes if _misfit(entry)]
        _paragraph(f"The overall metrics match the report, but these do not: {first_few(misfits, _CLASSES)}.")
    if open_ones := [suspect for suspect in result.suspects if suspect["status"] != "ruled out"]:
        print_line()
        rows = [[suspect["id"], suspect["status"], suspect["message"]] for suspect in open_ones]
        print_table(["suspect", "status", "evidence"], rows, prose=True)
    if ruled_out := [suspect["id"] for suspect in result.suspects if suspect["status"] == "ruled out"]:
        _paragraph(f"These causes were tested and ruled out: {', '.join(ruled_out)}.")


def _show_findings(result: Diff, in_full: bool) -> None:
    assert result.fixed is not None
    averages = ", ".join(f"{name} {three_places(result.metrics[name]['standard'])}" for name in ("AP", "AP50"))
    print_line(f"{result.iou_type}: {averages}", bold=True)
    print_line(describe_point(result.fixed), bold=True)
    print_line()
    counts: Counter[str] = Counter()
    for finding in result.findings:
        counts[finding["code"]] += 1
        if in_full or counts[finding["code"]] <= _OF_A_KIND:
            _paragraph(f"[{finding['code']}] {finding['message']}")
    if not in_full and (more := [f"{n - _OF_A_KIND} {code}" for code, n in counts.items() if n > _OF_A_KIND]):
        print_line()
        _paragraph(f"--per-class also shows these smaller findings: {', '.join(more)}.")
    if not counts:
        print_line("mAP and the operating point agree.")


def _paragraph(text: str, *, bold: bool = False) -> None:
    width = min(max(shutil.get_terminal_size().columns, 40), 120)
    lines = textwrap.wrap(
        printable(text), width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    for line in lines:
        print_line(line, bold=bold)


def _causes(result: Diff, entries: Iterable[Entry]) -> dict[str, str]:
    """Return the message of each cause that changes one of the entries, in the order of the waterfall."""
    moving = {cause["id"] for entry in entries for cause in entry["causes"]}
    return {step.cause: step.message for step in result._explanation.waterfall.steps if step.cause in moving}


def _bounded_causes(entries: Iterable[Entry]) -> dict[str, str]:
    return {cause["id"]: cause["message"] for entry in entries for cause in entry["bounded_causes"]}


def _bound(entry: Entry, end: str) -> str:
    return next((f"{cause[end]:+.4f}" for cause in entry["bounded_causes"]), "")


def _known(entry: Entry, *ends: str) -> bool:
    return any(entry[end] is not None for end in ends)


def _misfit(entry: Entry) -> bool:
    return _known(entry, "reported") and (
        entry["unexplained"] is None or abs(entry["unexplained"]) > entry["tolerance"]
    )


def _value(value: float | None) -> str:
    return "-" if value is None else str(value) if type(value) is int else f"{value:.4f}"


def _delta(entry: Entry, cause_id: str) -> str:
    deltas = (cause["delta"] for cause in entry["causes"] if cause["id"] == cause_id)
    return next(("changes" if each is None else signed(each) for each in deltas), "")


def _unexplained(entry: Entry) -> str:
    gap = entry["unexplained"]
    if _misfit(entry):
        return "-*" if gap is None else signed(gap) + "*"
    return "" if gap is None else f"{gap:+.4f}" if abs(gap) >= 5e-5 else "0"
