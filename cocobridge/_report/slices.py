"""Slices, and changes by image, in the terminal."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from cocobridge._model.errors import counted
from cocobridge._model.output import signed
from cocobridge._report.terminal import print_line, print_records, print_table

_IMAGES = 5


def show_slices(saved: Mapping[str, Any]) -> None:
    """Show the slices in the JSON of `evaluate`."""
    for by, group in groupby(saved.get("slices", ()), key=lambda each: each["by"]):
        slices, headline = list(group), _headline(saved["metrics"])
        rows = [
            [
                each["value"],
                each["images"],
                each["objects"],
                each["metrics"][headline],
                _span(each["intervals"][headline]),
            ]
            + [each["fixed"]["micro"][rate] for rate in ("precision", "recall", "f1")]
            + [_span(each["intervals"]["f1"])]
            for each in slices
        ]
        header = [by, "images", "objects", headline, "95% interval", "precision", "recall", "F1", "95% interval"]
        print_table(header, rows, title=f"By {by}")
    if few := sum(each["few_images"] for each in saved.get("slices", ())):
        print_line(f"In {counted(few, 'slice')}, too few images hold objects for the intervals to be trusted.")


def show_weakest(rows: Sequence[Mapping[Any, Any]], top: int) -> None:
    if rows:
        named = [{**row, "slice": f"{row['by']}={row['value']}"} for row in rows[:top]]
        columns = {name: name for name in ("slice", "images", "objects", "metric")} | {
            "figure": "there",
            "rest": "elsewhere",
        }
        print_records(columns, named, title="Weakest slices, each clearly below the rest; --where picks one")


def show_changes(saved: Mapping[str, Any]) -> None:
    """Show the slices and the most harmed images in the JSON of `compare`."""
    for run in saved["runs"][1:]:
        name, metrics = run["name"], (_headline(run["metrics"]), "f1")
        slices = [row for row in saved.get("slices", ()) if row["run"] == name and row["metric"] in metrics]
        for by, group in groupby(slices, key=lambda row: row["by"]):
            rows = [
                [
                    row["value"],
                    row["metric"].upper(),
                    row["baseline"],
                    row["figure"],
                    signed(row["delta"]),
                    _span(None if row["low"] is None else (row["low"], row["high"]), "+"),
                    row["verdict"],
                ]
                for row in group
            ]
            header = [by, "metric", "baseline", "run", "change", "95% interval", "verdict"]
            print_table(header, rows, title=f"{name} against {saved['baseline']}, by {by}")
        harmed = [row for row in saved["per_image"] if row["run"] == name and row["lost"] + row["new_fp"]]
        if harmed:
            images = [row | {"file_name": row["file_name"] or row["image_id"]} for row in harmed[:_IMAGES]]
            columns = {
                "file_name": "image",
                "lost": "lost",
                "new_fp": "new FP",
                "gained": "gained",
                "fixed_fp": "fixed FP",
            }
            title = f"{name} has new errors in {counted(len(harmed), 'image')}; the most harmed"
            print_records(columns, images, title=title)


def _headline(metrics: Mapping[str, Any]) -> str:
    return "AP50" if metrics["AP"] is None and metrics["AP50"] is not None else "AP"


def _span(ends: Sequence[float] | None, sign: str = "") -> str:
    return "-" if ends is None else " to ".join(f"{end:{sign}.3f}" for end in ends)
