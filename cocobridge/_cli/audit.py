"""`cocobridge audit`."""

import argparse
from collections import Counter
from typing import Any, get_args

from cocobridge._api.audit import audit
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._formats.io.output import together, write_csv
from cocobridge._model.errors import OptionError, counted
from cocobridge._model.options import IouType
from cocobridge._report.terminal import print_line, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ground_truth", metavar="GT", help="ground truth: a file or a folder, in any supported format")
    add("predictions", metavar="PRED", nargs="?", help="predictions of a model that was not trained on it")
    add("--top", type=int, default=15, metavar="N", help="rows to print (default: 15)")
    add("--csv", metavar="FILE", help="also write every row")
    add("-o", "--output", metavar="FILE", help="write the ground truth as COCO, with the proposed corrections made")
    add("--min-suspicion", type=float, default=0.5, metavar="S", help="correct from this suspicion up (default: 0.5)")
    add("--iou-type", choices=get_args(IouType), default="bbox", help="what is compared (default: bbox)")
    arguments.add_rules(parser)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.top < 1:
        raise OptionError(f"--top is {args.top}; give 1 or more.")
    options = arguments.scoring_options(args) | arguments.input_options(args)
    with together():
        result = audit(
            args.ground_truth, args.predictions, output=args.output, min_suspicion=args.min_suspicion, **options
        )
        if args.csv:
            write_csv(args.csv, result.suspects)
    saved = result.to_dict()
    return finish(args, saved, lambda: _show(saved, args.top))


def _show(saved: dict[str, Any], top: int) -> None:
    suspects = saved["suspects"]
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in Counter(row["kind"] for row in suspects).most_common())
    title = f"{counted(len(suspects), 'doubt')} about {counted(saved['objects'], 'label')}"
    if suspects:
        rows = [
            [row["suspicion"], row["kind"], row["file_name"] or row["image_id"], row["class"], row["evidence"]]
            for row in suspects[:top]
        ]
        print_table(["suspicion", "kind", "image", "class", "evidence"], rows, title=f"{title}: {kinds}", prose=True)
    else:
        print_line(f"{title}.")
    if saved["output"]:
        print_line(
            f"Wrote {saved['output']}, with {counted(saved['corrected'], 'correction')}. Look at them before use."
        )
