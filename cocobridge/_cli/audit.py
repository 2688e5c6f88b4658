"""`cocobridge audit`."""

import argparse
from collections import Counter
from typing import Any

from cocobridge._api.audit import audit
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._core.errors import counted
from cocobridge._io.files.output import together, write_csv
from cocobridge._report.terminal import print_line, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, nargs="?", summary="the predictions of a model that was not trained on these labels")
    add = parser.add_argument
    add("--top", type=int, default=15, metavar="N", help="the number of suspect labels to print (default: 15)")
    add("--csv", metavar="FILE", help="also save all suspect labels as a CSV file")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write the ground truth in COCO format, with the proposed corrections applied",
    )
    add(
        "--min-suspicion",
        type=float,
        default=0.5,
        metavar="S",
        help="apply only the corrections with at least this suspicion (default: 0.5)",
    )


def run(args: argparse.Namespace) -> int:
    arguments.check_top(args.top)
    with together():
        result = audit(**arguments.keywords(args))
        if args.csv:
            write_csv(args.csv, result.suspects)
    saved = result.to_dict()
    return finish(args, saved, lambda: show_audit(saved, args.top))


def _box(row: dict[str, Any]) -> str:
    """In whole pixels, unless the box is in fractions of its image."""
    box = [row[key] for key in ("x", "y", "width", "height")]
    return ",".join(f"{each:.3f}" if max(box) <= 1 else str(round(each)) for each in box)


def show_audit(saved: dict[str, Any], top: int) -> None:
    suspects = saved["suspects"]
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in Counter(row["kind"] for row in suspects).most_common())
    title = f"{counted(len(suspects), 'suspected error')} among {counted(saved['objects'], 'label')}"
    if suspects:
        rows = [
            [
                row["suspicion"],
                row["kind"],
                row["file_name"] or row["image_id"],
                row["class"],
                _box(row),
                row["evidence"],
            ]
            for row in suspects[:top]
        ]
        print_table(
            ["suspicion", "kind", "image", "class", "x,y,w,h", "evidence"], rows, title=f"{title}: {kinds}", prose=True
        )
    else:
        print_line(f"{title}.")
    if saved["output"]:
        print_line(
            f"Wrote {saved['output']}, with {counted(saved['corrected'], 'correction')}. Review the changes before "
            "you use the file."
        )
