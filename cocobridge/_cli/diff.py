"""`cocobridge diff`."""

import argparse
from pathlib import Path

from cocobridge._api.diff import diff
from cocobridge._benchmarks import NAMES
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._formats.io.output import together, write_csv
from cocobridge._model.errors import OptionError
from cocobridge._report.diff import show_diff


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--against",
        metavar="NAME[@VERSION]",
        help=f"the framework whose AP to explain: {', '.join(NAMES)} (default: set mAP against F1 instead)",
    )
    parser.add_argument("--reported", metavar="FILE", help="what the framework reported: metrics file, log or table")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="exit with 5 if more of a reported figure is unexplained, from 0 to 1 (default: what rounding allows)",
    )
    parser.add_argument("--per-class", action="store_true", help="show every class that moves, or every finding")
    parser.add_argument("--csv", metavar="FILE", help="also write each class's waterfall")
    parser.add_argument("--flips", metavar="FILE", help="also write the detections whose verdict changes, as CSV")


def run(args: argparse.Namespace) -> int:
    if arguments.value_of(args.task) != "detect":
        return _run_other_task(args)
    outputs = {path: table for path, table in ((args.csv, "per_class"), (args.flips, "flips")) if path}
    if outputs and not (args.against or args.reported):
        raise OptionError("--csv and --flips are about a framework: add --against NAME or --reported FILE.")
    if args.csv and args.flips and Path(args.csv).resolve() == Path(args.flips).resolve():
        raise OptionError(f"--csv and --flips are both {args.csv}. Give two names.")
    result = diff(**arguments.keywords(args, without=("flips", "per_class")))
    with together():
        for path, table in outputs.items():
            write_csv(path, getattr(result, table))
    return finish(args, result.to_dict(), lambda: show_diff(result, in_full=args.per_class), passed=result.passed)


def _run_other_task(args: argparse.Namespace) -> int:
    from cocobridge._report.tasks.terminal import show_task_diff

    # --flips and --per-class are passed on if given, and so refused.
    result = diff(**arguments.keywords(args, without=() if args.per_class else ("per_class",)))
    if args.csv:
        write_csv(args.csv, result.waterfall)
    return finish(args, result.to_dict(), lambda: show_task_diff(result))
