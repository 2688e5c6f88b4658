"""`cocobridge evaluate`."""

import argparse
from typing import Any

from cocobridge._api.evaluate import evaluate
from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._detection.result import Result
from cocobridge._formats.io.output import write_csv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument("--csv", metavar="FILE", help="also write the per-class table")
    add_typesetting(parser)
    arguments.add_slices(parser)
    arguments.add_resampling(parser, default=200)
    summary = "exit with 5 unless this holds, as in 'AP>=0.4' or 'car:recall>=0.8'; may be repeated"
    parser.add_argument("--require", action="append", metavar="[WHAT:]METRIC>=X", help=summary)
    parser.add_argument("--baseline", metavar="FILE", help="the JSON of an earlier evaluate, for --max-drop")
    arguments.add_max_drop(parser, "a figure is more than X below the baseline's, overall or in a class")


def run(args: argparse.Namespace) -> int:
    result = evaluate(**arguments.keywords(args))
    if args.csv:
        has_classes = arguments.value_of(args.task) == "detect" or not result.per_class.empty
        write_csv(args.csv, result.per_class if has_classes else result.per_image)
    saved = result.to_dict()
    code = finish(args, saved, typeset(args, result) or (lambda: _show(result, saved)), passed=result.passed)
    for verdict in result.gates:
        if not verdict["passed"]:
            note(args, f"failed: {verdict['message']}")
    return code


def _show(result: Any, saved: dict[str, Any]) -> None:
    from cocobridge._report.evaluation import show_result
    from cocobridge._report.terminal import print_line

    if isinstance(result, Result):
        show_result(result)
    else:
        from cocobridge._report.tasks.terminal import show_task_result

        show_task_result(result, saved)
    if result.gates:
        print_line(f"Gates: {sum(each['passed'] for each in result.gates)} of {len(result.gates)} passed.", bold=True)
