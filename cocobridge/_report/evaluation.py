"""A `Result` in the terminal."""

from cocobridge._metrics.result import Result, describe_thresholds
from cocobridge._report.terminal import print_line, print_table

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
    by = "" if result.eval_backend.name == "native" else f", by {' '.join(result.eval_backend)}"
    print_line(f"{result.iou_type}, {result.rules} rules, {cap}{by}", bold=True)
    for kind in ("AP", "AR"):
        metrics = {name: value for name, value in result.metrics.items() if name.startswith(kind)}
        print_table(list(metrics), [list(metrics.values())])

    micro, macro = result.fixed.micro, result.fixed.macro
    print_table(
        ["", "TP", "FP", "FN", "precision", "recall", "F1"],
        [
            ["micro", micro.tp, micro.fp, micro.fn, micro.precision, micro.recall, micro.f1],
            ["macro", "", "", "", macro.precision, macro.recall, macro.f1],
        ],
        title=f"At {describe_thresholds(result.fixed)}",
    )

    classes = result.to_dict()["per_class"]
    shown = [row for row in classes if row["objects"] or row["detections"]]
    print_table(
        list(_CLASS_COLUMNS.values()), [[row[key] for key in _CLASS_COLUMNS] for row in shown], title="Per class"
    )
    if len(shown) < len(classes):
        print_line(f"Not shown: {len(classes) - len(shown)} of {len(classes)} classes, with no object or detection.")
