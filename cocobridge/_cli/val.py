"""`cocobridge val`."""

import argparse
import ctypes
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any, get_args

from cocobridge._api.val import val
from cocobridge._cli import arguments, recording
from cocobridge._cli.arguments import Default
from cocobridge._cli.output import finish, note
from cocobridge._core.errors import counted
from cocobridge._inference.job import Validation
from cocobridge._inference.options import CONF, MAX_DET, OUTPUTS, Precision
from cocobridge._report.evaluation import show_outputs, show_result
from cocobridge._tasks import tasks_of

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@wraps(int, updated=())
def _size(text: str) -> str:
    """Keep the text as it is. `--help-json` shows the type as an integer, although `val` also accepts HxW."""
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any option can also be written name=value, as in: cocobridge val model=best.pt data=data.yaml"
    accept_pairs(parser)
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction, "default": False}
    add = parser.add_argument
    add(
        "--model",
        required=True,
        metavar="M",
        help="the model: a weights file, a Hugging Face id or folder, or FILE.py:FUNCTION",
    )
    add("--data", metavar="D", help="the data set: a COCO file, a data.yaml, a folder, or a name such as coco8.yaml")
    add("--data-dir", metavar="DIR", help="the folder of the data set, as an alternative to --data")
    add(
        "--limit",
        type=int,
        metavar="N",
        help="run the model only on the first N images (with --where, the first N that meet it)",
    )
    add("--allow-download-scripts", **switch, help="allow the `download` script of a data.yaml to run")

    add = parser.add_argument_group("saving").add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="where to save the predictions (default: runs/val/<model>.json, with a number added if that exists)",
    )
    add("--project", metavar="DIR", help="save in <project>/<name>/ instead (default: runs/val)")
    add("--name", metavar="NAME", help="the name of that folder, with a number added if it exists (default: exp)")
    add("--exist-ok", **switch, help="reuse an existing folder instead of adding a number to the name")
    add(
        "--plots",
        nargs="?",
        const="",
        metavar="DIR",
        help="save the plots as PNG files (default folder: beside the predictions)",
    )
    add("--save-plots", **switch, help="the same as --plots")
    add("--save-json", **switch, help="has no effect, because the predictions are always saved")
    add("--verbose", action=argparse.BooleanOptionalAction, default=True, help="show what the framework prints")

    add = parser.add_argument_group("model").add_argument
    add(
        "--model-type",
        metavar="NAME",
        help="the framework, or one of SAHI's model types (default: detected from the model)",
    )
    add("--config", metavar="FILE", help="the model's configuration, for Detectron2, MMDetection and torchvision")
    tasks = arguments.TaskChoices(dict.fromkeys([*OUTPUTS, *tasks_of("val")]))
    add("--task", choices=tasks, help="the task to predict and score (default: the model's own task)")
    add(
        "--conf",
        type=float,
        default=Default(CONF),
        metavar="S",
        help="the lowest score to keep (default: 0.001; a higher value lowers mAP)",
    )
    add("--iou", type=float, metavar="T", help="the IoU threshold of NMS (default: the model's own, if it uses NMS)")
    add(
        "--max-det",
        type=int,
        default=Default(MAX_DET),
        metavar="N",
        help="the most detections to keep per image (default: 300)",
    )
    add("--imgsz", type=_size, metavar="N|HxW", help="the size of the network's input (default: the model's own)")
    add(
        "--device",
        metavar="NAME",
        help="the device to run on, such as cpu, 0 or cuda:0 (default: a GPU if there is one)",
    )
    add("--batch", type=int, default=16, metavar="N", help="the batch size (default: 16)")
    add("--half", **switch, help="use mixed precision on a CUDA GPU")
    add(
        "--amp-dtype",
        choices=get_args(Precision),
        default="float16",
        help="the data type that --half uses (default: float16)",
    )
    add(
        "--workers",
        type=int,
        metavar="N",
        help="the number of threads that load images (default: 4), and of workers that score",
    )
    add("--slice", type=int, metavar="N", help="also predict on slices of N x N pixels, and merge the detections")
    add("--overlap", type=float, metavar="F", help="the fraction by which the slices overlap (default: 0.2)")
    add("--agnostic", action="store_true", help="merge the detections of the slices regardless of their class")
    add("--eval-max-det", type=int, metavar="N", help="another name for --max-dets")
    add("--faster-coco-eval", **switch, help="use faster-coco-eval to compute AP and AR, where it can")
    recording.add_description(parser)


def run(args: argparse.Namespace) -> int:
    options = arguments.keywords(args, without=("plots",))
    options |= {
        "workers": args.workers,
        "meta": recording.meta_of(args),
        "verbose": args.verbose and not args.quiet,
        "save_plots": args.plots or args.plots == "" or args.save_plots,
    }
    try:
        with _native_output_aside(verbose=options["verbose"]):
            result = val(**options)
    except KeyboardInterrupt as stop:
        if str(stop):
            note(args, str(stop))
        raise
    payload = result.to_dict() | {"model": args.model, "data": args.data or args.data_dir}
    if payload["resumed"]:
        note(
            args,
            f"{counted(payload['resumed'], 'image was', 'images were')} taken from an earlier, interrupted attempt.",
        )
    times = (f"{ms:.1f} ms {part.removesuffix('_ms')}" for part, ms in payload["speed"].items() if ms is not None)
    note(args, f"Per image: {', '.join(times)}.")
    note(args, f"Saved {result.output} and {result.sidecar.name}.")
    if "plots" in payload:
        note(args, f"Saved the plots in {payload['plots']}.")
    return finish(args, payload, lambda: _show(result))


@contextmanager
def _native_output_aside(*, verbose: bool) -> Iterator[None]:
    """Keep stdout for the results. Compiled code and child processes write to its descriptor, past `sys.stdout`."""
    with ExitStack() as stack:
        with suppress(OSError):  # A descriptor may be closed.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            stack.callback(os.close, nowhere)
            _flush()
            for descriptor in (1,) if verbose else (1, 2):
                kept = os.dup(descriptor)
                stack.callback(os.close, kept)
                stack.callback(os.dup2, kept, descriptor)
                os.dup2(2 if verbose else nowhere, descriptor)
        stack.callback(_flush)
        yield


def _flush() -> None:
    """C's `printf` has a buffer of its own, which would otherwise come out after the results."""
    with suppress(OSError, ValueError, AttributeError):
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        with suppress(OSError, ValueError):
            stream.flush()


def _show(result: Validation) -> None:
    show_result(result.results[result.iou_type] if result.results else result)
    if len(result.results) > 1:
        show_outputs(result.results)


def accept_pairs(parser: argparse.ArgumentParser) -> None:
    """Also accept name=value. Such words are rewritten to flags before parsing, so the two spellings can be mixed."""
    parse = parser.parse_known_args

    def parse_with_pairs(args: Sequence[str], namespace: Any = None) -> Any:
        return parse(list(_as_flags(parser, args)), namespace)

    parser.parse_known_args = parse_with_pairs  # type: ignore[method-assign,assignment]


def _as_flags(parser: argparse.ArgumentParser, words: Sequence[str]) -> Iterator[str]:
    actions = {flag: action for action in parser._actions for flag in action.option_strings}
    for before, word in zip(["", *words], words, strict=False):
        name, sign, value = word.partition("=")
        flag = "--" + name.replace("_", "-")
        action = actions.get(flag)
        if action is None or (before in actions and actions[before].nargs is None):
            yield word
        elif not sign:
            yield flag if action.nargs == 0 and (before not in actions or actions[before].nargs == 0) else word
        elif action.nargs in (0, "?") and value.lower() in _BOOLEANS:
            if _BOOLEANS[value.lower()]:
                yield flag
            elif (negative := f"--no-{flag[2:]}") in actions:
                yield negative
        elif action.nargs == 0:
            parser.error(f"{name} is {value!r}; give True or False")
        else:
            yield f"{flag}={value}"
