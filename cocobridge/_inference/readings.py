"""The scoring options that follow from how a model was trained, where the caller has given none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.findings import Finding, Fix
from cocobridge._inference.adapters.base import Adapter
from cocobridge._io.mapping.classes import folded
from cocobridge._io.samples.pairing import Dataset


@dataclass(frozen=True)
class Reading:
    """One interpretation of a model's output, as the scoring options that it needs."""

    options: Fix = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    refuted_by: str | None = None
    """The code of the stop or warning that shows this interpretation to be wrong."""


def readings_for(adapter: Adapter, task: Any, truth: Dataset) -> list[Reading]:
    """Return the likely interpretation, and a second one if the model leaves it open."""
    if adapter.task == "depth" and not task.given.keys() & {"inverse", "align"}:
        readings = (_relative_depth() if inverse else Reading() for inverse in adapter.inverse_depth)
        return [replace(each, refuted_by="depth-inverted") for each in readings]
    if adapter.task == "semantic" and adapter.reduces_labels and _may_hold_raw_labels(task, truth):
        return _reduced_labels(adapter, task)
    return [Reading()]


def _relative_depth() -> Reading:
    options = {"inverse": True, "align": "scale-shift"}
    message = (
        "The model predicts relative inverse depth, so each map was scaled and shifted to fit its ground truth. The "
        "metrics therefore do not measure absolute depth. To score the saved maps in the same way, pass "
        f"{flag(inverse=True)} {flag(align='scale-shift')}."
    )
    return Reading(options, [Finding("relative-depth", message, options)])


def _may_hold_raw_labels(task: Any, truth: Dataset) -> bool:
    """Say whether the masks may hold unreduced labels. Colours, polygons and `label_mapping` define their own."""
    stated = task.given.keys() & {"reduce_zero_label", "labels", "binary", "colors"}
    return not stated and task.mapping is None and isinstance(truth.items[0], Path)


def _reduced_labels(adapter: Adapter, task: Any) -> list[Reading]:
    """Reduce the labels as the processor does, unless the masks turn out to be reduced already."""
    own, classes = {folded(name) for name in (adapter.names or {}).values()}, task.classes
    shared = {number for number, name in classes.items() if folded(name) in own}
    names_class_zero = 0 in classes and (0 not in shared if shared else len(classes) == len(own) + 1)
    options: dict[str, Any] = {"reduce_zero_label": True}
    advice = f"To score the saved maps in the same way, pass {flag(reduce_zero_label=True)}"
    if names_class_zero:
        options["names"] = {number - 1: name for number, name in classes.items() if number > 0}
        advice += f", and {flag('names', 'FILE')} with a list that leaves out {classes[0]!r}"
    message = (
        "The model's processor has do_reduce_labels, so the value 0 in the masks is ignored and their classes start at "
        f"1. {advice}. To use the masks as they are, pass {flag(reduce_zero_label=False)}."
    )
    reduced = Reading(options, [Finding("labels-reduced", message)], "labels-off-by-one")
    return [reduced] if names_class_zero else [reduced, Reading()]
