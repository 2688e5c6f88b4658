"""The arguments of the commands that write or read a run's sidecar."""

import argparse
from pathlib import Path

from cocobridge._cli.arguments import value_of
from cocobridge._core.errors import OptionError
from cocobridge._io.files.source import Source
from cocobridge._runs.budgets.values import last_name, text
from cocobridge._runs.settings import NAMES


def add_description(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sidecar")
    group.add_argument(
        "--training",
        metavar="PATH",
        help="the folder or log of the training run, from which the epochs, batch size and other settings are read",
    )
    group.add_argument(
        "--train-annotations",
        metavar="GT",
        help="the training annotations, which are used to compute Detectron2's epochs and to check for data leakage",
    )
    group.add_argument(
        "--meta",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=(
            f"record a setting; may be repeated. NAME is one of {', '.join(NAMES)}, or your own name that starts with "
            "'x_'"
        ),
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
    given = value_of(getattr(args, "score_threshold", None)) or ""
    if not given.lower().endswith(".json"):
        return {}
    origin = Path(given).name
    if tuned_on := last_name(text(Source(given).json, "validation.ground_truth")):
        origin = f"tune on {tuned_on}"
    return {"score_threshold_origin": origin}
