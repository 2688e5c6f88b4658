"""`cocobridge calibrate`."""

import argparse

from cocobridge._api.calibrate import calibrate
from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.overrides import add_test_set, keywords_with_test_set
from cocobridge._report.calibration import show_calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    add = parser.add_argument
    add("--min-score", type=float, default=0.0, metavar="S", help="leave out lower scores (default: 0)")
    add_test_set(parser, "measure a test set with and without the map")
    add("--map", metavar="FILE", help="use this saved map in place of fitting one")
    add("--save-map", metavar="FILE", help="save the map as JSON")
    add("-o", "--output", metavar="FILE", help="write the results, or those of --apply, with calibrated scores")
    add("--plot", metavar="FILE", help="save the reliability plot as PNG")


def run(args: argparse.Namespace) -> int:
    result = calibrate(**keywords_with_test_set(args))
    for path in filter(None, (args.save_map, args.output, args.plot)):
        note(args, f"Wrote {path}.")
    return finish(args, result.to_dict(), lambda: show_calibration(result))
