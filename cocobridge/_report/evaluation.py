"""A `Result` in the terminal."""

from typing import Any

from cocobridge._benchmarks import benchmark_named, overall_keys
from cocobridge._detection.result import Result, describe_thresholds, scored_as
from cocobridge._report.terminal import print_line, print_records, print_table

_CLASS_COLUMNS = {
    "name": "class",
    "objects": "objects",
    "AP": "AP",
    "AP50": "AP50",
    "tp": "TP",
    "fp": "FP",
    "fn": "FN",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}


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
        ["", "TP", "FP", "FN", "precision", "recall", "F1"],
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


def _show_own_keys(result: Result, own: dict[str, Any]) -> None:
    benchmark = benchmark_named(result.rules)
    rows = [[key, own[key]] for key in overall_keys(benchmark, result.iou_type)]
    if any(key not in result.metrics or result.metrics[key] != value for key, value in rows):
        print_table(["key", "value"], rows, title=f"As {benchmark.name} names them")
    if own.get("pr_confidence") is not None:
        print_line(f"It reads P and R at a confidence of {own['pr_confidence']:.3f}, which it does not print.")
        print_line()
