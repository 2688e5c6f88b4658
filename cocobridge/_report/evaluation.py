"""Print a `Result` in the terminal. Each section appears only if the result has the data for it."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from cocobridge._core.counts import OperatingPoint, describe_thresholds
from cocobridge._core.errors import counted
from cocobridge._core.result import Result
from cocobridge._core.tables import records
from cocobridge._report import tables
from cocobridge._report.terminal import (
    COUNT_HEADINGS,
    heading,
    interval_text,
    print_counting,
    print_line,
    print_records,
    print_table,
)
from cocobridge._tasks.detection.benchmarks import benchmark_named, overall_keys
from cocobridge._tasks.detection.benchmarks.benchmark import cap_in_words

_TOP = 5


def show_result(result: Result) -> None:
    declared = result._metric_set
    print_line(f"{result._title}{_on_the_cap(result._values)}", bold=True)
    families: dict[str, dict[str, float | None]] = {}
    for name, value in result.metrics.items():
        families.setdefault(metric.family if (metric := declared.named(name)) else "", {})[name] = value
    for metrics in families.values():
        if not result.framework_metrics or any(value is not None for value in metrics.values()):
            print_table(list(metrics), [list(metrics.values())], decimals=declared.decimals)
    if result.framework_metrics:
        _show_own_keys(result, result.framework_metrics)
    if result._operating_point:
        _show_operating_point(result._operating_point)
    _show_classes(result)
    if result._counts:
        _show_counting(result)
    for title, rows in (
        ("Most common confusions", tables.confusions(result, _TOP)),
        (f"Worst {declared.unit}s", tables.worst(result, _TOP)),
        (f"First {declared.previewed}", records(result._tables.get(declared.previewed, {}))[:_TOP]),
    ):
        if rows:
            columns = _that_fit(result, {key: key for key in rows[0]})
            print_records(columns, rows, title=title, decimals=declared.decimals)
    if result.other_outputs:
        show_outputs({result.iou_type: result, **result.other_outputs})
    _show_slices(result)


def show_outputs(results: Mapping[Any, Result]) -> None:
    """Print the main metrics of a run's boxes, masks and keypoints side by side."""
    names = side_by_side(next(iter(results.values())))
    rows = [[output, *(each._overall.get(name) for name in names)] for output, each in results.items()]
    title = f"Each output of the model{on_the_grid(next(iter(results.values())))}"
    print_table(["", *map(heading, names)], rows, title=title)


def side_by_side(result: Result) -> list[str]:
    """Name the compared metrics that fit in one row. The counting errors have their own table."""
    apart = result._values.get("counting", ())
    return [name for name in result._compared if name in result.metrics or name not in apart]


def on_the_grid(result: Result) -> str:
    """Return a suffix for the title of a table of APs, if their IoU thresholds or size ranges are not COCO's."""
    return f" ({result._values['grid']})" if "grid" in result._values else ""


def _that_fit(result: Result, columns: Mapping[str, str]) -> dict[str, str]:
    """Drop the metrics that the task does not compare, because a row has no room for all of them."""
    others = () if result._operating_point else result.metrics.keys() - result._compared
    return {key: title for key, title in columns.items() if key not in others}


def _on_the_cap(values: Mapping[str, Any]) -> str:
    """Say how many detections AP uses, and which backend computed it."""
    if "max_dets" not in values:
        return ""
    cap, backend = cap_in_words(values), values["eval_backend"]
    return f", {cap}" if backend["name"] == "native" else f", {cap}, computed by {backend['name']} {backend['version']}"


def _show_own_keys(result: Result, own: dict[str, Any]) -> None:
    benchmark = benchmark_named(result.rules)
    rows = [[key, own[key]] for key in overall_keys(benchmark, result.iou_type)]
    if any(key not in result.metrics or result.metrics[key] != value for key, value in rows):
        print_table(["key", "value"], rows, title=f"The metrics under {benchmark.name}'s own names")
    if own.get("pr_confidence") is not None:
        print_line(f"The framework reports precision and recall at a confidence of {own['pr_confidence']:.3f}.")
        print_line("It does not print that confidence.")
        print_line()


def _show_operating_point(point: OperatingPoint) -> None:
    micro, macro = point.micro, point.macro
    print_table(
        ["", *COUNT_HEADINGS.values()],
        [
            ["micro", micro.tp, micro.fp, micro.fn, micro.precision, micro.recall, micro.f1],
            ["macro", "", "", "", macro.precision, macro.recall, macro.f1],
        ],
        title=f"At {describe_thresholds(point)}",
    )


def _show_classes(result: Result) -> None:
    if not (listed := result._classes):
        return
    shown, apart = tables.classes(result), ("id", "name", *result._values.get("counting", ()))
    columns = {"name": "class"} | {key: heading(key) for key in listed[0] if key not in apart}
    if result._operating_point:  # All of detection's columns would not fit.
        declared = result._metric_set
        family = getattr(declared.named(declared.headline), "family", "AP")
        alike = [each.name for each in declared.declared if each.family == family] if family not in ("", "AP") else []
        averages = dict.fromkeys(alike or ["AP", "AP50", declared.headline])
        columns = {key: columns[key] for key in ("name", "objects", *averages, *COUNT_HEADINGS) if key in columns}
    columns = _that_fit(result, columns)
    print_records(columns, shown, title=f"Per class{on_the_grid(result)}", decimals=result._metric_set.decimals)
    if hidden := len(listed) - len(shown):
        or_else = " or are not scored" if result.framework_metrics else ""
        print_line(f"Not shown: {hidden} of {len(listed)} classes, which appear in neither input{or_else}.")
        print_line()


def _show_counting(result: Result) -> None:
    rows = sorted(tables.classes(result), key=lambda row: -(row["MAE"] or 0))
    title = "Counting error per image" + (f", with the {_TOP} worst classes" if len(rows) > _TOP else "")
    print_counting([("all", result.counting), *((row["name"], row) for row in rows[:_TOP] if len(rows) > 1)], title)


def _show_slices(result: Result) -> None:
    declared, slices = result._metric_set, result._values.get("slices", ())
    for by, group in groupby(slices, key=lambda each: each["by"]):
        rows = []
        for each in group:
            values = declared.overall(each)
            cells = [
                (by, each["value"]),
                *((key, each[key]) for key in (f"{declared.unit}s", "objects") if key in each),
            ]
            for name in _for_slices(result):
                cells.append((heading(name), values[name]))
                if name in declared.main:
                    cells.append(("95% interval", interval_text(each["intervals"][name], declared.decimals)))
            rows.append(cells)
        header = [title for title, _ in rows[0]]
        print_table(
            header,
            [[cell for _, cell in row] for row in rows],
            title=f"By {by}{on_the_grid(result)}",
            decimals=declared.decimals,
        )
    if few := sum(each["few_images"] for each in slices):
        print_line(f"In {counted(few, 'slice')}, there are too few {declared.unit}s for the intervals to be trusted.")


def _for_slices(result: Result) -> list[str]:
    """List the headline metric first. For detection, only the metrics at the operating point fit beside it."""
    others = [name for name in side_by_side(result) if not (result._operating_point and name in result.metrics)]
    return list(dict.fromkeys([result._metric_set.headline, *others]))
