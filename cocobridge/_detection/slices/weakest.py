"""The slices in which a run does clearly worse than in the rest."""

from statistics import NormalDist

import numpy as np

from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.slices.fields import IN_PIXELS, attribute_names, field_named, in_fractions
from cocobridge._detection.slices.partition import Slice, partition
from cocobridge._model.arrays import Bools, Floats
from cocobridge._model.tables import Table, pick

_BUILT_IN = ("size", "aspect", "edge", "crowding")
_MOST_VALUES = 50
"""A field with more is a name or an id."""
_FALSE_ALARMS = 0.01
"""The chance that any slice is listed, if none is worse than the rest."""
_SMALLEST_GAP = 0.05
_COLUMNS = ("images", "objects", "figure", "rest")


def weakest_slices(run: Evaluation) -> Table:
    """Judge slices of images by F1 and slices of objects by recall. Those that lose most objects come first."""
    built_in = [name for name in _BUILT_IN if name not in IN_PIXELS or not in_fractions(run.gt)]
    names = dict.fromkeys([*attribute_names(run.gt), *built_in])
    cuts = (partition(field_named(name, run.matcher), most=_MOST_VALUES) for name in names)
    slices = [each for cut in cuts if cut and len(cut) > 1 for each in cut]
    limit = NormalDist().inv_cdf(_FALSE_ALARMS / max(len(slices), 1))
    gt, image, verdicts = run.gt, run.predictions.image, run.verdicts
    objects, tp, fp = (
        np.bincount(rows, minlength=len(gt.images))
        for rows in (gt.image[verdicts.countable], gt.image[run.found], image[run.kept & verdicts.false])
    )
    weak: list[tuple[Slice, float, float, float, float]] = []
    for each in slices:
        held = np.bincount(gt.image[verdicts.countable & _objects(each, run)], minlength=len(gt.images))
        if each.field.of_images:
            whole = np.array([2 * tp, tp + fp + objects], dtype=np.float64)
            part = whole * each.rows
        else:
            whole = np.array([tp, objects], dtype=np.float64)
            part = np.array([np.bincount(gt.image[run.found & each.rows], minlength=len(gt.images)), held])
        if held.any() and part[1].sum() < whole[1].sum():
            figure, rest = (np.divide(*counts.sum(axis=1)) for counts in (part, whole - part))
            if rest - figure >= _SMALLEST_GAP and _standard_score(part, whole) < limit:
                images = np.count_nonzero(each.rows if each.field.of_images else held)
                weak.append((each, int(images), held.sum(), figure, rest))
    weak.sort(key=lambda row: row[2] * (row[3] - row[4]))
    return {
        "by": pick([row[0].field.name for row in weak]),
        "value": pick([row[0].value for row in weak]),
        "metric": pick(["f1" if row[0].field.of_images else "recall" for row in weak]),
        **{name: np.array([row[place] for row in weak]) for place, name in enumerate(_COLUMNS, 1)},
    }


def _objects(each: Slice, run: Evaluation) -> Bools:
    return each.rows[run.gt.image] if each.field.of_images else each.rows


def _standard_score(part: Floats, whole: Floats) -> float:
    """Test that the slice's rate is the common one. Both hold each image's numerator and denominator.

    The spread is taken over images, since the objects of one image tend to be found or missed together.
    """
    rate, share = whole[0].sum() / whole[1].sum(), part[1].sum() / whole[1].sum()
    by_image = (part[0] - rate * part[1]) - share * (whole[0] - rate * whole[1])
    return float(by_image.sum() / (np.sqrt(np.square(by_image).sum()) or 1))
