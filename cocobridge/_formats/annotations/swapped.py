"""Notice predictions that were given as the ground truth, in the formats that serve for both."""

import numpy as np

from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions
from cocobridge._model.places import Where


def refuse_scores(scores: Floats, where: Where, options: InputOptions, name: str) -> None:
    """Ground truth may have a column for the score, but only detections have anything but 1, 0 or -1 there."""
    scored = ~np.isin(scores, (1, 0, -1)) & ~np.isnan(scores)
    if scored.any() and options.gt_format is None:
        row = int(scored.argmax())
        raise InputError(
            f"{where(row)} has the score {scores[row]:g}, like a detection, where ground truth is expected. Give the "
            f"ground truth first; or, if this is it, pass --gt-format {name}.",
            fix={"gt_format": name},
        )
