"""Each framework's way of scoring."""

from dataclasses import replace

from cocobridge._engine.rules import Rules
from cocobridge._model.errors import OptionError
from cocobridge._model.options import IouType


def preset(name: str, iou_type: IouType = "bbox", max_dets: int | None = None) -> Rules:
    """Return the rules called `name`; `max_dets` replaces their cap."""
    if name != "coco":
        raise OptionError(f"There are no rules called {name!r}.")
    rules = Rules()
    if iou_type == "keypoints":
        sizes = tuple(size for size in rules.size_ranges if size.name != "small")
        rules = replace(rules, size_ranges=sizes, max_dets=20, recall_caps=())
    return rules if max_dets is None else replace(rules, max_dets=max_dets, headline_max_dets=None)
