"""A `Comparison` in the terminal."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from cocobridge._benchmarks import benchmark_named
from cocobridge._detection.comparison.result import Comparison
from cocobridge._detection.result import Result, scored_as
from cocobridge._model.errors import counted
from cocobridge._model.output import threshold_text
from cocobridge._report.terminal import print_line, print_table

_Rows = list[dict[str, Any]]

_CLASSES = 12
_OBJECTS = 3
_IMAGES = 5
_CHANGE = ("baseline", "run", "change", "95% interval", "verdict")


def show_comparison(result: Comparison) -> None:
    payload = result.to_dict()
    main_metrics = (benchmark_named(payload["rules"]).headline, "f1")
    show_headlines(result.results)
    for counts in payload["objects"]:
        name = counts["run"]
        overall, classes, changed = (
            [row for row in payload[table] if row["run"] == name]
            for table in ("differences", "per_class", "changed_objects")
        )
        title = f"{name} against {payload['baseline']}"
        print_table(["metric", *_CHANGE], [[_metric(row), *_change(row)] for row in overall], title=title)
        for metric in main_metrics:
            _show_classes([row for row in classes if row["metric"] == metric])
        _show_objects(counts, changed)
    for finding in result.findings:
        if finding["code"] != "regression":
            print_table(["AP and F1 disagree"], [[finding["message"]]], prose=True)
    if resamples := payload["bootstrap"]["resamples"]:
        print_line(f"Intervals: {resamples:,} paired resamples of the images, seed {payload['bootstrap']['seed']}.")
        if len({row["id"] for row in payload["per_class"]}) > _CLASSES:
            print_line("Between equal runs, 1 class in 20 or more looks better or worse by chance.")
    if payload["max_drop"] is not None:
        print_line(f"--max-drop {payload['max_drop']:g}: {'passed' if result.passed else 'failed'}.", bold=True)
    for name in list(result.results)[1:]:
        slices = [row for row in payload.get("slices", ()) if row["run"] == name and row["metric"] in main_metrics]
        for by, group in groupby(slices, key=lambda row: row["by"]):
            rows = [[row["value"], _metric(row), *_change(row, "figure")] for row in group]
            print_table([by, "metric", *_CHANGE], rows, title=f"{name} against {payload['baseline']}, by {by}")
        _show_harmed(name, [row for row in payload["per_image"] if row["run"] == name and row["lost"] + row["new_fp"]])


def show_headlines(results: Mapping[str, Result]) -> None:
    first, rows = next(iter(results.values())), []
    shown = ("AP", "AP50", "AP75", *benchmark_named(first.rules).own_metrics)
    for name, each in results.items():
        threshold, micro = each.fixed.score_threshold, each.fixed.micro
        averages = [each.metrics[key] for key in shown]
        rows.append([name, *averages, threshold_text(threshold), micro.precision, micro.recall, micro.f1])
    title = (
        f"{first.iou_type}, {scored_as(first)}; micro precision, recall and F1 at IoU >= {first.fixed.iou_threshold:g}"
    )
    print_table(["run", *shown, "score >=", "precision", "recall", "F1"], rows, title=title)


def _show_classes(rows: _Rows) -> None:
    """Leave out what is the same. Of many changes, show the clear ones first, and the largest first."""
    rows = [row for row in rows if row["verdict"] not in ("undefined", "same")]
    if rows:
        title = f"{_metric(rows[0])} per class"
        if len(rows) > _CLASSES:
            title += f": the {_CLASSES} clearest changes of {len(rows)} (--csv-dir writes all)"
            rank = {"better": 0, "worse": 0, "no clear difference": 1}
            rows = sorted(rows, key=lambda row: (rank.get(row["verdict"], 2), -abs(row["delta"])))[:_CLASSES]
        print_table(["class", *_CHANGE], [[row["name"], *_change(row)] for row in rows], title=title)


def _change(row: dict[str, Any], of_run: str = "value") -> list[Any]:
    """Return the cells under `_CHANGE`."""
    interval = "-" if row["low"] is None else f"{_signed(row['low'])} to {_signed(row['high'])}"
    return [row["baseline"], row[of_run], _signed(row["delta"]), interval, row["verdict"]]


def _show_harmed(name: str, images: _Rows) -> None:
    if images:
        keys = ("lost", "new_fp", "gained", "fixed_fp")
        rows = [[row["file_name"] or row["image_id"], *(row[key] for key in keys)] for row in images[:_IMAGES]]
        title = f"{name} has new errors in {counted(len(images), 'image')}; the most harmed"
        print_table(["image", "lost", "new FP", "gained", "fixed FP"], rows, title=title)


def _show_objects(counts: dict[str, Any], changed: _Rows) -> None:
    title = "Objects: {gained:,} gained, {lost:,} lost, {both:,} found by both, {neither:,} by neither".format(**counts)
    shown = [row for change in ("lost", "gained") for row in [r for r in changed if r["change"] == change][:_OBJECTS]]
    if not shown:
        print_line(title, bold=True)
        print_line()
        return
    print_table(
        ["", "image", "class", "x,y", "score was", "now"],
        [
            [row["change"], row["file_name"] or row["image_id"], row["class"], f"{row['x']:.0f},{row['y']:.0f}"]
            + [row[key] for key in ("baseline_score", "score")]
            for row in shown
        ],
        title=title,
    )


def _signed(value: float | None) -> str:
    return "-" if value is None else f"{value:+.3f}"


def _metric(row: dict[str, Any]) -> str:
    return "F1" if row["metric"] == "f1" else str(row["metric"])
