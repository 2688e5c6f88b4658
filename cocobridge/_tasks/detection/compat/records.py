"""Convert between the engine's matches and `evalImgs`, pycocotools' records per class, size range and image."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, stable_order
from cocobridge._core.counts import ImageCounts
from cocobridge._engine.matching import Matches
from cocobridge._engine.ranking import group_of
from cocobridge._tasks.detection.compat.arrays import NO_CAP
from cocobridge._tasks.detection.compat.ids import MATCH_WITH_ZERO


class Ids(NamedTuple):
    """The annotation ids of one side, by `record`."""

    listed: Sequence[Any]
    in_matches: Floats


class CappedRecord(dict[str, Any]):
    """A record that reaches the cap. Its keys are pycocotools', and its attributes account for the other detections."""

    def __init__(self, record: dict[str, Any], uncapped: Any = None, best_missing_score: float = -np.inf) -> None:
        super().__init__(record)
        self.uncapped, self.best_missing_score = uncapped, best_missing_score


def match_records(matches: Matches, params: Any, objects: Ids, found: Ids) -> list[Any]:
    """Return `evalImgs`."""
    cap, images = params.maxDets[-1], len(matches.gt.images)
    records = _records(matches, params.areaRng, cap, objects, found)
    if matches.ranking.rank.max(initial=-1) + 1 >= cap:
        for place, uncapped in enumerate(_records(matches, params.areaRng[:1], NO_CAP, objects, found)):
            if uncapped and len(uncapped["dtScores"]) >= cap:
                label, image = divmod(place, images)
                index = label * len(params.areaRng) * images + image
                records[index] = CappedRecord(records[index], uncapped if len(uncapped["dtScores"]) > cap else None)
    return records


def _records(matches: Matches, size_ranges: Sequence[Any], cap: int, objects: Ids, found: Ids) -> list[Any]:
    gt, detections, ranking, pairs = matches.gt, matches.detections, matches.ranking, matches.pairs
    images, sizes, thresholds = len(gt.images), len(size_ranges), len(matches.rules.iou_thresholds)
    kept = ranking.rank[ranking.by_group] < cap
    positions, object_groups = ranking.by_group[kept], group_of(gt, gt)
    rows = ranking.rows[positions]
    column = np.full(len(detections), -1)
    column[positions] = np.arange(len(positions))
    found_ids = [found.listed[record] for record in detections.record[rows].tolist()]
    scores = detections.score[rows].tolist()
    found_numbers, object_numbers = found.in_matches[detections.record[rows]], objects.in_matches[gt.record]
    groups = np.union1d(object_groups, ranking.groups)
    found_spans = list(pairwise([*np.searchsorted(ranking.groups[kept], groups).tolist(), len(rows)]))
    object_spans = list(pairwise([*np.searchsorted(np.sort(object_groups), groups).tolist(), len(gt)]))

    records: list[Any] = [None] * (len(gt.classes) * sizes * images)
    for size, (_, low, high) in enumerate(matches.rules.size_ranges[:sizes]):
        ignored = ~matches.countable[size]
        threshold, pair = np.nonzero(matches.matched[size] & (column[pairs.position] >= 0))
        who, what = column[pairs.position[pair]], pairs.object[pair]
        taken = np.zeros((thresholds, len(rows)))
        taken[threshold, who] = object_numbers[what]
        is_ignored = (taken == 0) & ((detections.area[rows] < low) | (detections.area[rows] > high))
        is_ignored[threshold, who] |= ignored[what]
        last_taker = np.full((thresholds, len(gt)), -1)
        np.maximum.at(last_taker, (threshold, what), who)
        order = stable_order(object_groups * 2 + ignored)  # pycocotools lists the ignored objects last.
        takers, flags = np.append(found_numbers, 0)[last_taker[:, order]], ignored[order].astype(np.int64)
        ids = [objects.listed[record] for record in gt.record[order].tolist()]
        for group, (first, last), (start, stop) in zip(groups.tolist(), found_spans, object_spans, strict=True):
            label, image = divmod(group, images)
            records[(label * sizes + size) * images + image] = {
                "image_id": gt.images.ids[image],
                "category_id": gt.classes.ids[label],
                "aRng": size_ranges[size],
                "maxDet": cap,
                "dtIds": found_ids[first:last],
                "gtIds": ids[start:stop],
                "dtMatches": taken[:, first:last],
                "gtMatches": takers[:, start:stop],
                "dtScores": scores[first:last],
                "gtIgnore": flags[start:stop],
                "dtIgnore": is_ignored[:, first:last],
            }
    return records


def of_all_sizes(records: Sequence[Any], classes: int, images: int) -> list[list[Any]]:
    """Pick the records of the first size range, by label and image. Where there is nothing, a record is None."""
    step = len(records) // max(classes, 1)
    return [list(records[label * step : label * step + images]) for label in range(classes)]


def count_records(by_label: list[list[Any]], images: int, thresholds: Floats, row: int = 0) -> ImageCounts:
    """Count each class at the IoU threshold of one `row` of its records."""
    counts = []
    for label, (records, threshold) in enumerate(zip(by_label, thresholds, strict=True)):
        for image, record in (each for each in enumerate(records) if each[1]):
            taken = np.asarray(record["dtMatches"])[row]
            matched = taken != 0
            if 0 in record.get("gtIds", ()) and MATCH_WITH_ZERO not in taken:  # Under `patch`, that match is hidden.
                takers = np.asarray(record["gtMatches"])[row]
                matched |= np.isin(record["dtIds"], takers[takers != 0])
            counted = (np.asarray(record["dtScores"]) >= threshold) & ~np.asarray(record["dtIgnore"], dtype=bool)[row]
            objects = (np.asarray(record["gtIgnore"]) == 0).sum()
            tp, fp = (counted & matched).sum(), (counted & ~matched).sum()
            counts.append((image, label, objects, tp, fp))
    rows, labels, objects, tp, fp = np.array(counts, np.int64).reshape(-1, 5).T
    return ImageCounts.summed(images, len(by_label), [(rows, labels, objects, tp, fp)])
