"""`cocobridge errors`."""

import argparse
from typing import Any

from cocobridge._api.errors import errors
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._core.counts import describe_point
from cocobridge._core.output import three_places
from cocobridge._report.terminal import print_line, print_records, print_table
from cocobridge._tasks.detection.errors.error_types import TYPES
from cocobridge._tasks.detection.errors.result import BACKGROUND, Errors

_TABLES = ("types", "per_class", "confusion", "per_image", "weakest_slices", "detections", "objects")

_Rows = list[dict[str, Any]]

_SHORT_TYPES = ("wrong class", "location", "both", "duplicate", "background", "missed")
_MATRIX_WIDTH = 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--top",
        type=int,
        default=10,
        metavar="N",
        help="the number of classes, confusions and images to print (default: 10)",
    )
    add_csv_dir(parser, _TABLES)


def run(args: argparse.Namespace) -> int:
    arguments.check_top(args.top)
    result = errors(**arguments.keywords(args))
    write_tables(args.csv_dir, result, _TABLES)
    return finish(args, result.to_dict(), lambda: show_errors(result, args.top))


def show_errors(result: Errors, top: int) -> None:
    payload = result.to_dict()
    ap = three_places(payload["AP_at_iou_threshold"])
    print_line(describe_point(result.fixed))
    print_line()
    print_table(
        ["type", "at the threshold", "at any score", "AP cost"],
        [
            [row["type"].replace("_", " "), row["count"], row["count_at_any_score"], row["AP_cost"]]
            for row in payload["types"]
        ],
        title=f"Errors by type (AP at IoU >= {result.fixed.iou_threshold:g} is {ap})",
    )
    classes = dict(zip(TYPES, _SHORT_TYPES, strict=True))
    _show_worst(payload["per_class"], {"name": "class"} | classes, top, "classes")
    _show_confusion(payload["confusion"], payload["per_class"], top)
    images = [row | {"file_name": row["file_name"] or row["image_id"]} for row in payload["per_image"]]
    columns = {"file_name": "image", "tp": "TP", "fp": "FP", "fn": "FN", "f1": "F1", "AP": "AP", "AP50": "AP50"}
    _show_worst(images, columns, top, "images")
    _show_weakest(result.weakest_slices.to_dict("records")[:top])


def _show_weakest(slices: list[dict[Any, Any]]) -> None:
    if slices:
        print_table(
            ["slice", "images", "objects", "metric", "in the slice", "elsewhere"],
            [
                [
                    f"{row['by']}={row['value']}",
                    row["images"],
                    row["objects"],
                    row["metric"],
                    row["figure"],
                    row["rest"],
                ]
                for row in slices
            ],
            title="Weakest slices, which are clearly worse than the rest (select one with --where)",
        )


def _show_worst(rows: _Rows, columns: dict[str, str], top: int, what: str) -> None:
    wrong = sorted((row for row in rows if row["fp"] + row["fn"]), key=lambda row: -row["fp"] - row["fn"])
    if wrong:
        print_records(
            columns,
            wrong[:top],
            title=f"Most false positives and misses: {len(wrong[:top])} of the {len(wrong):,} {what} with errors",
        )


def _show_confusion(cells: _Rows, classes: _Rows, top: int) -> None:
    """Print the matrix if it fits, and otherwise its largest cells between two classes."""
    names = [row["name"] for row in classes if row["objects"] or row["fp"]]
    header = ["actual", *names, BACKGROUND]
    width = sum(max(len(name), 5) + 2 for name in header[1:]) + max(map(len, header))
    if width <= _MATRIX_WIDTH and len(set(names)) == len(names):
        counts = {(cell["actual"], cell["predicted"]): cell["count"] for cell in cells} | {(None, None): None}
        rows = [
            [title, *(counts.get((actual, predicted), 0) for predicted in (*names, None))]
            for title, actual in zip(header[1:], (*names, None), strict=True)
        ]
        print_table(header, rows, title="Confusion matrix (rows are actual classes, columns are predicted classes)")
        return
    mixed = [cell for cell in cells if None not in cell.values() and cell["actual"] != cell["predicted"]]
    mixed.sort(key=lambda cell: -cell["count"])
    if mixed:
        title = f"Most common confusions: {len(mixed[:top])} of the {len(mixed):,} pairs of classes that are confused"
        print_table(list(mixed[0]), [list(cell.values()) for cell in mixed[:top]], title=title)
