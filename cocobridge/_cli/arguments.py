"""The arguments that commands share, and how they become the keyword arguments of a public function."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any, NamedTuple, get_args

from cocobridge._benchmarks import NAMES
from cocobridge._formats.io.lists import parse_pairs
from cocobridge._formats.io.source import Source
from cocobridge._model.advice import as_arguments, flag_of
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions, IouType

_OF_THE_PROGRAM = ("command", "run", "help_json", "json", "quiet", "strict", "workers", "scheduler")
_OF_THE_OUTPUT = ("markdown", "latex", "csv", "csv_dir", "top")


class Default(NamedTuple):
    """The value of a flag that was not given. The schema shows it, and the public function has it as its own."""

    value: Any


def value_of(flag: Any) -> Any:
    return flag.value if isinstance(flag, Default) else flag


def keywords(args: argparse.Namespace, *, without: Collection[str] = ()) -> dict[str, Any]:
    """Return the arguments that were given, for the command's public function. It refuses what the task has not."""
    given = {
        name: value
        for name, value in vars(args).items()
        if name not in (*_OF_THE_PROGRAM, *_OF_THE_OUTPUT, *without) and not isinstance(value, Default | None)
    }
    if args.task == "detect":
        del given["task"]
    if not args.allow:
        del given["allow"]
    if "score_threshold" in given:
        given |= read_score_threshold(args.score_threshold, args)
    return given


def add_files(parser: argparse.ArgumentParser, nargs: str | None = None, summary: str = "") -> None:
    """`nargs` and `summary` are those of the predictions."""
    parser.add_argument("ground_truth", metavar="GT", help="ground truth: a file or a folder, in any supported format")
    summary = summary or "predictions: a file or a folder, in any supported format"
    parser.add_argument("predictions", metavar="PRED", nargs=nargs, help=summary)


def add_scoring(
    parser: argparse.ArgumentParser,
    *,
    score_threshold: bool = True,
    rules: bool = True,
    several: bool = False,
) -> None:
    group = parser.add_argument_group("scoring")
    add_iou_type(group)
    if rules:
        add_rules(group)
    if score_threshold:
        group.add_argument(
            "--score-threshold",
            default=Default("0.5"),
            metavar="S",
            help="lowest score that counts for precision, recall and F1: a number (default: 0.5), one per class as in "
            "'cat=0.3,*=0.5', or a file with the JSON that tune printed"
            + ("; 'recorded' takes each run's from its sidecar" if several else ""),
        )
    group.add_argument(
        "--iou-threshold",
        type=float,
        default=Default(0.5),
        metavar="T",
        help="lowest overlap that matches, for precision, recall and F1 (default: 0.5)",
    )
    summary = "cap per image and class, for AP and AR (default: 100, or none if an image has more such objects)"
    group.add_argument("--max-dets", type=int, metavar="N", help=summary)


def add_iou_type(parser: argparse._ActionsContainer) -> None:
    summary = "what is compared (default: bbox, or obb if both sides have rotated boxes)"
    parser.add_argument("--iou-type", choices=get_args(IouType), help=summary)


def add_rules(parser: argparse._ActionsContainer) -> None:
    summary = f"whose way of scoring to follow: {', '.join(NAMES)} (default: coco, unless the labels are federated)"
    parser.add_argument("--rules", metavar="NAME[@VERSION]", help=summary)


def add_max_drop(parser: argparse.ArgumentParser, failure: str) -> None:
    parser.add_argument("--max-drop", type=float, metavar="X", help=f"exit with 5 if {failure}, such as 0.01")
    summary = "what --max-drop judges, of AP, AP50, AP75, precision, recall and f1 (default: the mAP, and f1)"
    parser.add_argument("--gate", metavar="METRIC,...", help=summary)


def add_slices(parser: argparse.ArgumentParser) -> None:
    summary = "also score each value of a field, such as size, weather or 'file_name:^cam[0-9]+'; may be repeated"
    parser.add_argument("--by", action="append", metavar="NAME", help=summary)


def add_resampling(parser: argparse.ArgumentParser, default: int = 1000) -> None:
    summary = f"resamples of the images, for intervals (default: {default}; 0 for none)"
    parser.add_argument("--resamples", type=int, default=Default(default), metavar="N", help=summary)
    parser.add_argument("--seed", type=int, default=Default(0), metavar="N", help="seed of the resamples (default: 0)")


def add_input_options(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    group = parser.add_argument_group("input")
    for option in fields(InputOptions):
        about = option.metadata
        if "help" not in about or (only is not None and option.name not in only):
            continue
        takes: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if about["metavar"] or about["choices"]:
            takes = {"metavar": about["metavar"], "choices": about["choices"] or None, "action": about.get("action")}
        group.add_argument(flag_of(option.name), help=about["help"], **takes)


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
            elif tuned is not None and tuned != (used := value_of(args.iou_threshold)):
                advice = f"Pass {as_arguments({'iou_threshold': tuned})}, or give the score threshold as a number."
                raise OptionError(f"{text} was tuned at an IoU of {tuned}, not {used}. {advice}")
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
