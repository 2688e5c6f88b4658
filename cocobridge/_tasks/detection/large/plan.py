"""Map the images and classes of all shards as a whole, and decide who matches which image."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Ints, offsets
from cocobridge._core.columns import GroundTruth, Key
from cocobridge._core.options import InputOptions
from cocobridge._io.detections import unknown_classes
from cocobridge._io.formats.concatenation import concatenate
from cocobridge._io.formats.shards import Shards
from cocobridge._io.mapping.choice import Mapped, map_predictions
from cocobridge._io.raw import Predictions
from cocobridge._tasks.detection.large.shares import Assignment, Survey, share_of

CHECKED_IMAGES = 5000
_GLIMPSE = 1000


class Plan(NamedTuple):
    glimpse: Predictions
    """All images and classes, and some rows from the lowest score to the highest."""
    mapped: Mapped
    shared: Bools
    """The images that the caller matches, since they are in several shards."""
    sample: Bools
    """The images that the caller checks."""
    assignments: list[Assignment]

    @property
    def images(self) -> dict[Key, int]:
        return dict(zip(self.glimpse.images.values, self.mapped.images.tolist(), strict=True))

    @property
    def labels(self) -> dict[Key, int]:
        return dict(zip(self.glimpse.classes.values, self.mapped.labels.tolist(), strict=True))


def make_plan(gt: GroundTruth, shards: Shards, surveys: Sequence[Survey], options: InputOptions) -> Plan | None:
    """Return None if the shards do not name their images, and so have to be read as a whole."""
    outline = concatenate([each.outline for each in surveys], shards.name)
    if outline.images_by == "position" or not len(outline.scores):
        return None
    mapped = map_predictions(outline, gt, options)
    mapped.findings.extend(unknown_classes(outline, mapped.labels, _per_class(outline, surveys)))
    images = np.split(mapped.images, offsets(np.array([len(each.outline.images.values) for each in surveys]))[1:-1])
    shared, sample = _in_several(images, surveys, len(gt.images)), np.zeros(len(gt.images), dtype=bool)
    sample[np.random.default_rng(0).permutation(len(sample))[:CHECKED_IMAGES]] = True
    assignments = []
    for file, slots, survey in zip(shards.files, images, surveys, strict=True):
        own = np.zeros_like(shared)
        own[slots] = ~shared[slots]
        size, places = (len(slots), int(survey.per_class.sum())), np.where(own, np.cumsum(own) - 1, -1)[slots]
        assignments.append(Assignment(file, size, share_of(gt, own), places, (shared | sample)[slots]))
    by_score = np.argsort(outline.scores, kind="stable")
    glimpse = outline.take(by_score[np.linspace(0, len(by_score) - 1, _GLIMPSE, dtype=np.int64)])
    return Plan(glimpse, mapped, shared, sample, assignments)


def _per_class(outline: Predictions, surveys: Sequence[Survey]) -> Ints:
    total: Counter[Key] = Counter()
    for each in surveys:
        for key, count in zip(each.outline.classes.values, each.per_class.tolist(), strict=True):
            total[key] += count
    return np.array([total[key] for key in outline.classes.values], dtype=np.int64)


def _in_several(images: Sequence[Ints], surveys: Sequence[Survey], count: int) -> Bools:
    """Mark the images that several shards name, and those at a shard's ends, which tell a cut from an overlap."""
    shared = np.bincount(np.concatenate([np.unique(each) for each in images]), minlength=count) > 1
    for slots, each in zip(images, surveys, strict=True):
        shared[slots[each.ends]] = True
    return shared
