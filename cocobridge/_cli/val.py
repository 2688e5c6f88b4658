"""`cocobridge val`."""

import argparse
import io
from contextlib import nullcontext, redirect_stderr
from dataclasses import fields, replace

from cocobridge._api.val import val
from cocobridge._cli import arguments, recording
from cocobridge._cli.output import finish, note
from cocobridge._cli.pairs import accept_pairs
from cocobridge._inference.options import InferenceOptions
from cocobridge._inference.validation import INPUT_OPTIONS
from cocobridge._model.errors import counted
from cocobridge._report.evaluation import show_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any option can also be written name=value, as in: cocobridge val model=best.pt data=data.yaml"
    accept_pairs(parser)
    add = parser.add_argument
    add("--model", required=True, metavar="M", help="weights, or a Hugging Face id or folder")
    add("--data", required=True, metavar="D", help="a COCO file, a data.yaml, or a data set's folder")
    add("-o", "--output", metavar="FILE", help="the results (default: runs/val/<model>.json, numbered if it exists)")
    add("--plots", nargs="?", const="", metavar="DIR", help="save the figures as PNG (default: beside the results)")

    add = parser.add_argument_group("model").add_argument
    add("--model-type", metavar="NAME", help="SAHI's name for the framework (default: told from the model's name)")
    add("--config", metavar="FILE", help="the model's configuration, for Detectron2, MMDetection and torchvision")
    add("--conf", type=float, default=0.001, metavar="S", help="lowest score kept (default: 0.001; more lowers mAP)")
    add("--iou", type=float, metavar="T", help="IoU threshold of NMS (default: the model's own, if it has NMS)")
    add("--max-det", type=int, default=300, metavar="N", help="most detections kept per image (default: 300)")
    add("--imgsz", type=int, metavar="N", help="size of the network's input (default: the model's own)")
    add("--device", metavar="NAME", help="such as cpu or cuda:0 (default: a GPU if there is one)")
    add("--slice", type=int, metavar="N", help="also predict on slices of N x N pixels, and merge")
    add("--overlap", type=float, metavar="F", help="fraction by which slices overlap (default: 0.2)")
    add("--agnostic", action="store_true", help="merge the slices' detections whatever their class")
    arguments.add_scoring(parser)
    recording.add_description(parser)
    arguments.add_input_options(parser, INPUT_OPTIONS)


def run(args: argparse.Namespace) -> int:
    names = ("output", "model_type", "config", *(option.name for option in fields(InferenceOptions)), *INPUT_OPTIONS)
    options = {name: getattr(args, name) for name in names} | arguments.scoring_options(args)
    try:
        with redirect_stderr(io.StringIO()) if args.quiet else nullcontext():  # The frameworks' own chatter.
            result = val(args.model, args.data, **options, **recording.description(args))
    except KeyboardInterrupt as stop:
        if str(stop):
            note(args, str(stop))
        raise
    payload = result.to_dict()
    if payload["resumed"]:
        note(args, f"{counted(payload['resumed'], 'image was', 'images were')} taken from an earlier attempt.")
    note(args, f"Saved {result.output} and {result.sidecar.name}.")
    if args.plots is not None:
        from cocobridge._report.figures import save_figures  # Slow to import.

        folder = args.plots or str(result.output.with_name(f"{result.output.stem}_plots"))
        found = save_figures(folder, replace(result._evaluation, name=result.output.stem))
        payload |= {"plots": folder, "warnings": [*payload["warnings"], *(warning.to_dict() for warning in found)]}
        note(args, f"Saved the figures in {folder}.")
    return finish(args, payload, lambda: show_result(result))
