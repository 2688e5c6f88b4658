"""Print a `Comparison` in the terminal."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from cocobridge._commands.compare import Comparison
from cocobridge._core.errors import counted
from cocobridge._core.output import threshold_text
from cocobridge._core.result import Result
from cocobridge._report.evaluation import on_the_grid, side_by_side
from cocobridge._report.terminal import heading, interval_text, print_line, print_table

_Rows = list[dict[str, Any]]

_CLASSES = 12
_OBJECTS = 3
_IMAGES = 5
_CHANGE = ("baseline", "run", "change", "95% interval", "verdict")


def show_comparison(comparison: Comparison) -> None:
    """Print the comparison. Tables that only detection has, such as the lost objects, appear if they are present."""
    saved, (baseline, *later) = comparison._plain(), comparison.results
    first = comparison.results[baseline]
    declared, grid = first._metric_set, on_the_grid(first)

    def rows_of(table: str, run: str) -> _Rows:
        return [row for row in saved.get(table, ()) if row["run"] == run]

    show_headlines(comparison.results)
    for name in later:
        rows = [[heading(row["metric"]), *_change(row, first)] for row in rows_of("differences", name)]
        print_table(["metric", *_CHANGE], rows, title=f"{name} against {baseline}{grid}")
        for metric in [declared.per_class_metric] if declared.per_class_metric else declared.main:
            _show_classes([row for row in rows_of("per_class", name) if row["metric"] == metric], first)
        for counts in rows_of("objects", name):
            _show_objects(counts, rows_of("changed_objects", name))
    for finding in comparison.findings:
        if finding["code"] != "regression":
            print_table(["AP and F1 disagree"], [[finding["message"]]], prose=True)
    if resamples := saved["bootstrap"]["resamples"]:
        seed = saved["bootstrap"]["seed"]
        print_line(f"The intervals come from {resamples:,} paired resamples of the {declared.unit}s (seed {seed}).")
        if len({row["name"] for row in saved["per_class"]}) > _CLASSES:
            print_line("By chance alone, at least 1 class in 20 will look better or worse.")
    for name in later:
        slices = [row for row in rows_of("slices", name) if row["metric"] in declared.main]
        for by, group in groupby(slices, key=lambda row: row["by"]):
            rows = [[row["value"], heading(row["metric"]), *_change(row, first, "figure")] for row in group]
            print_table([by, "metric", *_CHANGE], rows, title=f"{name} against {baseline}, by {by}{grid}")
        _show_harmed(name, [row for row in rows_of("per_image", name) if row["lost"] + row["new_fp"]])
    if saved["max_drop"] is not None:
        print_line(f"--max-drop {saved['max_drop']:g}: {'passed' if comparison.passed else 'failed'}.", bold=True)


def show_headlines(results: Mapping[str, Result]) -> None:
    """Print one row per run. The metrics that depend on the score threshold come after that threshold."""
    first, rows = next(iter(results.values())), []
    for name, each in results.items():
        values = each._overall
        row = {"run": name, **{key: values[key] for key in each._compared if key in each.metrics}}
        if point := each._operating_point:
            row["score >="] = threshold_text(point.score_threshold)
        rows.append(row | {key: values[key] for key in side_by_side(each)})
    title = first._title
    if point := first._operating_point:
        title += f"; micro precision, recall and F1 at IoU >= {point.iou_threshold:g}"
    cells = [list(row.values()) for row in rows]
    print_table(list(map(heading, rows[0])), cells, title=title, decimals=first._metric_set.decimals)


def _show_classes(rows: _Rows, baseline: Result) -> None:
    """Print the classes that changed. If there are many, start with the largest of the clear changes."""
    rows = [row for row in rows if row["verdict"] not in ("undefined", "same")]
    if rows:
        title = f"{heading(rows[0]['metric'])} per class{on_the_grid(baseline)}"
        if len(rows) > _CLASSES:
            title += f": the {_CLASSES} clearest changes of {len(rows)} (--csv-dir saves all)"
            rank = {"better": 0, "worse": 0, "no clear difference": 1}
            rows = sorted(rows, key=lambda row: (rank.get(row["verdict"], 2), -abs(row["delta"])))[:_CLASSES]
        cells = [[row["name"], *_change(row, baseline)] for row in rows]
        print_table(["class", *_CHANGE], cells, title=title)


def _change(row: dict[str, Any], baseline: Result, value_key: str = "value") -> list[Any]:
    """Return the cells under `_CHANGE`. A count is printed as a whole number, and its interval with one decimal."""
    declared, is_count = baseline._metric_set, type(baseline._overall.get(row["metric"])) is int
    decimals = 0 if is_count else declared.decimals
    return [
        *(None if row[key] is None else f"{row[key]:.{decimals}f}" for key in ("baseline", value_key)),
        None if row["delta"] is None else f"{row['delta']:+.{decimals}f}",
        interval_text((row["low"], row["high"]), 1 if is_count else decimals, "+"),
        f"too few {declared.unit}s" if row["verdict"] == "too few images" else row["verdict"],
    ]


def _show_harmed(name: str, images: _Rows) -> None:
    if images:
        keys = ("lost", "new_fp", "gained", "fixed_fp")
        rows = [[row["file_name"] or row["image_id"], *(row[key] for key in keys)] for row in images[:_IMAGES]]
        title = f"{name} has new errors in {counted(len(images), 'image')}, of which these are the worst"
        print_table(["image", "lost", "new FP", "gained", "fixed FP"], rows, title=title)


def _show_objects(counts: dict[str, Any], changed: _Rows) -> None:
    title = "Objects: {gained:,} gained, {lost:,} lost, {both:,} found by both, {neither:,} by neither".format(**counts)
    shown = [row for change in ("lost", "gained") for row in [r for r in changed if r["change"] == change][:_OBJECTS]]
    if not shown:
        print_line(title, bold=True)
        print_line()
        return
    print_table(
        ["", "image", "class", "x,y", "old score", "new score"],
        [
            [row["change"], row["file_name"] or row["image_id"], row["class"], f"{row['x']:.0f},{row['y']:.0f}"]
            + [row[key] for key in ("baseline_score", "score")]
            for row in shown
        ],
        title=title,
    )
