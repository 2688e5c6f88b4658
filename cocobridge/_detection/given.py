"""A run before it is read, which an `Evaluator` can stand in for."""

from dataclasses import replace
from typing import Any, NamedTuple

from cocobridge._detection.evaluation import Scoring
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions


class Given(NamedTuple):
    ground_truth: Any
    predictions: Any
    options: InputOptions
    scoring: Scoring

    def unpacked(self) -> "Given":
        """Put an evaluator's batches in its place. They are read by its options, but for those that the caller sets."""
        holder = self.ground_truth if self.predictions is None else self.predictions
        if not is_evaluator(holder):
            if self.predictions is None:
                raise OptionError("Give the predictions after the ground truth, or an Evaluator that holds both.")
            return self
        own: Given = holder._given()
        usual = vars(InputOptions())
        changed = {name: value for name, value in vars(self.options).items() if value is not usual[name]}
        return Given(
            own.ground_truth if holder is self.ground_truth else self.ground_truth,
            own.predictions,
            replace(own.options, **changed),
            self.scoring,
        )


def is_evaluator(value: object) -> bool:
    return hasattr(type(value), "_given")
