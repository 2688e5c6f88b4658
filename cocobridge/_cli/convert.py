"""`cocobridge convert`."""

import argparse
from typing import get_args

from cocobridge._api.convert import convert
from cocobridge._cli import arguments, recording
from cocobridge._cli.output import finish
from cocobridge._detection.conversion import Target
from cocobridge._report.conversion import show_conversion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, nargs="?", summary="predictions; without them, the ground truth is converted")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a .json file, or a new folder for YOLO, VOC and DOTA"
    )
    parser.add_argument(
        "--to",
        choices=get_args(Target),
        default="coco",
        help="format for the ground truth; dota also for predictions (default: coco)",
    )
    recording.add_operating_point(
        parser,
        "scoring (recorded in the sidecar; no detection is dropped)",
        iou_type="keep only what this type needs (default: masks and keypoints too; for YOLO, boxes)",
    )
    recording.add_description(parser)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    done = convert(meta=recording.meta_of(args), **arguments.keywords(args, without=("meta",)))
    return finish(args, done.to_dict(), lambda: show_conversion(done))
