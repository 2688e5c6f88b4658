"""`cocobridge evaluate`."""

import argparse

from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._commands.evaluate import evaluate
from cocobridge._core.result import Result
from cocobridge._io.files.output import write_csv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--csv", metavar="FILE", help="also write the table per class or, where there are no classes, per image"
    )
    add_typesetting(parser)
    arguments.add_slices(parser)
    arguments.add_resampling(parser, default=200)
    summary = "exit with 5 unless this holds, as in 'AP>=0.4' or 'car:recall>=0.8'; may be repeated"
    parser.add_argument("--require", action="append", metavar="[WHAT:]METRIC>=X", help=summary)
    parser.add_argument("--baseline", metavar="FILE", help="the JSON of an earlier evaluate, for --max-drop")
    arguments.add_max_drop(parser, "a metric is more than X worse than the baseline's, overall or in a class")


def run(args: argparse.Namespace) -> int:
    result = evaluate(**arguments.keywords(args))
    if args.csv:
        write_csv(args.csv, next(iter(result.tables.values())))
    code = finish(args, result.to_dict(), typeset(args, result) or (lambda: _show(result)), passed=result.passed)
    for verdict in result.gates:
        if not verdict["passed"]:
            note(args, f"failed: {verdict['message']}")
    return code


def _show(result: Result) -> None:
    from cocobridge._report.evaluation import show_result
    from cocobridge._report.terminal import print_line

    show_result(result)
    if result.gates:
        print_line(f"Gates: {sum(each['passed'] for each in result.gates)} of {len(result.gates)} passed.", bold=True)
