"""`cocobridge runs`."""

import argparse
from typing import Any

from cocobridge._api.runs import runs
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._formats.io.output import write_csv
from cocobridge._report.runs import show_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An option that is not given is as each run's sidecar records it."
    parser.add_argument("folder", metavar="FOLDER", help="holds result files with their .meta.json, at any depth")
    parser.add_argument("--ground-truth", metavar="GT", help="for every run (default: what its sidecar points to)")
    parser.add_argument("--train-annotations", metavar="GT", help="report test images that are also in these")
    parser.add_argument("--csv", metavar="FILE", help="also write the table, with every metric and setting")
    add_typesetting(parser)


def run(args: argparse.Namespace) -> int:
    found = runs(**arguments.keywords(args))
    if args.csv:
        write_csv(args.csv, found.table)
    show: Any = show_runs
    if arguments.value_of(args.task) != "detect":
        from cocobridge._report.tasks.terminal import show_task_runs

        show = show_task_runs
    return finish(args, found.to_dict(), typeset(args, found) or (lambda: show(found)))
