"""Detection as a `Task`. Matching never looks beyond one image, so only the ranking has to wait for the merge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.result import Result
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.pairs import Pairs
from cocobridge._engine.rules import Rules
from cocobridge._engine.verdicts import at_one_threshold
from cocobridge._model.arrays import Bools, Floats, Ints, offsets, stable_order
from cocobridge._model.columns import Detections


class Shard(NamedTuple):
    """Some images, marked among those of the whole ground truth, with all of their detections."""

    images: Bools
    detections: Detections


class Matched(NamedTuple):
    """The matches under one set of rules. Every array has its rows first, so that states are joined end to end."""

    detection: Ints
    object: Ints
    """A row of the whole ground truth, as is each of `objects`."""
    iou: Floats
    bits: NDArray[np.uint8]
    """Whether the pair matches, by size range and IoU threshold, packed."""
    objects: Ints
    countable: Bools
    detection_area: Floats


class State(NamedTuple):
    """Each detection without its shape, and what it matched under each set of rules."""

    image: Ints
    label: Ints
    score: Floats
    record: Ints
    boxes_xywh: Floats
    """Without columns, unless the benchmark reads them."""
    matched: tuple[Matched, ...]


@dataclass(frozen=True, eq=False)
class DetectionTask:
    run: Evaluation
    """The ground truth, how to score, and what reading found. It needs no detections."""

    @staticmethod
    def split(run: Evaluation, shard_of_image: Ints) -> tuple["DetectionTask", list[Shard]]:
        found = run.predictions
        marks = (shard_of_image == shard for shard in np.unique(shard_of_image))
        bare = replace(run, matcher=run.matcher.on(detections=found.take(found.image[:0]), floor=run.matcher.floor))
        return DetectionTask(bare), [Shard(images, found.take(images[found.image])) for images in marks]

    @property
    def _rules(self) -> tuple[Rules, ...]:
        """For AP, for the operating point, and for the checks of the caps. All but the first are mostly the same."""
        counting = at_one_threshold(self.run.counting_rules, self.run.scoring.iou_threshold)
        checks = (at_one_threshold(rules, 0.5) for rules in (Rules(), self.run.counting_rules))
        return tuple(dict.fromkeys([self.run.rules, counting, *checks]))

    def process(self, shard: Shard) -> State:
        gt, found = self.run.gt, shard.detections
        matcher = self.run.matcher.on(gt.on_images(shard.images), found.on_images(shard.images), self.run.matcher.floor)
        objects = np.flatnonzero(shard.images[gt.image])

        def keep(matches: Matches) -> Matched:
            pairs, (sizes, thresholds, count) = matches.pairs, matches.matched.shape
            bits = np.packbits(matches.matched.reshape(sizes * thresholds, count), axis=0).T
            rows = matches.ranking.rows[pairs.position], objects[pairs.object]
            return Matched(*rows, pairs.iou, bits, objects, matches.countable.T, matches.detection_area)

        boxes = found.boxes_xywh if self.run.benchmark.reads_boxes else np.empty((len(found), 0))
        return State(
            found.image,
            found.label,
            found.score,
            found.record,
            boxes,
            tuple(keep(matcher.match(each)) for each in self._rules),
        )

    def merge(self, parts: Sequence[State]) -> State:
        starts = offsets(np.array([len(part.score) for part in parts]))[:-1]

        def join(each: Sequence[Matched]) -> Matched:
            moved = (one._replace(detection=one.detection + start) for one, start in zip(each, starts, strict=True))
            return Matched(*map(np.concatenate, zip(*moved, strict=True)))

        *columns, matched = zip(*parts, strict=True)
        joined = tuple(map(join, zip(*matched, strict=True)))
        return State._make([*map(np.concatenate, columns), joined])

    def finish(self, state: State) -> Result:
        found = Detections(
            image=state.image,
            label=state.label,
            score=state.score,
            record=state.record,
            area=state.matched[0].detection_area,
            given_boxes_xywh=state.boxes_xywh if self.run.benchmark.reads_boxes else None,
            sizes_wh=self.run.predictions.sizes_wh,
            seen=self.run.predictions.seen,
            source=self.run.predictions.source,
        )
        merged = _Merged(self.run.gt, found, self.run.geometry)
        merged.kept = dict(zip(self._rules, state.matched, strict=True))
        return replace(self.run, matcher=merged).result


class _Merged(Matcher):
    """Answers from what the shards matched, in the order of one ranking over all of them."""

    kept: dict[Rules, Matched]

    def match(self, rules: Rules) -> Matches:
        kept, rows = self.kept[rules], self.ranking.rows
        dropped = self.over_caps(rules)  # A cap over the whole data set drops more than it did in any shard.
        position = np.empty_like(rows)
        position[rows] = np.arange(len(rows))
        order = stable_order(position[kept.detection])
        order = order[~dropped[kept.detection[order]]]
        pairs = Pairs(position[kept.detection[order]], kept.object[order], kept.iou[order])
        sizes, thresholds = len(rules.size_ranges), len(rules.iou_thresholds)
        bits = np.unpackbits(np.ascontiguousarray(kept.bits[order].T), axis=0, count=sizes * thresholds)
        countable = np.zeros((sizes, len(self.gt)), dtype=bool)
        countable[:, kept.objects] = kept.countable.T
        matched, area = (
            bits.view(bool).reshape(sizes, thresholds, len(order)),
            np.where(dropped, np.nan, kept.detection_area),
        )
        return Matches(self.gt, self.detections, self.geometry, rules, self.ranking, pairs, matched, countable, area)
