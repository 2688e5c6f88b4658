"""`cocobridge errors`."""

import argparse

from cocobridge._api.errors import errors
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._detection.errors.result import Errors
from cocobridge._model.errors import OptionError
from cocobridge._report.errors import show_errors
from cocobridge._report.slices import show_weakest

_TABLES = ("types", "per_class", "confusion", "per_image", "weakest_slices", "detections", "objects")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="rows to print of classes, confusions and images (default: 10)"
    )
    add_csv_dir(parser, _TABLES)
    arguments.add_scoring(parser)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.top < 1:
        raise OptionError(f"--top is {args.top}; give 1 or more.")
    options = arguments.scoring_options(args) | arguments.input_options(args)
    result = errors(args.ground_truth, args.predictions, **options)
    if args.csv_dir:
        tables = {name: getattr(result, name) for name in _TABLES}
        tables["confusion"] = tables["confusion"].reset_index(allow_duplicates=True)
        write_tables(args.csv_dir, tables)
    return finish(args, result.to_dict(), lambda: _show(result, args.top))


def _show(result: Errors, top: int) -> None:
    show_errors(result, top)
    show_weakest(result.weakest_slices.to_dict("records"), top)
