"""Choose the images that a model is run on, by `where` and `limit`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools
from cocobridge._core.conditions import as_texts, narrowed, slice_meeting
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding, Fix
from cocobridge._core.options import Conditions
from cocobridge._core.slices import Slice, field_of
from cocobridge._core.task import Run

RunT = TypeVar("RunT", bound=Run)


@dataclass(frozen=True)
class Part:
    """The images to run on. A condition on objects skips no image, because a false positive can be on any image."""

    chosen: Bools
    """Whether each image of the ground truth is chosen."""
    conditions: Sequence[str] = ()
    on_objects: Sequence[str] = ()
    """The conditions that are about objects, which are applied in scoring."""

    @staticmethod
    def of(count: int, where: Conditions | None, limit: int | None, without_predictions: Callable[[], Run]) -> "Part":
        """Choose the first `limit` of the `count` images that meet the conditions, as judged on the whole data set."""
        chosen, conditions, on_objects = np.ones(count, dtype=bool), as_texts(where), []
        if conditions:
            run = without_predictions()
            slices = {text: slice_meeting(text, run) for text in conditions}
            on_objects = [text for text, each in slices.items() if not each.field.of_images]
            chosen = np.all([chosen, *(each.rows for each in slices.values() if each.field.of_images)], axis=0)
            if not chosen.any():
                narrowed(run, conditions)  # This raises the error that no image meets them.
        return Part(chosen & (np.cumsum(chosen) <= (limit or count)), conditions, on_objects)

    @property
    def is_whole(self) -> bool:
        return bool(self.chosen.all())

    @property
    def options(self) -> Fix:
        """What changes in the task's options to score the model on these images. `narrow` then does the rest."""
        return {"where": None} | ({} if self.is_whole else {"images": "predicted"})

    def narrow(self, run: RunT) -> RunT:
        """Apply the conditions on objects, and record them all as `evaluate` would."""
        if not self.conditions:
            return run
        every_image = Slice(field_of("", [True] * len(run.units)), "", np.array([True]))
        return run.within([every_image, *(slice_meeting(text, run) for text in self.on_objects)], self.conditions)

    def findings(self) -> list[Finding]:
        message = (
            f"The model ran on {self.chosen.sum():,} of the {counted(len(self.chosen), 'image')}, and the metrics "
            f"cover only those. To score the saved predictions with evaluate, pass {flag(images='predicted')}."
        )
        return [] if self.is_whole else [Finding("some-images", message)]
