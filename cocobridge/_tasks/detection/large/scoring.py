"""Read the shards twice: once to map their images and classes as a whole, and once to match them where they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import GroundTruth
from cocobridge._core.counts import ImageCounts
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.parallel.mapping import parallel_map, run_concurrently
from cocobridge._core.result import Backend, Result
from cocobridge._core.version import __version__
from cocobridge._engine.matching import Matcher
from cocobridge._engine.summary import CurveSource
from cocobridge._io.detections import describe, resolve
from cocobridge._io.files.record_stream import BYTES_A_SECOND
from cocobridge._io.formats.shards import Shards, joined
from cocobridge._io.mapping.choice import Mapped
from cocobridge._io.raw import Predictions
from cocobridge._tasks.detection.checks.coverage import cap_warnings
from cocobridge._tasks.detection.checks.diagnosis import diagnose
from cocobridge._tasks.detection.checks.inputs import Inputs, Rereader
from cocobridge._tasks.detection.checks.readings import merge_spellings, score_scale, without_repeats
from cocobridge._tasks.detection.checks.values import check_masks
from cocobridge._tasks.detection.defaults import choose_iou_type, lift_cap
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.given import Given
from cocobridge._tasks.detection.large.plan import Matched, Matching, Plan, make_plan, on_slots, share_of, survey
from cocobridge._tasks.detection.large.tally import Tally, rank_share, tally
from cocobridge._tasks.detection.loading import prepared_truth, settled


@dataclass(frozen=True, eq=False, kw_only=True)
class _Tallied(Evaluation):
    """An evaluation that has its result, but holds almost none of its detections."""

    tally: Tally

    @cached_property
    def image_counts(self) -> ImageCounts:
        return self.tally.counts

    @property
    def own_curves(self) -> CurveSource:
        return self.tally

    @cached_property
    def result(self) -> Result:
        return self.result_from(self.tally, Backend("native", __version__))


@collector_paused()
def load_large(given: Given, shards: Shards) -> Evaluation | None:
    """Return None if the shards have to be read as a whole."""
    seconds = shards.size / BYTES_A_SECOND
    written, surveys = run_concurrently(
        lambda: given.ground_truth.read(given.options.iou_type),
        lambda: parallel_map(partial(survey, shards.options), shards.files, "Reading shards", seconds=seconds),
    )
    gt, options, scoring, geometry = prepared_truth(given, written)
    is_plain = gt.true_areas and not scoring.benchmark.has_own_keys and merge_spellings(gt, options)[1] is None
    if not is_plain or scoring.choices.changes_classes or (plan := make_plan(gt, shards, surveys, options)) is None:
        return None
    del surveys
    chosen, notes = choose_iou_type(given, gt, plan.sampled)
    if chosen is not given or plan.sampled.layout_is_open:
        return None
    gt = merge_spellings(gt, options)[0]
    options, on_scores = score_scale(plan.sampled, options, scoring.score_threshold)
    reading = replace(shards.options, percent_scores=options.percent_scores, allow=options.allow)
    matching = Matching(reading, lift_cap(gt, options, scoring, geometry), geometry, plan.labels)
    parts = parallel_map(matching.process, plan.assignments, "Matching shards", seconds=2 * seconds)
    plan.assignments.clear()
    run = _finish(gt, plan, matching, options, shards.name, parts)
    found = settled([*notes, *run.input_findings, *on_scores], given, run)
    outputs = plan.sampled.outputs_beside_boxes if geometry.shape == "boxes" else ()
    return replace(run, input_findings=found, other_outputs=outputs)


def _finish(
    gt: GroundTruth, plan: Plan, matching: Matching, options: InputOptions, source: str, shards: Sequence[Matched]
) -> Evaluation:
    """Matching never looks beyond one image, so only the ranking and the checks have had to wait for all shards."""
    state = Matched._make(list(chain.from_iterable(column)) for column in zip(*shards, strict=True))
    geometry, scoring = matching.geometry, matching.scoring
    rows, images = joined(state.sent_back, source), plan.images
    slots = np.array([images[key] for key in rows.images.values], dtype=np.int64)
    sample, shared = (_on_images(rows, slots, gt, marked, matching) for marked in (plan.sample, plan.shared))
    parts = [*state.ranked, rank_share(share_of(gt, plan.shared), shared.detections, geometry, scoring)]

    mapped = plan.mapped._replace(description=", ".join([*rows.notes, plan.mapped.description]))
    resolved = resolve(plan.sampled, gt, options, mapped)
    bare = Evaluation(Matcher(gt, resolved.take(np.arange(len(resolved))[-1:]), geometry), scoring, options=options)
    total = tally(bare, parts)

    without_rows = _inputs(plan.sampled.take(np.empty(0, np.int64)), gt, mapped, matching)
    certain = [each for each in diagnose(without_rows) if each.code != "no-detections"]
    certain += [*rows.findings, *state.noticed, *shared.detections.findings]
    certain += check_masks(shared.detections, shared.gt, sizes_explained=False)
    certain += cap_warnings(bare.rules.max_dets, total.cut, total.largest_group, int(total.counts.objects.sum()))
    sampled = [each.within(f"In a sample of {plan.sample.sum():,} images") for each in diagnose(sample)]
    description = describe(gt, resolved, total.detections)
    return _Tallied(bare.matcher, scoring, description, _each_code_once(certain, sampled), options, tally=total)


def _on_images(rows: Predictions, slots: Ints, gt: GroundTruth, marked: Bools, matching: Matching) -> Inputs:
    kept = on_slots(rows, marked[slots])
    mapped = matching.mapped(kept, (np.cumsum(marked) - 1)[slots[marked[slots]]])
    return _inputs(kept, gt.on_images(marked), mapped, matching)


def _inputs(rows: Predictions, gt: GroundTruth, mapped: Mapped, matching: Matching) -> Inputs:
    options, geometry = matching.options, matching.geometry
    found = without_repeats(resolve(rows, gt, options, mapped), gt, options)
    geometry.check(gt, found)
    return Inputs(gt, found, Matcher(gt, found, geometry), options, Rereader(rows, gt.classes, options, mapped))


def _each_code_once(certain: list[Finding], sampled: list[Finding]) -> tuple[Finding, ...]:
    """Keep one finding per code. One from the whole data replaces one from the sample, unless only the latter has a
    fix.
    """
    repaired = {each.code for each in sampled if each.fix and each.outcome == "stop"}
    certain = [each for each in certain if each.fix or each.code not in repaired]
    first: dict[str, Finding] = {}
    for each in certain:
        first.setdefault(each.code, each)
    return (*(each for each in sampled if each.code not in first), *first.values())
