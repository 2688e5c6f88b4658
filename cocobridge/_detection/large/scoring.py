"""Read the shards twice: once to map their images and classes as a whole, and once to match them where they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from cocobridge._checks.coverage import cap_warnings
from cocobridge._checks.diagnosis import diagnose
from cocobridge._checks.inputs import Inputs, Rereader
from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.large.plan import Plan, make_plan
from cocobridge._detection.large.shares import Assignment, Matched, Matching, on_slots, share_of, survey
from cocobridge._detection.large.tally import Tally, rank_share, tally
from cocobridge._detection.loading import geometry_of
from cocobridge._detection.result import Backend, Result
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import Counts
from cocobridge._formats.detections import describe, resolve
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.record_stream import BYTES_A_SECOND
from cocobridge._formats.mapping.choice import Mapped
from cocobridge._formats.predictions.shards import Shards, joined
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Bools, Ints
from cocobridge._model.collector import collector_paused
from cocobridge._model.columns import GroundTruth
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions
from cocobridge._model.task import Task
from cocobridge._model.version import __version__
from cocobridge._parallel.spread import both, spread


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
    """Return None if the shards have to be read as a whole."""
    seconds = shards.size / BYTES_A_SECOND
    gt, surveys = both(
        lambda: read_ground_truth(ground_truth, options),
        lambda: spread(partial(survey, shards.options), shards.files, "Reading shards", seconds=seconds),
    )
    if (plan := make_plan(gt, shards, surveys, options)) is None:
        return None
    del surveys
    matching = Matching(shards.options, scoring, geometry_of(gt, options, scoring), plan.labels)
    task: Task[Assignment, Matched, Evaluation] = _Detection(gt, plan, matching, options, shards.name)
    state = task.merge(spread(task.process, plan.assignments, "Matching shards", seconds=2 * seconds))
    plan.assignments.clear()
    return task.finish(state)


@dataclass(frozen=True, eq=False)
class _Detection:
    """Detection as a `Task`. Matching never looks beyond one image, so only the ranking has to wait for the merge."""

    gt: GroundTruth
    plan: Plan
    matching: Matching
    options: InputOptions
    source: str

    @property
    def process(self) -> Callable[[Assignment], Matched]:
        """Only `matching` is sent to the workers, and not the whole ground truth."""
        return self.matching.process

    def merge(self, parts: Sequence[Matched]) -> Matched:
        return Matched._make(list(chain.from_iterable(column)) for column in zip(*parts, strict=True))

    def finish(self, state: Matched) -> Evaluation:
        gt, plan, matching, options = self.gt, self.plan, self.matching, self.options
        geometry, scoring = matching.geometry, matching.scoring
        rows, images = joined(state.sent_back, self.source), plan.images
        slots = np.array([images[key] for key in rows.images.values], dtype=np.int64)
        sample, shared = (_on_images(rows, slots, gt, marked, matching) for marked in (plan.sample, plan.shared))
        parts = [*state.ranked, rank_share(share_of(gt, plan.shared), shared.detections, geometry, scoring)]

        mapped = plan.mapped._replace(description=", ".join([*rows.notes, plan.mapped.description]))
        glimpse = resolve(plan.glimpse, gt, options, mapped)
        bare = Evaluation(Matcher(gt, glimpse.take(np.arange(len(glimpse))[-1:]), geometry), scoring, options=options)
        total = tally(bare, parts)

        without_rows = _inputs(plan.glimpse.take(np.empty(0, np.int64)), gt, mapped, matching)
        certain = [each for each in diagnose(without_rows) if each.code != "no-detections"]
        certain += [*rows.findings, *state.noticed]
        certain += cap_warnings(
            bare.rules.max_dets, total.cut, total.largest_group, sum(c.objects for c in total.counts)
        )
        sampled = [each.within(f"In a sample of {plan.sample.sum():,} images") for each in diagnose(sample)]
        description = describe(gt, glimpse, total.detections)
        return _Tallied(bare.matcher, scoring, description, _each_code_once(certain, sampled), options, tally=total)


def _on_images(rows: Predictions, slots: Ints, gt: GroundTruth, marked: Bools, matching: Matching) -> Inputs:
    kept = on_slots(rows, marked[slots])
    mapped = matching.mapped(kept, (np.cumsum(marked) - 1)[slots[marked[slots]]])
    return _inputs(kept, gt.on_images(marked), mapped, matching)


def _inputs(rows: Predictions, gt: GroundTruth, mapped: Mapped, matching: Matching) -> Inputs:
    options, geometry = matching.options, matching.geometry
    found = resolve(rows, gt, options, mapped)
    geometry.check(gt, found)
    return Inputs(gt, found, Matcher(gt, found, geometry), options, Rereader(rows, gt, options, mapped))


def _each_code_once(certain: list[Finding], sampled: list[Finding]) -> tuple[Finding, ...]:
    """What the sample shows is the gravest, but gives way to the same finding on the whole."""
    first = {each.code: each for each in reversed(certain)}
    return (
        *(each for each in sampled if each.code not in first),
        *(each for each in certain if first[each.code] is each),
    )
