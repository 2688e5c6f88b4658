"""`cocobridge convert`."""

import argparse
from typing import get_args

from cocobridge._api.convert import convert
from cocobridge._cli import arguments, recording
from cocobridge._cli.output import finish
from cocobridge._core.errors import counted
from cocobridge._report.runs import setting_text
from cocobridge._report.terminal import print_line, print_table
from cocobridge._tasks.detection.conversion import Conversion, Target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The thresholds are only recorded in the sidecar, and remove no detections. With --iou-type, only the shapes "
        "that this type needs are written. Without it, masks and keypoints are kept too, except that YOLO output has "
        "only boxes."
    )
    arguments.add_files(
        parser, nargs="?", summary="the predictions to convert; if you leave them out, the ground truth is converted"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the output: a .json file, or a new folder for YOLO, VOC and DOTA",
    )
    parser.add_argument(
        "--to",
        choices=get_args(Target),
        default="coco",
        help="the format to write; predictions can be written only as coco or dota (default: coco)",
    )
    recording.add_description(parser)


def run(args: argparse.Namespace) -> int:
    done = convert(meta=recording.meta_of(args), **arguments.keywords(args, without=("meta",)))
    return finish(args, done.to_dict(), lambda: show_conversion(done))


def show_conversion(done: Conversion) -> None:
    if done.settings is None:
        what = "detection" if done.format.endswith("-results") else "object"
        print_line(
            f"Wrote {counted(done.records, what)} in {counted(done.images, 'image')} to {done.output} as {done.format}."
        )
        return
    print_line(f"Wrote {counted(done.records, 'detection')} to {done.output}.")
    rows = [[name, setting_text(value)] for name, value in done.settings.items() if value is not None]
    if rows:
        print_table(["setting", "value"], rows, title=f"Recorded in {done.sidecar}")
    else:
        print_line(f"{done.sidecar} has no settings yet. You can record some with --training and --meta.")
