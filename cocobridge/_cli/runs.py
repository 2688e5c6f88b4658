"""`cocobridge runs`."""

import argparse

from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._commands.runs import runs
from cocobridge._io.files.output import write_csv
from cocobridge._report.runs import show_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An option that is not given is as each run's sidecar records it."
    parser.add_argument("folder", metavar="FOLDER", help="holds result files with their .meta.json, at any depth")
    parser.add_argument("--ground-truth", metavar="GT", help="for every run (default: what its sidecar points to)")
    parser.add_argument("--train-annotations", metavar="GT", help="report test images that are also in these")
    summary = "give the mean and standard deviation of the runs that share a setting; may be repeated"
    parser.add_argument("--group-by", action="append", metavar="SETTING", help=summary)
    parser.add_argument("--csv", metavar="FILE", help="also write the table, with every metric and setting")
    arguments.add_resampling(parser)
    add_typesetting(parser)


def run(args: argparse.Namespace) -> int:
    found = runs(**arguments.keywords(args))
    if args.csv:
        write_csv(args.csv, found.table)
    return finish(args, found.to_dict(), typeset(args, found) or (lambda: show_runs(found)))
