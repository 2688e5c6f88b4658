"""`cocobridge diff`."""

import argparse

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
        help=(
            "the framework or benchmark to compare with, named as in evaluate's --rules (default for detection: "
            "explain where mAP and F1 disagree instead)"
        ),
    )
    parser.add_argument(
        "--reported",
        metavar="FILE",
        help="the metrics that the framework reported, as its metrics file, log or printed table",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help=(
            "exit with code 5 if the unexplained part of a reported metric is larger than X, a fraction from 0 to 1 "
            "(default: only rounding errors are tolerated)"
        ),
    )
    parser.add_argument(
        "--per-class", action="store_true", help="show every class whose metric changes, or every finding"
    )
    parser.add_argument(
        "--csv", metavar="FILE", help="also save the causes and their sizes as a CSV file (for detection, per class)"
    )
    parser.add_argument("--flips", metavar="FILE", help="also save the detections whose outcome changes as a CSV file")


def run(args: argparse.Namespace) -> int:
    if (args.csv or args.flips) and not (args.against or args.reported):
        raise OptionError("--csv and --flips need a framework to compare with. Add --against NAME or --reported FILE.")
    result = diff(**arguments.keywords(args, without=("flips", "per_class")))
    with together():
        if args.csv:
            write_csv(args.csv, result.per_class if result.iou_type else result.waterfall)
        if args.flips:
            write_csv(args.flips, result.flips)
    return finish(args, result.to_dict(), lambda: show_diff(result, in_full=args.per_class), passed=result.passed)
