"""`cocobridge errors`."""

import argparse

from cocobridge._api.errors import errors
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._core.errors import OptionError
from cocobridge._report.errors import show_errors

_TABLES = ("types", "per_class", "confusion", "per_image", "weakest_slices", "detections", "objects")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="rows to print of classes, confusions and images (default: 10)"
    )
    add_csv_dir(parser, _TABLES)


def run(args: argparse.Namespace) -> int:
    if args.top < 1:
        raise OptionError(f"--top is {args.top}; give 1 or more.")
    result = errors(**arguments.keywords(args))
    write_tables(args.csv_dir, result, _TABLES)
    return finish(args, result.to_dict(), lambda: show_errors(result, args.top))
