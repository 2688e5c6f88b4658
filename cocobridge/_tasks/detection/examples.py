"""Choose the few images that show most kinds of error."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._tasks.detection.errors.confusion import confusion
from cocobridge._tasks.detection.errors.weak_slices import counts_by_image
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.plotted import under_threshold

TOP_CONFUSIONS = 10
_WORST = 12


class _Errors(NamedTuple):
    """Errors in groups. Each group needs one example, preferably the one with the highest weight."""

    group: Ints
    image: Ints
    weight: Floats


def example_images(runs: Sequence[Evaluation], also: Sequence[int], enough: int) -> tuple[list[int], int]:
    """Choose example images, with the most important first.

    Also return how many of the first images it takes to show every class, error type and top confusion. The images in
    `also` come after those. Further images are added until the list has `enough`.
    """
    chosen: dict[int, None] = {}
    needed, wanted = zip(*(_errors_to_show(run, runs[0]) for run in runs), strict=True)

    def cover(by_run: Sequence[Sequence[_Errors]]) -> None:
        for errors in chain.from_iterable(zip(*by_run, strict=True)):
            for images in _by_group(errors):
                if chosen.keys().isdisjoint(images):
                    chosen[images[0]] = None

    cover(needed)
    necessary = len(chosen)
    chosen |= dict.fromkeys(also)
    worst = np.transpose([_worst(run) for run in runs]).ravel().tolist()
    chosen |= dict.fromkeys(image for image in worst[: _WORST * len(runs)] if image >= 0)
    least = len(chosen)
    cover(wanted)
    chosen |= dict.fromkeys(image for image in worst[: enough * len(runs)] if image >= 0)
    return list(chosen)[: max(least, enough)], necessary


def telling(run: Evaluation) -> Bools:
    """Mark the detections that count, and the lower-scoring ones that show why an object was missed."""
    marked, target = run.kept | run.verdicts.true, run.error_types.target
    aimed = np.flatnonzero(run.verdicts.false & (target >= 0))
    aimed = aimed[np.argsort(-run.predictions.score[aimed], kind="stable")]
    marked[aimed[np.unique(target[aimed], return_index=True)[1]]] = True
    return marked


def _errors_to_show(run: Evaluation, first: Evaluation) -> tuple[list[_Errors], list[_Errors]]:
    """Return those that must be shown, and those that it is good to show."""
    gt, found, cells = run.gt, run.predictions, confusion(run)
    false, missed, size = run.kept & run.verdicts.false, run.verdicts.countable & ~run.found, gt.area

    def of_detections(group: Ints, rows: Ints | Bools = false) -> _Errors:
        return _Errors(group, found.image[rows], found.score[rows])

    def of_objects(group: Ints, rows: Bools = missed) -> _Errors:
        return _Errors(group[rows], gt.image[rows], size[rows])

    by_class = of_detections(found.label[false]), of_objects(gt.label)
    pair = cells.taken_for * len(gt.classes) + found.label[cells.mixed]
    pairs, counts = np.unique(pair, return_counts=True)
    top = np.isin(pair, pairs[np.argsort(-counts, kind="stable")[:TOP_CONFUSIONS]])
    faultless = run.found & np.array([each.fp + each.fn == 0 for each in run.counts], dtype=bool)[gt.label]
    needed = [
        of_detections(pair[top], cells.mixed[top]),
        _Errors._make(map(np.concatenate, zip(*by_class, strict=True))),
        of_detections(run.error_types.kind[false]),
        of_objects(under_threshold(run).astype(np.int64), run.error_types.missed(run.kept)),
        of_objects(gt.label, faultless),
    ]
    changed = of_objects(2 * gt.label + run.found, run.found != first.found)
    return needed, [*by_class, of_detections(pair, cells.mixed), changed]


def _by_group(errors: _Errors) -> Iterator[list[int]]:
    """Yield each group's images, heaviest first. The smallest groups come first, since they leave least choice."""
    order = np.lexsort((-errors.weight, errors.group))
    groups = np.split(errors.image[order], np.flatnonzero(np.diff(errors.group[order])) + 1)
    return (images.tolist() for images in sorted(groups, key=len) if len(images))


def _worst(run: Evaluation) -> Ints:
    """Order the images by their errors, with -1 for those that have none."""
    objects, tp, fp = counts_by_image(run)
    errors = objects - tp + fp
    order = np.argsort(-errors, kind="stable")
    return np.where(errors[order] > 0, order, -1)
