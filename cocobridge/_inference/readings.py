"""The scoring options that follow from how a model was trained, where the caller has given none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.findings import Finding, Fix
from cocobridge._inference.adapters.base import Adapter
from cocobridge._io.samples.pairing import Dataset
from cocobridge._tasks.common.spellings import folded


@dataclass(frozen=True)
class Reading:
    options: Fix = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    refuted_by: str | None = None
    """The code of the stop or warning which shows that the other reading is meant."""


def readings_for(adapter: Adapter, task: Any, truth: Dataset) -> list[Reading]:
    """Return the likely reading, and a second one where the model leaves it open. The `task` has read the `truth`."""
    if adapter.task == "depth" and not task.given.keys() & {"inverse", "align"}:
        readings = (_relative_depth() if inverse else Reading() for inverse in adapter.inverse_depth)
        return [replace(each, refuted_by="depth-inverted") for each in readings]
    if adapter.task == "semantic" and adapter.reduces_labels and _may_hold_raw_labels(task, truth):
        return _reduced_labels(adapter, task)
    return [Reading()]


def _relative_depth() -> Reading:
    options = {"inverse": True, "align": "scale-shift"}
    message = (
        "The model predicts relative inverse depth, so each map was fitted to its truth, and the metrics are no "
        f"measure of metric depth. To score the saved maps alike, pass {flag(inverse=True)} "
        f"{flag(align='scale-shift')}."
    )
    return Reading(options, [Finding("relative-depth", message, options)])


def _may_hold_raw_labels(task: Any, truth: Dataset) -> bool:
    """Colours, polygons and a data.yaml's `label_mapping` each say for themselves what the classes are."""
    stated = task.given.keys() & {"reduce_zero_label", "labels", "binary", "colors"}
    return not stated and task.mapping is None and isinstance(truth.items[0], Path)


def _reduced_labels(adapter: Adapter, task: Any) -> list[Reading]:
    """The masks are taken as the processor takes them, unless they turn out to have been saved already reduced."""
    own, classes = {folded(name) for name in (adapter.names or {}).values()}, task.classes
    shared = {number for number, name in classes.items() if folded(name) in own}
    names_class_zero = 0 in classes and (0 not in shared if shared else len(classes) == len(own) + 1)
    options: dict[str, Any] = {"reduce_zero_label": True}
    advice = f"To score the saved maps alike, pass {flag(reduce_zero_label=True)}"
    if names_class_zero:
        options["names"] = {number - 1: name for number, name in classes.items() if number > 0}
        advice += f", and {flag('names', 'FILE')} without {classes[0]!r}"
    message = (
        "The model's processor has do_reduce_labels, so the masks' 0 is ignored and their classes start at 1. "
        f"{advice}. To take the masks as they are, pass {flag(reduce_zero_label=False)}."
    )
    reduced = Reading(options, [Finding("labels-reduced", message)], "labels-off-by-one")
    return [reduced] if names_class_zero else [reduced, Reading()]
