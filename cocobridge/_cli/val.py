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
from cocobridge._inference.options import CONF, MAX_DET, ModelTask, Precision
from cocobridge._report.evaluation import show_outputs, show_result

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@wraps(int, updated=())
def _size(text: str) -> str:
    """An integer to the schema, though `val` also takes two."""
    return text


class _PrintSchema(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from cocobridge._cli.schema import print_command

        print_command(parser)
        parser.exit()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any option can also be written name=value, as in: cocobridge val model=best.pt data=data.yaml"
    accept_pairs(parser)
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction, "default": False}
    add = parser.add_argument
    add("--model", required=True, metavar="M", help="weights, a Hugging Face id or folder, or FILE.py:FUNCTION")
    add("--data", metavar="D", help="a COCO file, a data.yaml, a data set's folder, or a name such as coco8.yaml")
    add("--data-dir", metavar="DIR", help="a data set's folder, in place of --data")
    add("--limit", type=int, metavar="N", help="run the model on the first N images alone (of those that meet --where)")
    add("--allow-download-scripts", **switch, help="let the script in a data.yaml's `download` run")
    add("--help-json", action=_PrintSchema, nargs=0, default=False, help="print these arguments as JSON")

    add = parser.add_argument_group("saving").add_argument
    add("-o", "--output", metavar="FILE", help="the results (default: runs/val/<model>.json, numbered if it exists)")
    add("--project", metavar="DIR", help="save in <project>/<name>/ instead (default: runs/val)")
    add("--name", metavar="NAME", help="that folder's name, numbered if it exists (default: exp)")
    add("--exist-ok", **switch, help="use the name again, rather than number it")
    add("--plots", nargs="?", const="", metavar="DIR", help="save the figures as PNG (default: beside the results)")
    add("--save-plots", **switch, help="the same as --plots")
    add("--save-json", **switch, help="changes nothing: the predictions are always saved")
    add("--verbose", action=argparse.BooleanOptionalAction, default=True, help="show what the framework prints")

    add = parser.add_argument_group("model").add_argument
    add("--model-type", metavar="NAME", help="the framework, or one of SAHI's types (default: told from the model)")
    add("--config", metavar="FILE", help="the model's configuration, for Detectron2, MMDetection and torchvision")
    add("--task", choices=get_args(ModelTask), help="what is predicted and scored (default: the model's own task)")
    add(
        "--conf",
        type=float,
        default=Default(CONF),
        metavar="S",
        help="lowest score kept (default: 0.001; more lowers mAP)",
    )
    add("--iou", type=float, metavar="T", help="IoU threshold of NMS (default: the model's own, if it has NMS)")
    add(
        "--max-det",
        type=int,
        default=Default(MAX_DET),
        metavar="N",
        help="most detections kept per image (default: 300)",
    )
    add("--imgsz", type=_size, metavar="N|HxW", help="size of the network's input (default: the model's own)")
    add("--device", metavar="NAME", help="such as cpu, 0 or cuda:0 (default: a GPU if there is one)")
    add("--batch", type=int, default=16, metavar="N", help="most images at once (default: 16)")
    add("--half", **switch, help="mixed precision, on a CUDA GPU")
    add("--amp-dtype", choices=get_args(Precision), default="float16", help="the type of --half (default: float16)")
    add("--workers", type=int, metavar="N", help="threads that load images ahead (default: 4), and workers that score")
    add("--slice", type=int, metavar="N", help="also predict on slices of N x N pixels, and merge")
    add("--overlap", type=float, metavar="F", help="fraction by which slices overlap (default: 0.2)")
    add("--agnostic", action="store_true", help="merge the slices' detections whatever their class")
    add("--eval-max-det", type=int, metavar="N", help="another name for --max-dets")
    add("--faster-coco-eval", **switch, help="have that library compute AP and AR, where it can")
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
        note(args, f"{counted(payload['resumed'], 'image was', 'images were')} taken from an earlier attempt.")
    times = (f"{ms:.1f} ms {part.removesuffix('_ms')}" for part, ms in payload["speed"].items() if ms is not None)
    note(args, f"Per image: {', '.join(times)}.")
    note(args, f"Saved {result.output} and {result.sidecar.name}.")
    if "plots" in payload:
        note(args, f"Saved the figures in {payload['plots']}.")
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
    """The words are rewritten before they are parsed, so both spellings are checked alike and can be mixed."""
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
        elif action.nargs in (0, "?") and value.lower() in _TRUTH:
            if _TRUTH[value.lower()]:
                yield flag
            elif (negative := f"--no-{flag[2:]}") in actions:
                yield negative
        elif action.nargs == 0:
            parser.error(f"{name} is {value!r}; give True or False")
        else:
            yield f"{flag}={value}"
