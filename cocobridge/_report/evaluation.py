"""A `Result` in the terminal."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from cocobridge._benchmarks import benchmark_named, overall_keys
from cocobridge._detection.result import Result, describe_thresholds, scored_as
from cocobridge._model.errors import counted
from cocobridge._report.terminal import COUNT_HEADINGS, print_line, print_records, print_table

_CLASS_COLUMNS = {"name": "class", "objects": "objects", "AP": "AP", "AP50": "AP50"} | COUNT_HEADINGS


def show_result(result: Result) -> None:
    cap = "no cap" if result.max_dets is None else f"at most {result.max_dets} per image and class"
    saved = result.to_dict()
    for unit in ("image", "class"):
        if f"max_dets_per_{unit}" in saved:
            cap = f"at most {saved[f'max_dets_per_{unit}']} per {unit}"
    if "headline_max_dets" in saved:
        cap += f" ({saved['headline_max_dets']} for AP itself)"
    by = "" if result.eval_backend.name == "native" else f", by {' '.join(result.eval_backend)}"
    print_line(f"{result.iou_type}, {scored_as(result)}, {cap}{by}", bold=True)
    for kind in ("AP", "AR"):
        metrics = {name: value for name, value in result.metrics.items() if name.startswith(kind)}
        if not result.framework_metrics or any(value is not None for value in metrics.values()):
            print_table(list(metrics), [list(metrics.values())])
    if result.framework_metrics:
        _show_own_keys(result, result.framework_metrics)

    micro, macro = result.fixed.micro, result.fixed.macro
    print_table(
        ["", *COUNT_HEADINGS.values()],
        [
            ["micro", micro.tp, micro.fp, micro.fn, micro.precision, micro.recall, micro.f1],
            ["macro", "", "", "", macro.precision, macro.recall, macro.f1],
        ],
        title=f"At {describe_thresholds(result.fixed)}",
    )

    classes = saved["per_class"]
    shown = [row for row in classes if row["objects"] or row["detections"]]
    print_records(_CLASS_COLUMNS, shown, title="Per class")
    if len(shown) < len(classes):
        print_line(f"Not shown: {len(classes) - len(shown)} of {len(classes)} classes, with no object or detection.")
    if result.other_outputs:
        show_outputs({result.iou_type: result, **result.other_outputs})
    _show_slices(saved.get("slices", []), benchmark_named(result.rules).headline)


def show_outputs(results: Mapping[Any, Result]) -> None:
    """Print the main metrics of a run's boxes, masks and keypoints side by side."""
    rows = [
        [name, *(each.metrics[key] for key in ("AP", "AP50", "AP75")), each.fixed.micro.f1]
        for name, each in results.items()
    ]
    print_table(["", "AP", "AP50", "AP75", "F1"], rows, title="Each output of the model")


def _show_slices(slices: list[dict[str, Any]], headline: str) -> None:
    for by, group in groupby(slices, key=lambda each: each["by"]):
        rows = []
        for each in group:
            ap = each["metrics"][headline], _interval(each["intervals"][headline])
            rates = [each["fixed"]["micro"][rate] for rate in ("precision", "recall", "f1")]
            rows.append(
                [each["value"], each["images"], each["objects"], *ap, *rates, _interval(each["intervals"]["f1"])]
            )
        header = [by, "images", "objects", headline, "95% interval", "precision", "recall", "F1", "95% interval"]
        print_table(header, rows, title=f"By {by}")
    if few := sum(each["few_images"] for each in slices):
        print_line(f"In {counted(few, 'slice')}, too few images hold objects for the intervals to be trusted.")


def _interval(ends: list[float] | None) -> str:
    return "-" if ends is None else f"{ends[0]:.3f} to {ends[1]:.3f}"


def _show_own_keys(result: Result, own: dict[str, Any]) -> None:
    benchmark = benchmark_named(result.rules)
    rows = [[key, own[key]] for key in overall_keys(benchmark, result.iou_type)]
    if any(key not in result.metrics or result.metrics[key] != value for key, value in rows):
        print_table(["key", "value"], rows, title=f"As {benchmark.name} names them")
    if own.get("pr_confidence") is not None:
        print_line(f"It reads P and R at a confidence of {own['pr_confidence']:.3f}, which it does not print.")
        print_line()
