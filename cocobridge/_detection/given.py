"""A run before it is read, which an `Evaluator` can stand in for."""

from dataclasses import fields, replace
from typing import Any, NamedTuple, TypeVar

from cocobridge._detection.evaluation import Scoring
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions

Settings = TypeVar("Settings", InputOptions, Scoring)


class Given(NamedTuple):
    ground_truth: Any
    predictions: Any
    options: InputOptions
    scoring: Scoring

    def unpacked(self) -> "Given":
        """Put an evaluator's batches in its place. Its settings hold wherever the caller's are the defaults."""
        holder = self.ground_truth if self.predictions is None else self.predictions
        if not is_evaluator(holder):
            if self.predictions is None:
                raise OptionError("Give the predictions after the ground truth, or an Evaluator that holds both.")
            return self
        own: Given = holder._given()
        return Given(
            own.ground_truth if holder is self.ground_truth else self.ground_truth,
            own.predictions,
            _overruled(own.options, self.options, InputOptions(iou_type="bbox")),
            _overruled(own.scoring, self.scoring, Scoring()),
        )


def is_evaluator(value: object) -> bool:
    return hasattr(type(value), "_given")


def _overruled(own: Settings, given: Settings, defaults: Settings) -> Settings:
    values = {each.name: (getattr(given, each.name), getattr(defaults, each.name)) for each in fields(given)}
    changed = {
        name: value for name, (value, usual) in values.items() if type(value) is not type(usual) or value != usual
    }
    return replace(own, **changed)
