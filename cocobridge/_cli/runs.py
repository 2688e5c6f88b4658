"""`cocobridge runs`."""

import argparse
from typing import Any

from cocobridge._api.runs import runs
from cocobridge._cli import arguments, recording
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_typesetting, typeset
from cocobridge._formats.io.output import write_csv
from cocobridge._model.keywords import TruthKeywords
from cocobridge._report.runs import show_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="holds result files with their .meta.json, at any depth")
    parser.add_argument("--ground-truth", metavar="GT", help="for every run (default: what its sidecar points to)")
    parser.add_argument("--train-annotations", metavar="GT", help="report test images that are also in these")
    arguments.add_rules(parser)
    parser.add_argument("--max-dets", type=int, metavar="N", help="cap per image and class, for AP (COCO's is 100)")
    parser.add_argument("--csv", metavar="FILE", help="also write the table, with every metric and setting")
    recording.add_operating_point(
        parser, "scoring (default: as each sidecar records, else bbox, 0.5 and 0.5)", iou_type="what is compared"
    )
    arguments.add_input_options(parser, only=TruthKeywords.__annotations__)
    add_typesetting(parser)


def run(args: argparse.Namespace) -> int:
    found = runs(**arguments.keywords(args))
    if args.csv:
        write_csv(args.csv, found.table)
    show: Any = show_runs
    if args.task != "detect":
        from cocobridge._report.tasks.terminal import show_task_runs

        show = show_task_runs
    return finish(args, found.to_dict(), typeset(args, found) or (lambda: show(found)))
