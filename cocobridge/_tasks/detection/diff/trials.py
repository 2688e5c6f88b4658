"""Other ways in which a framework may have been run on the same files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools
from cocobridge._core.errors import counted
from cocobridge._engine.matching import Matcher
from cocobridge._engine.ranking import among_best
from cocobridge._tasks.detection.diff.reported.report import Reported

_CUTS = (0.001, 0.005, 0.01, 0.02, 0.03, *(step / 20 for step in range(1, 20)))
_CAPS = (1, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000)


class Trial(NamedTuple):
    """One way in which the framework may have been run: on other data, or with other values of some rules."""

    what: str
    matcher: Matcher
    changes: Mapping[str, Any] = {}


def _image_subsets(matcher: Matcher, report: Reported) -> Iterator[Trial]:
    gt, detections, count = matcher.gt, matcher.detections, len(matcher.gt.images)
    subsets: list[tuple[str, Bools]] = [
        ("that have detections", np.bincount(detections.image, minlength=count) > 0),
        ("that the predictions mention", detections.seen),
        ("that have objects", np.bincount(gt.image, minlength=count) > 0),
    ]
    for first in [report.images] if report.images else [count // 2, 10, 50, 100, 500, 1000]:
        subsets.append(("that come first by id", np.arange(count) < first))
    for what, keep in subsets:
        if keep.any() and not keep.all():
            subset = matcher.on(gt.on_images(keep), detections.on_images(keep))
            yield Trial(f"on the {counted(keep.sum(), 'image')} {what}", subset)


def _score_cuts(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    detections, left = matcher.detections, len(matcher.detections)
    for cut in _CUTS:
        keep = detections.score >= cut
        if 0 < keep.sum() < left:
            left = int(keep.sum())
            yield Trial(f"without scores below {cut:g}", matcher.on(detections=detections.take(keep)))


def _caps(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    detections, largest = matcher.detections, matcher.ranking.rank.max(initial=0)
    for cap in (*(cap for cap in _CAPS if cap <= largest), None):
        what = f"with a cap of {cap or f'{largest + 1} or more'} per image and class"
        yield Trial(what, matcher, {"max_dets": cap, "headline_max_dets": None})
    for cap in _CAPS:
        if cap < np.bincount(detections.image).max(initial=0):
            best = matcher.on(detections=detections.take(among_best(detections, detections.image, cap)))
            yield Trial(f"with a cap of {cap} per image over all classes", best)


def _plainer_ground_truth(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    """What a framework sees when it is handed boxes and labels alone."""
    gt = matcher.gt
    flags: dict[str, dict[str, str]] = {}
    if gt.crowd.any() or gt.difficult.any():
        flags["crowds and difficult objects left out"] = {"crowds": "drop", "difficult": "drop"}
        flags["crowds and difficult objects as ordinary ones"] = {"crowds": "count", "difficult": "count"}
    yield from (Trial(f"with {what}", matcher, changes) for what, changes in flags.items())
    if not np.allclose(area := gt.boxes_xywh[:, 2:].prod(axis=1), gt.area):
        boxed = matcher.on(replace(gt, area=area))
        yield Trial("with the area of each object's box", boxed)
        for what, changes in flags.items():
            yield Trial(f"with the area of each object's box and {what}", boxed, changes)


def _merged_classes(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    gt, detections = matcher.gt, matcher.detections
    if len(gt.classes) > 1:
        merged = replace(gt, label=gt.label * 0), replace(detections, label=detections.label * 0)
        yield Trial("with all classes as one", matcher.on(*merged))


Trials = Callable[[Matcher, Reported], Iterator[Trial]]
TRIALS: dict[str, Trials] = {
    "image-subset": _image_subsets,
    "score-cut": _score_cuts,
    "another-cap": _caps,
    "other-ground-truth": _plainer_ground_truth,
    "classes-merged": _merged_classes,
}
