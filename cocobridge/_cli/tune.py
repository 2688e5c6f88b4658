"""`cocobridge tune`."""

import argparse
from itertools import groupby
from typing import Any, get_args

from cocobridge._api.tune import tune
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.overrides import add_test_set, keywords_with_test_set
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._core.errors import counted
from cocobridge._core.output import threshold_text
from cocobridge._report.terminal import COUNT_HEADINGS, print_counting, print_line, print_records, print_table
from cocobridge._tasks.detection.tuning.goal import Objective
from cocobridge._tasks.detection.tuning.result import Tuning

_TABLES = ("sweep", "class_sweep", "per_class", "score_bins", "class_score_bins")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    summary = (
        "what to optimise: the best F1, or the lowest mean absolute error in the number of objects per image (default: "
        "f1)"
    )
    parser.add_argument("--for", dest="objective", choices=get_args(Objective), default="f1", help=summary)
    parser.add_argument(
        "--min-precision", type=float, metavar="P", help="consider only the thresholds that reach this precision"
    )
    parser.add_argument(
        "--min-recall", type=float, metavar="R", help="consider only the thresholds that reach this recall"
    )
    parser.add_argument("--per-class", action="store_true", help="choose a threshold for each class")
    parser.add_argument(
        "--lrp",
        action="store_true",
        help="choose the threshold of each class by its LRP error, and report the optimal LRP",
    )
    add_test_set(parser, "also score a test set at the chosen threshold")
    parser.add_argument("--class-bins", action="store_true", help="also print the table of score ranges for each class")
    add_csv_dir(parser, _TABLES)


def run(args: argparse.Namespace) -> int:
    result = tune(**keywords_with_test_set(args, without=("class_bins",)))
    write_tables(args.csv_dir, result, _TABLES)
    return finish(args, result.to_dict(), lambda: show_tuning(result, class_bins=args.class_bins))


def show_tuning(result: Tuning, *, class_bins: bool = False) -> None:
    payload, threshold = result.to_dict(), result.score_threshold
    if isinstance(threshold, dict):
        classes, other = counted(len(threshold) - 1, "class", "classes"), threshold_text(threshold["*"])
        print_line(f"Score thresholds for {classes}, and {other} for any other class", bold=True)
    else:
        print_line(f"Score threshold {threshold_text(threshold)}", bold=True)
    print_line(f"Chosen for the {result.score_threshold_origin}.")
    print_line()
    sets = {name: payload[name] for name in ("validation", "test") if payload[name]}
    print_table(
        ["micro", "images", *COUNT_HEADINGS.values(), "macro F1"],
        [
            [name, row["images"], *(row[key] for key in COUNT_HEADINGS), row["macro"]["f1"]]
            for name, row in sets.items()
        ],
    )
    print_counting(result.counting.items())
    more = {"MAE": "MAE"} if payload["objective"] == "count" else {}
    more |= {} if result.test is None else {"test_f1": "test F1"}
    _show_classes(payload["per_class"], more, own_thresholds=isinstance(threshold, dict))
    _show_bins(payload["score_bins"], "By score")
    for (_, name), group in groupby(payload["class_score_bins"] if class_bins else [], lambda r: (r["id"], r["name"])):
        rows = list(group)
        if any(row["tp"] or row["fp"] for row in rows):
            _show_bins(rows, f"By score: {name}")
    if isinstance(threshold, dict):
        print_line("To use these thresholds, pass the saved --json output as --score-threshold.")
    if result.metrics:
        print_table(["LRP error; 0 is best", ""], list(result.metrics.items()))


def _show_classes(rows: list[dict[str, Any]], more: dict[str, str], *, own_thresholds: bool) -> None:
    columns = {"name": "class"} | COUNT_HEADINGS | more
    if own_thresholds:
        rows = [row | {"score_threshold": threshold_text(row["score_threshold"])} for row in rows]
        columns = {"name": "class", "score_threshold": "threshold"} | columns
        del columns["fn"]
    shown = [row for row in rows if row["objects"] or row["fp"] or row.get("test_f1") is not None]
    print_records(columns, shown, title="Per class")


def _show_bins(rows: list[dict[str, Any]], title: str) -> None:
    keys = ("tp", "fp", "cumulative_recall", "cumulative_precision")
    print_table(
        ["score", "TP", "FP", "cumulative recall", "cumulative precision"],
        [
            [f"{threshold_text(row['low'])} to {threshold_text(row['high'])}", *(row[key] for key in keys)]
            for row in rows
        ],
        title=title,
    )
