"""Read the shards twice: once to map their images and classes as a whole, and once to match them where they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cocobridge._checks.case import Case
from cocobridge._checks.coverage import cap_warnings
from cocobridge._checks.diagnosis import diagnose
from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.large.shares import Assignment, Matching, Survey, on_slots, share_of, survey
from cocobridge._detection.large.tally import Ranked, Tally, rank_share, tally
from cocobridge._detection.loading import geometry_of
from cocobridge._detection.result import Backend, Result
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import Counts
from cocobridge._formats.detections import describe, resolve, unknown_classes
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.record_stream import BYTES_A_SECOND
from cocobridge._formats.mapping.choice import Mapped, map_predictions
from cocobridge._formats.predictions.concatenation import concatenate
from cocobridge._formats.predictions.shards import Shards, joined
from cocobridge._formats.raw import Predictions
from cocobridge._formats.rereading import Rereader
from cocobridge._model.arrays import Bools, Ints, offsets
from cocobridge._model.collector import collector_paused
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import InputOptions
from cocobridge._model.version import __version__
from cocobridge._parallel.spread import both, spread

CHECKED_IMAGES = 5000
_GLIMPSE = 1000
"""Rows from the lowest score to the highest, for the line on what was read."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Tallied(Evaluation):
    """It has its result, but of its detections only the best."""

    tally: Tally

    @cached_property
    def counts(self) -> list[Counts]:
        return self.tally.counts

    @cached_property
    def result(self) -> Result:
        return self.result_from(self.tally, Backend("native", __version__))


@collector_paused()
def load_large(ground_truth: Any, shards: Shards, options: InputOptions, scoring: Scoring) -> Evaluation | None:
    """Return None if the shards do not name their images, and so have to be read as a whole."""
    seconds = shards.size / BYTES_A_SECOND
    gt, surveys = both(
        lambda: read_ground_truth(ground_truth, options),
        lambda: spread(partial(survey, shards.options), shards.files, "Reading shards", seconds=seconds),
    )
    outline = concatenate([each.outline for each in surveys], shards.name)
    if outline.images_by == "position" or not len(outline.scores):
        return None
    mapped = map_predictions(outline, gt, options)
    labels = dict(zip(outline.classes.values, mapped.labels.tolist(), strict=True))
    matching = Matching(shards.options, scoring, geometry_of(gt, options, scoring), labels)
    images = np.split(mapped.images, offsets(np.array([len(each.outline.images.values) for each in surveys]))[1:-1])
    sample = np.zeros(len(gt.images), dtype=bool)
    sample[np.random.default_rng(0).permutation(len(sample))[:CHECKED_IMAGES]] = True
    shared = _in_several(images, surveys, len(gt.images))

    def assignment(index: int) -> Assignment:
        own, slots = np.zeros_like(shared), images[index]
        own[slots] = ~shared[slots]
        size = len(slots), int(surveys[index].per_class.sum())
        places = np.where(own[slots], np.cumsum(own)[slots] - 1, -1)
        return Assignment(shards.files[index], size, share_of(gt, own), places, (shared | sample)[slots])

    unknown = _unknown_classes(outline, surveys, matching)
    by_score = np.argsort(outline.scores, kind="stable")
    glimpse = outline.take(by_score[np.linspace(0, len(by_score) - 1, _GLIMPSE, dtype=np.int64)])
    image_of = dict(zip(outline.images.values, mapped.images.tolist(), strict=True))
    assignments = list(map(assignment, range(len(surveys))))
    del outline, surveys[:]
    ranked, sent_back, noticed = zip(
        *spread(matching.process, assignments, "Matching shards", seconds=2 * seconds), strict=True
    )
    del assignments
    rows = joined(sent_back, shards.name)
    slots = np.array([image_of[key] for key in rows.images.values], dtype=np.int64)
    checked = _diagnosed(*_on_images(rows, slots, gt, sample, matching), options, matching)
    rest = _on_images(rows, slots, gt, shared, matching)
    parts: list[Ranked] = [part for part in ranked if part is not None]
    parts.append(rank_share(share_of(gt, shared), resolve(*rest[:2], options, rest[2]), matching.geometry, scoring))

    nothing = glimpse.take(np.empty(0, np.int64))
    certain = [each for each in _diagnosed(nothing, gt, mapped, options, matching) if each.code != "no-detections"]
    found = resolve(glimpse, gt, options, mapped._replace(description=", ".join([*rows.notes, mapped.description])))
    bare = Evaluation(Matcher(gt, found.take(np.arange(len(found))[-1:]), matching.geometry), scoring, options=options)
    total = tally(bare, parts)
    certain += [*unknown, *rows.warnings, *(each for part in noticed for each in part)]
    certain += cap_warnings(bare.rules.max_dets, total.cut, total.largest_group, sum(c.objects for c in total.counts))
    where = f"In a sample of {int(sample.sum()):,} images"
    warnings = _each_code_once(certain, [each._within(where) for each in checked])
    return _Tallied(bare.matcher, scoring, describe(gt, found, total.detections), warnings, options, tally=total)


def _in_several(images: Sequence[Ints], surveys: Sequence[Survey], count: int) -> Bools:
    """Mark the images that several shards name, and those at a shard's ends, which tell a cut from an overlap."""
    shared = np.bincount(np.concatenate([np.unique(each) for each in images]), minlength=count) > 1
    for slots, each in zip(images, surveys, strict=True):
        shared[slots[each.ends]] = True
    return shared


def _on_images(
    rows: Predictions, slots: Ints, gt: GroundTruth, marked: Bools, matching: Matching
) -> tuple[Predictions, GroundTruth, Mapped]:
    kept = on_slots(rows, marked[slots])
    return kept, gt.on_images(marked), matching.mapped(kept, (np.cumsum(marked) - 1)[slots[marked[slots]]])


def _diagnosed(
    rows: Predictions, gt: GroundTruth, mapped: Mapped, options: InputOptions, matching: Matching
) -> list[InputWarning]:
    found = resolve(rows, gt, options, mapped)
    matching.geometry.check(gt, found)
    return diagnose(
        Case(gt, found, Matcher(gt, found, matching.geometry), options, Rereader(rows, gt, options, mapped))
    )


def _unknown_classes(outline: Predictions, surveys: Sequence[Survey], matching: Matching) -> list[InputWarning]:
    per_class = dict.fromkeys(outline.classes.values, 0)
    for each in surveys:
        for key, count in zip(each.outline.classes.values, each.per_class.tolist(), strict=True):
            if count:
                per_class[key] += count
    return unknown_classes(outline, np.array(list(matching.labels.values())), np.array(list(per_class.values())))


def _each_code_once(certain: list[InputWarning], sampled: list[InputWarning]) -> tuple[InputWarning, ...]:
    """What the sample shows is the gravest, but gives way to the same finding on the whole."""
    first = {each.code: each for each in reversed(certain)}
    return (
        *(each for each in sampled if each.code not in first),
        *(each for each in certain if first[each.code] is each),
    )
