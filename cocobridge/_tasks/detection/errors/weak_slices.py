"""The slices in which a run does clearly worse than in the rest."""

from statistics import NormalDist
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.slices import MOST_VALUES, partition
from cocobridge._core.tables import Table, pick
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.slices import attribute_names, usual_fields

_FALSE_ALARMS = 0.01
"""The chance that any slice is listed, if none is worse than the rest."""
_SMALLEST_GAP = 0.05


def weakest_slices(run: Evaluation) -> Table:
    """Test slices of images by F1, and slices of objects by recall.

    The slices that lose the most objects come first.
    """
    gt, (objects, tp, fp) = run.gt, counts_by_image(run)
    names = dict.fromkeys([*attribute_names(gt), *usual_fields(gt)])
    cuts = (partition(run.field_named(name), MOST_VALUES) for name in names)
    slices = [each for cut in cuts if cut and len(cut) > 1 for each in cut]
    limit = NormalDist().inv_cdf(_FALSE_ALARMS / max(len(slices), 1))
    weak: list[dict[str, Any]] = []
    for each in slices:
        if each.field.of_images:
            metric, held, images = "f1", objects * each.rows, each.rows
            whole = np.array([2 * tp, tp + fp + objects], dtype=np.float64)
            part = whole * each.rows
        else:
            held = np.bincount(gt.image[run.verdicts.countable & each.rows], minlength=len(gt.images))
            metric, images = "recall", held > 0
            whole = np.array([tp, objects], dtype=np.float64)
            part = np.array([np.bincount(gt.image[run.found & each.rows], minlength=len(gt.images)), held])
        if held.any() and part[1].sum() < whole[1].sum():
            value, rest = (np.divide(*counts.sum(axis=1)) for counts in (part, whole - part))
            if rest - value >= _SMALLEST_GAP and _standard_score(part, whole) < limit:
                row = {"by": each.field.name, "value": each.value, "metric": metric}
                weak.append(row | {"images": images.sum(), "objects": held.sum(), "figure": value, "rest": rest})
    weak.sort(key=lambda row: row["objects"] * (row["figure"] - row["rest"]))
    words = {name: pick([row[name] for row in weak]) for name in ("by", "value", "metric")}
    return words | {name: np.array([row[name] for row in weak]) for name in ("images", "objects", "figure", "rest")}


def _standard_score(part: Floats, whole: Floats) -> float:
    """Return the z-score of the slice's rate against the overall rate.

    `part` and `whole` hold each image's numerator and denominator.

    The variance is taken over images, since the objects of one image tend to be found or missed together.
    """
    rate, share = whole[0].sum() / whole[1].sum(), part[1].sum() / whole[1].sum()
    by_image = (part[0] - rate * part[1]) - share * (whole[0] - rate * whole[1])
    return float(by_image.sum() / (np.sqrt(np.square(by_image).sum()) or 1))


def counts_by_image(run: Evaluation) -> tuple[Ints, Ints, Ints]:
    """Count the objects to find, and the true and the false positives at the operating point."""
    gt, verdicts = run.gt, run.verdicts
    rows = gt.image[verdicts.countable], gt.image[run.found], run.predictions.image[run.kept & verdicts.false]
    objects, tp, fp = (np.bincount(each, minlength=len(gt.images)) for each in rows)
    return objects, tp, fp
