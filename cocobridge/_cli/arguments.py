"""The arguments that commands share."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any, get_args

from cocobridge._benchmarks import NAMES
from cocobridge._formats.io.lists import parse_pairs
from cocobridge._formats.io.source import Source
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions, IouType

_FLAGS = [option for option in fields(InputOptions) if "help" in option.metadata]


def add_files(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="ground truth: a file or a folder, in any supported format")
    more: dict[str, Any] = {"nargs": "+"} if several else {}
    parser.add_argument(
        "predictions", metavar="PRED", help="predictions: a file or a folder, in any supported format", **more
    )


def add_scoring(
    parser: argparse.ArgumentParser,
    *,
    score_threshold: bool = True,
    rules: bool = True,
    several: bool = False,
) -> None:
    group = parser.add_argument_group("scoring")
    group.add_argument("--iou-type", choices=get_args(IouType), default="bbox", help="what is compared (default: bbox)")
    if rules:
        add_rules(group)
    if score_threshold:
        group.add_argument(
            "--score-threshold",
            default="0.5",
            metavar="S",
            help="lowest score that counts for precision, recall and F1: a number (default: 0.5), one per class as in "
            "'cat=0.3,*=0.5', or a file with the JSON that tune printed"
            + ("; 'recorded' takes each run's from its sidecar" if several else ""),
        )
    group.add_argument(
        "--iou-threshold",
        type=float,
        default=0.5,
        metavar="T",
        help="lowest overlap that matches, for precision, recall and F1 (default: 0.5)",
    )
    summary = "cap per image and class, for AP and AR (COCO's is 100)"
    group.add_argument("--max-dets", type=int, metavar="N", help=summary)


def add_rules(parser: argparse._ActionsContainer) -> None:
    summary = f"whose way of scoring to follow: {', '.join(NAMES)} (default: coco)"
    parser.add_argument("--rules", default="coco", metavar="NAME[@VERSION]", help=summary)


def add_max_drop(parser: argparse.ArgumentParser, failure: str) -> None:
    parser.add_argument("--max-drop", type=float, metavar="X", help=f"exit with 5 if {failure}, such as 0.01")
    summary = "what --max-drop judges, of AP, AP50, AP75, precision, recall and f1 (default: the mAP, and f1)"
    parser.add_argument("--gate", metavar="METRIC,...", help=summary)


def add_slices(parser: argparse.ArgumentParser) -> None:
    summary = "also score each value of a field, such as size, weather or 'file_name:^cam[0-9]+'; may be repeated"
    parser.add_argument("--by", action="append", metavar="NAME", help=summary)


def add_resampling(parser: argparse.ArgumentParser, default: int = 1000) -> None:
    summary = f"resamples of the images, for intervals (default: {default}; 0 for none)"
    parser.add_argument("--resamples", type=int, default=default, metavar="N", help=summary)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seed of the resamples (default: 0)")


def add_input_options(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    group = parser.add_argument_group("input")
    for option in (option for option in _FLAGS if only is None or option.name in only):
        about = option.metadata
        takes: dict[str, Any] = {"action": "store_true"}
        if about["metavar"] or about["choices"]:
            takes = {
                "metavar": about["metavar"],
                "choices": about["choices"] or None,
                "action": about.get("action", "store"),
            }
        elif option.default is None:
            takes = {"action": argparse.BooleanOptionalAction}
        group.add_argument("--" + option.name.replace("_", "-"), default=option.default, help=about["help"], **takes)


def input_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the input flags as keyword arguments."""
    return {option.name: getattr(args, option.name) for option in _FLAGS if option.name in args}


def scoring_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the flags of `add_scoring` as keyword arguments."""
    given = read_score_threshold(args.score_threshold, args) if "score_threshold" in args else {}
    return given | {
        name: getattr(args, name) for name in ("iou_type", "iou_threshold", "max_dets", "rules") if name in args
    }


def read_score_threshold(text: str, args: argparse.Namespace) -> dict[str, Any]:
    """Return it as a keyword argument. A command whose IoU threshold has no default also gets that of tune's file."""
    more = {}
    if text == "recorded" and isinstance(getattr(args, "predictions", None), list):
        return {"score_threshold": text}
    if text.lower().endswith(".json"):
        given = Source(text).json
        if isinstance(given, dict) and "score_threshold" in given:
            if (tuned := given.get("iou_threshold")) is not None and "iou_threshold" not in args:
                more["iou_threshold"] = tuned
            elif tuned is not None and tuned != (used := args.iou_threshold):
                raise OptionError(
                    f"{text} was tuned at an IoU of {tuned}, not {used}. Pass --iou-threshold {tuned}, or give the "
                    "score threshold as a number."
                )
            given = given["score_threshold"]
    else:
        given = parse_pairs(text, "--score-threshold") if "=" in text else text
    try:
        threshold = {name: float(value) for name, value in given.items()} if isinstance(given, dict) else float(given)
    except (TypeError, ValueError):
        raise OptionError(
            f"--score-threshold is {text!r}; give a number, name=number pairs, or tune's JSON file."
        ) from None
    return {"score_threshold": threshold, **more}
