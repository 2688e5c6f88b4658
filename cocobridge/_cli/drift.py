"""`cocobridge drift`."""

import argparse
from dataclasses import replace
from typing import Any

from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note_failed_gates
from cocobridge._cli.overrides import read_overrides
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._commands.drift import Drift, drift
from cocobridge._core.drift import SIDES
from cocobridge._core.errors import counted
from cocobridge._core.output import threshold_text
from cocobridge._core.tables import records
from cocobridge._io.files.output import together, write_csv
from cocobridge._report.terminal import print_gates, print_line, print_table
from cocobridge._tasks import task_class

_HEADINGS = ("pairs", "only old", "only new", "class changed", "min IoU", "mean IoU", "max score change")
_CLASSES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "old",
        metavar="OLD",
        help="the old predictions, or labels without scores, as a file or a folder in any supported format",
    )
    add("new", metavar="NEW", help="the new predictions or labels, on the same images")
    add(
        "--ground-truth",
        metavar="GT",
        help="a ground truth that provides the image names, image sizes and classes, if a format needs them",
    )
    summary = (
        "exit with code 5 unless this requirement is met, such as 'only_old<=0' or 'car:min_iou>=0.9'; may be repeated"
    )
    add("--require", action="append", metavar="[CLASS:]METRIC>=X", help=summary)
    summary = "give an input option to one side only, as in 'new:box-format=xyxy'; may be repeated"
    add("--set", action="append", metavar="old|new:OPTION=VALUE", help=summary)
    add("--top", type=int, default=10, metavar="N", help="the number of changes to print (default: 10)")
    add("--csv", metavar="FILE", help="also save all changes as a CSV file")
    add("--report", metavar="FILE", help="also write an HTML page that shows both sides of the worst changes")
    add_typesetting(parser)


def run(args: argparse.Namespace) -> int:
    arguments.check_top(args.top)
    own: dict[str, Any] = {side: {} for side in SIDES}
    read_overrides(args, own, task_class(arguments.value_of(args.task)).options_for("drift"))
    found = drift(**arguments.keywords(args, without=("set", "report")), run_options=own)
    with together():
        if args.csv:
            write_csv(args.csv, found.changes)
        if args.report:
            from cocobridge._api.report import report  # Slow to import.

            written = report(found, output=args.report, image_dir=args.image_dir)
            found = replace(found, _findings=(*found._findings, *written._findings))
    show = typeset(args, found) or (lambda: show_drift(found, args.top))
    code = finish(args, found.to_dict(), show, passed=found.passed)
    note_failed_gates(args, found.gates)
    return code


def show_drift(found: Drift, top: int) -> None:
    values = found._values
    title = f"{', '.join(values['outputs'])} in {counted(values['images'], 'image')}"
    if "iou_threshold" in values:
        score = threshold_text(values["score_threshold"])
        title += f", paired at IoU >= {values['iou_threshold']:g}, with a score >= {score}"
    print_table(_HEADINGS, [list(found.metrics.values())], title=title, decimals=4)
    if any((below := values.get("below_threshold", {})).values()):
        print_line(
            "Below the score threshold, another {only_old:,} vanished and {only_new:,} appeared.".format(**below)
        )
        print_line()
    if found.findings:
        print_table(["Systematic changes"], [[each["message"]] for each in found.findings], prose=True)
    if not values["changed"]:
        print_line(f"Nothing has changed{' at or above the score threshold' if 'score_threshold' in values else ''}.")
    else:
        _show_classes(found)
        rows = [
            [row["change"], row["file_name"] or row["image_id"], _class_of(row), _place_of(row)]
            + [row[key] for key in ("old_score", "new_score", "iou")]
            for row in records(found._rows(found._changed[:top]))
        ]
        title = counted(values["changed"], "change") + (
            f", of which these are the worst {top} (--csv saves all)" if values["changed"] > top else ""
        )
        print_table(["change", "image", "class", "x,y", "old score", "new score", "IoU"], rows, title=title, decimals=4)
    print_gates(found.gates)


def _show_classes(found: Drift) -> None:
    def severity(row: dict[str, Any]) -> tuple[int, float]:
        return row["only_old"] + row["only_new"] + row["class_changed"], -(row["min_iou"] or 0)

    rows, title = found._classes, "Per class"
    if len(rows) > _CLASSES:
        rows, title = (
            sorted(rows, key=severity, reverse=True)[:_CLASSES],
            f"The {_CLASSES} most changed of {len(rows)} classes",
        )
    cells = [[row["name"], *(row[key] for key in found.metrics)] for row in rows]
    print_table(["class", *_HEADINGS[:3], "changed", *_HEADINGS[4:6], "score change"], cells, title=title, decimals=4)


def _class_of(row: dict[str, Any]) -> str:
    return " to ".join(dict.fromkeys(row[f"{side}_class"] for side in SIDES if row[f"{side}_class"] is not None))


def _place_of(row: dict[str, Any]) -> str | None:
    side = "old" if row["old_class"] is not None else "new"
    return f"{row[f'{side}_x']:.4g},{row[f'{side}_y']:.4g}" if f"{side}_x" in row else None
