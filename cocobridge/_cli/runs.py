"""`cocobridge runs`."""

import argparse

from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._commands.runs import runs
from cocobridge._io.files.output import write_csv
from cocobridge._report.runs import show_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any option that you do not give is taken from the sidecar of each run."
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        help="a folder of results files with their .meta.json sidecars; its subfolders are searched too",
    )
    parser.add_argument(
        "--ground-truth",
        metavar="GT",
        help="the ground truth for every run (default: the one that each run's sidecar points to)",
    )
    parser.add_argument(
        "--train-annotations", metavar="GT", help="warn about test images that are also in these training annotations"
    )
    summary = (
        "give the mean and standard deviation of the runs that have the same value of this setting; may be repeated"
    )
    parser.add_argument("--group-by", action="append", metavar="SETTING", help=summary)
    parser.add_argument(
        "--csv", metavar="FILE", help="also save the table as a CSV file, with every metric and setting"
    )
    arguments.add_resampling(parser)
    add_typesetting(parser)


def run(args: argparse.Namespace) -> int:
    found = runs(**arguments.keywords(args))
    if args.csv:
        write_csv(args.csv, found.table)
    return finish(args, found.to_dict(), typeset(args, found) or (lambda: show_runs(found)))
