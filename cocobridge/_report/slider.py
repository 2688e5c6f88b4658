"""The counts behind the page's slider, at each of its positions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cocobridge._model.arrays import Bools, Floats
from cocobridge._report.views import RunView, score_range

_STEPS = 100


def slider_data(runs: Sequence[RunView]) -> dict[str, Any]:
    """The positions are even steps, and each run's own threshold. `tp` and `fp` are by label and then by position."""
    low, high = score_range(runs)
    own = [at for run in runs if isinstance(at := run.result.fixed.score_threshold, float)]
    thresholds = sorted({*(float(f"{at:.6g}") for at in np.linspace(low, high, _STEPS + 1)), *own})
    return {
        "range": [low, high],
        "thresholds": thresholds,
        "start": thresholds.index(own[0]) if own else len(thresholds) // 2,
        "objects": [row["objects"] for row in runs[0].classes],
        "runs": [
            {
                "tp": _at_or_above(run, run.verdicts.true, np.array(thresholds)),
                "fp": _at_or_above(run, run.verdicts.false, np.array(thresholds)),
            }
            for run in runs
        ],
    }


def _at_or_above(run: RunView, marked: Bools, thresholds: Floats) -> Any:
    detections, shape = run.matcher.detections, (len(run.classes), len(thresholds) + 1)
    reached = np.searchsorted(thresholds, detections.score[marked], side="right")
    counts = np.bincount(detections.label[marked] * shape[1] + reached, minlength=shape[0] * shape[1]).reshape(shape)
    return counts[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:].tolist()
