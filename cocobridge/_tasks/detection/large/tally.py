"""Keep 14 bytes of each matched or unmatched detection, and draw the curves from those, one class at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints, offsets, stable_order
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.counts import ImageCounts
from cocobridge._core.progress import track
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.pairs import Pairs
from cocobridge._engine.ranking import Ranking
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import metrics_of
from cocobridge._tasks.detection.checks.coverage import cut_by_cap
from cocobridge._tasks.detection.evaluation import Evaluation, Scoring

Narrow = NDArray[Any]
"""Whole numbers, in the smallest type that holds them."""


class Share(NamedTuple):
    """Some images of the ground truth, and where they and their objects stand in the whole."""

    gt: GroundTruth
    images: Ints
    objects: Ints


class Ranked(NamedTuple):
    """What is kept of one share's detections and matches, each by class and then best first."""

    class_starts: Ints
    score: Floats
    image: Narrow
    rank: Narrow
    size: Narrow
    """An index into `_areas`."""
    position: Narrow
    """Of each match's detection."""
    object: Narrow
    cells: NDArray[np.uint8]
    """Per match, a bit for each size range and IoU threshold."""
    outcomes: Narrow
    """At the operating point: image, label, and true and false positives, for each image and class with any."""
    cut: int


class Tally(NamedTuple):
    """The curves of all classes, which serve as a `CurveSource`, and the counts."""

    curves: dict[tuple[bool, int, int | None], Floats]
    counts: ImageCounts
    detections: int
    cut: int
    largest_group: int

    def precision(self, size: int, cap: int | None) -> Floats:
        return self.curves[True, size, cap]

    def recall(self, size: int, cap: int | None) -> Floats:
        return self.curves[False, size, cap]


def rank_share(share: Share, found: Detections, geometry: Geometry, scoring: Scoring) -> Ranked:
    run = Evaluation(Matcher(share.gt, found, geometry, min(scoring.iou_threshold, 0.5)), scoring)
    matches, areas = run.matcher.match(run.rules), _areas(run.rules)
    rows, area = matches.ranking.rows, matches.detection_area[matches.ranking.rows]
    bounds, counts = areas[1::2], run.image_counts
    return Ranked(
        class_starts=matches.ranking.class_starts,
        score=found.score[rows],
        image=_narrow(share.images[found.image[rows]]),
        rank=_narrow(matches.ranking.rank),
        size=_narrow(np.searchsorted(bounds, area, side="left") + np.searchsorted(bounds, area, side="right")),
        position=_narrow(matches.pairs.position),
        object=_narrow(share.objects[matches.pairs.object]),
        cells=np.packbits(np.concatenate(matches.matched), axis=0).T,
        outcomes=_narrow(np.array([share.images[counts.image], counts.label, counts.tp, counts.fp])),
        cut=cut_by_cap(run.matcher, run.rules.max_dets),
    )


def tally(bare: Evaluation, parts: Sequence[Ranked]) -> Tally:
    """Rank all shares together. `bare` has the whole ground truth, and needs no detections."""
    gt, rules, classes = bare.gt, bare.rules, len(bare.gt.classes)
    usual_cap = bare.benchmark.rules(bare.geometry).max_dets if bare.scoring.densest else rules.max_dets
    sizes = [size.name for size in rules.size_ranges]
    wanted = {
        (each.is_precision, sizes.index(each.size), each.cap) for each in metrics_of(rules, bare.geometry).values()
    }
    columns: dict[tuple[bool, int, int | None], list[Floats]] = {
        key: [] for key in wanted | {(True, 0, rules.max_dets), (False, 0, rules.max_dets), (True, 0, usual_cap)}
    }
    countable = bare.matcher.match(rules).countable
    objects = np.split(stable_order(gt.label), offsets(np.bincount(gt.label, minlength=classes))[1:-1])
    for label in track(range(classes), "Ranking classes"):
        curves = Curves(_of_class(bare, parts, label, objects[label], countable[:, objects[label]]))
        for (is_precision, size, cap), column in columns.items():
            column.append((curves.precision if is_precision else curves.recall)(size, cap))
    image, labels, tp, fp = np.hstack([part.outcomes for part in parts])
    true = bare.image_counts
    rows = [(true.image, true.label, true.objects, 0, 0), (image, labels, 0, tp, fp)]
    return Tally(
        {key: np.concatenate(column, axis=-1) for key, column in columns.items()},
        ImageCounts.summed(len(gt.images), classes, rows),
        sum(len(part.score) for part in parts),
        sum(part.cut for part in parts),
        max(int(part.rank.max(initial=0)) for part in parts) + 1,
    )


def _of_class(bare: Evaluation, parts: Sequence[Ranked], label: int, objects: Ints, countable: Bools) -> Matches:
    """Join one class of all shares, with as much as `Curves` reads for precision and recall."""
    spans = [slice(*part.class_starts[label : label + 2].tolist()) for part in parts]
    pairs = [slice(*np.searchsorted(p.position, [s.start, s.stop])) for p, s in zip(parts, spans, strict=True)]

    def joined(name: str, slices: list[slice]) -> NDArray[Any]:
        return np.concatenate([getattr(part, name)[each] for part, each in zip(parts, slices, strict=True)])

    # Complex numbers sort by their real part first. The stable sort merges the shares, which are in order already.
    keys = (-joined("score", spans)).astype(np.complex128)
    keys.imag = joined("image", spans)
    rows = np.argsort(keys, kind="stable")
    del keys
    place = np.empty_like(rows)
    place[rows] = np.arange(len(rows))
    shifts = offsets(np.array([span.stop - span.start for span in spans]))[:-1] - [span.start for span in spans]
    position = place[joined("position", pairs) + np.repeat(shifts, [each.stop - each.start for each in pairs])]
    order, rules, unused = stable_order(position), bare.rules, np.empty(0, np.int64)
    shape = (len(rules.size_ranges), len(rules.iou_thresholds), len(order))
    cells = np.unpackbits(np.ascontiguousarray(joined("cells", pairs)[order].T), axis=0, count=shape[0] * shape[1])
    return Matches(
        replace(bare.gt.take(objects), classes=Classes.unnamed(1), label=np.zeros_like(objects)),
        bare.predictions,
        bare.geometry,
        rules,
        Ranking(rows, np.array([0, len(rows)]), joined("rank", spans)[rows].astype(np.int32), unused, unused),
        Pairs(position[order], np.searchsorted(objects, joined("object", pairs)[order]), np.empty(0)),
        cells.view(bool).reshape(shape),
        countable,
        _areas(rules)[joined("size", spans)],
    )


def _areas(rules: Rules) -> Floats:
    """List the bounds of the size ranges, and an area between each two and beyond both ends. No other matters."""
    bounds = np.unique([(size.low, size.high) for size in rules.size_ranges])
    return np.append(np.column_stack([np.nextafter(bounds, -np.inf), bounds]), np.inf)


def _narrow(values: NDArray[Any]) -> Narrow:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))
