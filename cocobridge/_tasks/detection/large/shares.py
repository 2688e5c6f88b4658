"""What a worker does with a shard: first say what it names, and then match the images that no other shard has."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.attributes import Attributes
from cocobridge._core.columns import GroundTruth, Key
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.places import RecordNamer, detached
from cocobridge._engine.geometry import Geometry
from cocobridge._io.detections import resolve
from cocobridge._io.files.source import Source
from cocobridge._io.formats.repeats import with_keys
from cocobridge._io.formats.shards import read_shard
from cocobridge._io.mapping.choice import Mapped
from cocobridge._io.mapping.votes import VOTERS
from cocobridge._io.raw import Predictions
from cocobridge._tasks.detection.checks.readings import without_repeats
from cocobridge._tasks.detection.checks.values import check_masks
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.large.tally import Ranked, Share, rank_share


class Survey(NamedTuple):
    outline: Predictions
    """All images and classes, the best rows, which vote on them, and those that messages may need."""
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


@dataclass(frozen=True)
class Matching:
    options: InputOptions
    scoring: Scoring
    geometry: Geometry
    labels: dict[Key, int]

    def process(self, given: Assignment) -> Matched:
        shard, own = read_shard(self.options, given.file), given.images >= 0
        if (len(shard.images.values), len(shard.scores)) != given.survey_size:
            raise InputError(f"{given.file.name} has changed since it was first read. Score it once it is finished.")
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


def _sendable(rows: Predictions) -> Predictions:
    return replace(rows, where=detached(rows.where, len(rows.scores)))
