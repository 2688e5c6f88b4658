"""Survey each shard, map the images and classes of all shards as a whole, and decide who matches which image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Ints, offsets
from cocobridge._core.attributes import Attributes
from cocobridge._core.columns import GroundTruth, Key
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.places import RecordNamer, detached
from cocobridge._engine.geometry import Geometry
from cocobridge._io.detections import resolve, unknown_classes
from cocobridge._io.files.source import Source
from cocobridge._io.formats.concatenation import concatenate, with_keys
from cocobridge._io.formats.shards import Shards, read_shard
from cocobridge._io.mapping.choice import VOTERS, Mapped, map_predictions
from cocobridge._io.raw import Predictions
from cocobridge._tasks.detection.checks.readings import without_repeats
from cocobridge._tasks.detection.checks.values import check_masks
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.large.tally import Ranked, Share, rank_share

CHECKED_IMAGES = 5000
_SAMPLED_ROWS = 1000


class Survey(NamedTuple):
    outline: Predictions
    """All images and classes, the best rows (which decide how those are mapped), and the rows that messages may need.
    """
    per_class: Ints
    ends: Ints
    """The images of the first and the last row, as slots."""


class Assignment(NamedTuple):
    file: Source
    survey_size: tuple[int, int]
    """Images and rows, to notice a file that is still being written."""
    share: Share
    images: Ints
    """For each of the shard's images: its index in the share, or -1."""
    sent_back: Bools
    """For each of them: whether the caller needs its rows."""


class Matched(NamedTuple):
    """The state of some shards."""

    ranked: list[Ranked]
    sent_back: list[Predictions]
    noticed: list[Finding]


@dataclass(frozen=True)
class Matching:
    options: InputOptions
    scoring: Scoring
    geometry: Geometry
    labels: dict[Key, int]

    def process(self, given: Assignment) -> Matched:
        shard, own = read_shard(self.options, given.file), given.images >= 0
        if (len(shard.images.values), len(shard.scores)) != given.survey_size:
            raise InputError(
                f"{given.file.name} has changed since it was first read. Score it after it has been written completely."
            )
        sent_back = _sendable(on_slots(shard, given.sent_back))
        if not own.any():
            return Matched([], [sent_back], [])
        shard = on_slots(shard, own)
        found = resolve(shard, given.share.gt, self.options, self.mapped(shard, given.images[own]))
        found = without_repeats(found, given.share.gt, self.options)
        self.geometry.check(given.share.gt, found)
        noticed = [*found.findings, *check_masks(found, given.share.gt, sizes_explained=False)]
        return Matched([rank_share(given.share, found, self.geometry, self.scoring)], [sent_back], noticed)

    def mapped(self, rows: Predictions, images: Ints) -> Mapped:
        return Mapped(images, np.array([self.labels[key] for key in rows.classes.values], dtype=np.int64), "", [])


class Plan(NamedTuple):
    sampled: Predictions
    """All images and classes, and some rows from the lowest score to the highest."""
    mapped: Mapped
    shared: Bools
    """The images that the caller matches, since they are in several shards."""
    sample: Bools
    """The images that the caller checks."""
    assignments: list[Assignment]

    @property
    def images(self) -> dict[Key, int]:
        return dict(zip(self.sampled.images.values, self.mapped.images.tolist(), strict=True))

    @property
    def labels(self) -> dict[Key, int]:
        return dict(zip(self.sampled.classes.values, self.mapped.labels.tolist(), strict=True))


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
    sampled = outline.take(by_score[np.linspace(0, len(by_score) - 1, _SAMPLED_ROWS, dtype=np.int64)])
    return Plan(sampled, mapped, shared, sample, assignments)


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


def survey(options: InputOptions, file: Source) -> Survey:
    shard = read_shard(options, file)
    firsts = (np.unique(keys.index, return_index=True)[1] for keys in (shard.images, shard.classes))
    best = np.argpartition(-shard.scores, min(VOTERS, len(shard.scores) - 1))[:VOTERS]
    worst = np.flatnonzero(shard.scores == shard.scores.min(initial=np.inf))[:1]
    return Survey(
        _sendable(shard.take(np.unique(np.concatenate([best, *firsts, worst])))),
        np.bincount(shard.classes.index, minlength=len(shard.classes.values)),
        np.append(shard.images.index[:1], shard.images.index[-1:]),
    )


def share_of(gt: GroundTruth, images: Bools) -> Share:
    """Leave behind what only messages and slices need."""
    part = replace(gt, attributes=Attributes(), places=RecordNamer("annotation"), findings=()).on_images(images)
    part = replace(part, images=replace(part.images, attributes=Attributes()), attributes=Attributes())
    return Share(part, np.flatnonzero(images), np.flatnonzero(images[gt.image]))


def on_slots(shard: Predictions, marked: Bools) -> Predictions:
    return with_keys(shard, [key if keep else None for key, keep in zip(shard.images.values, marked, strict=True)])


def _sendable(rows: Predictions) -> Predictions:
    return replace(rows, where=detached(rows.where, len(rows.scores)))
