"""`cocobridge diff`."""

import argparse
from pathlib import Path

from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._commands.diff import diff
from cocobridge._core.errors import OptionError
from cocobridge._io.files.output import together, write_csv
from cocobridge._report.diff import show_diff

OF_DETECTION = ("per_class", "flips")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--against",
        metavar="NAME[@VERSION]",
        help="the rules to step to, as in evaluate's --rules (default: in detection, set mAP against F1 instead)",
    )
    parser.add_argument("--reported", metavar="FILE", help="what the framework reported: metrics file, log or table")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="exit with 5 if more of a reported metric is unexplained, from 0 to 1 (default: what rounding allows)",
    )
    parser.add_argument("--per-class", action="store_true", help="show every class that moves, or every finding")
    parser.add_argument("--csv", metavar="FILE", help="also write the waterfall; for detection, each class's")
    parser.add_argument("--flips", metavar="FILE", help="also write the detections whose verdict changes, as CSV")


def run(args: argparse.Namespace) -> int:
    if (args.csv or args.flips) and not (args.against or args.reported):
        raise OptionError("--csv and --flips are about a framework: add --against NAME or --reported FILE.")
    if args.csv and args.flips and Path(args.csv).resolve() == Path(args.flips).resolve():
        raise OptionError(f"--csv and --flips are both {args.csv}. Give two names.")
    result = diff(**arguments.keywords(args, without=("flips", "per_class")))
    with together():
        if args.csv:
            write_csv(args.csv, result.per_class if result.iou_type else result.waterfall)
        if args.flips:
            write_csv(args.flips, result.flips)
    return finish(args, result.to_dict(), lambda: show_diff(result, in_full=args.per_class), passed=result.passed)
