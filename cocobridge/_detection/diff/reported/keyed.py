"""Figures under a framework's keys: a dict, a JSON object, or a row of a CSV file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, get_args

from cocobridge._benchmarks.keys import AP_NAMES, class_key, keys_of, scale_of
from cocobridge._detection.diff.reported.report import Figure, Report, Slot, fraction
from cocobridge._model.options import IouType

_FRAMEWORKS = ("ultralytics", "detectron2", "mmdet", "sahi", "torchmetrics", "supervision", "voc", "coco", "libreyolo")
"""Of those that know equally many of the keys, the first is taken."""

_ALSO = {
    "coco": {"mAP": "AP", "mAP50": "AP50", "mAP75": "AP75", "mAP50-95": "AP"},
    "ultralytics": {"precision": "precision", "recall": "recall", "mAP50": "AP50", "mAP50-95": "AP"},
    "supervision": dict(zip(("small", "medium", "large"), AP_NAMES[3:], strict=True)),
    "libreyolo": {"mAP": "AP"},
}
"""Keys that people type, or that a framework uses further inside."""

_LIKE_A_METRIC = re.compile(r"m?a[pr][-@_ .:\d]*[sml]?", re.IGNORECASE)

_MISNOMERS = {
    "mmdet": ("_precision", "MMDetection's <class>_precision is that class's AP."),
    "libreyolo": ("precision", "LibreYOLO's precision is AP, and its recall is AR100."),
}


def read_keyed(
    record: Mapping[Any, Any], iou_type: IouType, names: Sequence[str], against: str | None = None, places: int = 3
) -> list[Report]:
    """Return a report per data set in the record. Figures are taken to have `places` decimals, or as many as shown."""
    if "AP" in record and any(str(key).startswith("AP-") for key in record):  # One task of Detectron2's.
        record = {iou_type: record}
    others = set(get_args(IouType)) - {iou_type}
    flat = {path: value for path, value in _flatten(record) if others.isdisjoint(path.split("/")[:-1])}
    framework = _recognise(flat, against)
    known = _keys(framework, iou_type)
    slots: dict[str, Slot] = {key: (metric, None) for key, metric in known.items()}
    if iou_type == "bbox" and any(path.endswith(("(M)", "segm_mAP")) for path in flat):
        # Beside masks, LibreYOLO's plain keys and MMDetection's class keys hold the masks' figures.
        slots = {key: slot for key, slot in slots.items() if framework != "libreyolo" or key.endswith("(B)")}
        names = () if framework == "mmdet" else names
    if per_class := class_key(framework, iou_type):
        slots = {_stem(per_class[0]).format(name): (per_class[1], name) for name in names} | slots
    by_data_set: dict[str, dict[Slot, float]] = defaultdict(dict)
    notes: dict[str, None] = {}
    for path, value in flat.items():
        if (key := next((each for each in _endings(path) if each in slots), None)) is not None:
            by_data_set[path.removesuffix(key)][slots[key]] = value
            if framework in _MISNOMERS and _MISNOMERS[framework][0] in key:
                notes[_MISNOMERS[framework][1]] = None
    unread = tuple(path for path in flat if _LIKE_A_METRIC.fullmatch(path) and path not in known)
    when = next((f"{key} {record[key]}" for key in ("epoch", "iteration", "step") if key in record), "")
    return [
        Report(
            framework,
            _figures(values, scale_of(framework), places),
            label=f"{when} {prefix.rstrip('/') * (len(by_data_set) > 1)}".strip(),
            poses=any(path.endswith("(P)") for path in flat),
            notes=tuple(notes),
            unread=unread,
        )
        for prefix, values in by_data_set.items()
    ]


def _flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 6) -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}/", depth - 1) if depth else ()
        elif (number := fraction(value)) is not None:
            yield prefix + str(key).strip(), number


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 6, 0), len(parts))]


def _stem(key: str) -> str:
    """Drop the prefix, which users may set."""
    return key.removeprefix("metrics/").removeprefix("coco/")


def _keys(framework: str, iou_type: IouType) -> dict[str, str]:
    if framework == "voc":
        return {"pascal_voc/mAP": "AP50"} if iou_type == "bbox" else {}
    keys = {_stem(key): metric for key, metric in keys_of(framework, iou_type).items()}
    if framework == "torchmetrics":  # With two IoU types at once, its keys start with the type.
        keys |= {f"{iou_type}_{key}": metric for key, metric in keys.items()}
    return _ALSO.get(framework, {}) | keys


def _recognise(flat: Mapping[str, float], against: str | None) -> str:
    if any("pascal_voc/" in path for path in flat):
        return "voc"
    endings = {ending for path in flat for ending in _endings(path)}

    def known(framework: str) -> int:
        return max(len(endings & _keys(framework, iou_type).keys()) for iou_type in get_args(IouType))

    return max((against, *_FRAMEWORKS) if against else _FRAMEWORKS, key=known)


def _figures(values: Mapping[Slot, float], scale: int, places: int) -> dict[Slot, Figure]:
    """The longest figure tells the rounding of all, since the others may have lost zeros."""
    scale = 100 if max(values.values()) > 1 + 1e-6 else scale
    shown = max(-int(Decimal(repr(value)).as_tuple().exponent) for value in values.values())
    rounding = 0.5 * min(10.0**-shown / scale, 10.0**-places)
    return {slot: Figure(value / scale, rounding) for slot, value in values.items()}
