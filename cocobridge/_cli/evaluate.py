"""`cocobridge evaluate`."""

import argparse

from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note_failed_gates
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._commands.evaluate import evaluate
from cocobridge._core.result import Result
from cocobridge._io.files.output import write_csv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--csv",
        metavar="FILE",
        help="also save the table of classes as a CSV file (or the table of images, if the task has no classes)",
    )
    add_typesetting(parser)
    arguments.add_slices(parser)
    arguments.add_resampling(parser, default=200)
    summary = "exit with code 5 unless this requirement is met, such as 'AP>=0.4' or 'car:recall>=0.8'; may be repeated"
    parser.add_argument("--require", action="append", metavar="[WHAT:]METRIC>=X", help=summary)
    parser.add_argument(
        "--baseline", metavar="FILE", help="the saved JSON of an earlier evaluate, with which --max-drop compares"
    )
    arguments.add_max_drop(parser, "a metric is more than X worse than in the baseline, either overall or in any class")


def run(args: argparse.Namespace) -> int:
    result = evaluate(**arguments.keywords(args))
    if args.csv:
        write_csv(args.csv, next(iter(result.tables.values())))
    code = finish(args, result.to_dict(), typeset(args, result) or (lambda: _show(result)), passed=result.passed)
    note_failed_gates(args, result.gates)
    return code


def _show(result: Result) -> None:
    from cocobridge._report.evaluation import show_result
    from cocobridge._report.terminal import print_gates

    show_result(result)
    print_gates(result.gates)
