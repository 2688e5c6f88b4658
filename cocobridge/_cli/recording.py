"""The arguments of the commands that write or read a run's sidecar."""

import argparse
from pathlib import Path
from typing import get_args

from cocobridge._cli.arguments import value_of
from cocobridge._formats.io.source import Source
from cocobridge._model.errors import OptionError
from cocobridge._model.options import IouType
from cocobridge._runs.budgets.values import last_name, text
from cocobridge._runs.settings import NAMES


def add_operating_point(parser: argparse.ArgumentParser, title: str, *, iou_type: str) -> None:
    """Add the flags of `arguments.add_scoring`, without their defaults: one that is not given stays unknown."""
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    group.add_argument("--iou-type", choices=get_args(IouType), help=iou_type)
    group.add_argument(
        "--score-threshold",
        metavar="S",
        help="for precision, recall and F1: a number, one per class as in 'cat=0.3,*=0.5', or tune's JSON file",
    )
    group.add_argument("--iou-threshold", type=float, metavar="T", help="for precision, recall and F1")


def add_description(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sidecar")
    group.add_argument(
        "--training", metavar="PATH", help="the training run's folder or log, from which its budget is read"
    )
    group.add_argument(
        "--train-annotations", metavar="GT", help="what it was trained on, for Detectron2's epochs and to find leaks"
    )
    group.add_argument(
        "--meta",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"a setting to record; repeat for more. Names: {', '.join(NAMES)}, and your own from 'x_' on",
    )


def meta_of(args: argparse.Namespace) -> dict[str, str]:
    """Return the settings that `--meta` and `--score-threshold` give to the sidecar."""
    meta = _threshold_origin(args)
    for pair in args.meta:
        name, sign, value = pair.partition("=")
        if not sign:
            raise OptionError(f"--meta is {pair!r}; give NAME=VALUE, such as architecture=yolo11n.")
        meta[name.strip().replace("-", "_")] = value.strip()
    return meta


def _threshold_origin(args: argparse.Namespace) -> dict[str, str]:
    """Say which file the score threshold is from, if it is from one. Folders are left out."""
    given = value_of(getattr(args, "score_threshold", ""))
    if not given.lower().endswith(".json"):
        return {}
    origin = Path(given).name
    if tuned_on := last_name(text(Source(given).json, "validation.ground_truth")):
        origin = f"tune on {tuned_on}"
    return {"score_threshold_origin": origin}
