"""Between the engine's matches and `evalImgs`, pycocotools' record per class, size range and image."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from cocobridge._engine.matching import Matches
from cocobridge._engine.operating_point import Counts
from cocobridge._engine.ranking import group_of
from cocobridge._model.arrays import Floats, stable_order


def match_records(matches: Matches, params: Any, object_ids: Sequence[Any], detection_ids: Sequence[Any]) -> list[Any]:
    """Return `evalImgs`. The ids are by `record`."""
    gt, detections, ranking, pairs = matches.gt, matches.detections, matches.ranking, matches.pairs
    cap, images, sizes = params.maxDets[-1], len(gt.images), len(params.areaRng)
    kept = ranking.rank[ranking.by_group] < cap
    positions, object_groups = ranking.by_group[kept], group_of(gt, gt)
    rows = ranking.rows[positions]
    column = np.full(len(detections), -1)
    column[positions] = np.arange(len(positions))
    found_ids = [detection_ids[record] for record in detections.record[rows].tolist()]
    scores = detections.score[rows].tolist()
    found_numbers = np.array(found_ids, dtype=np.float64)
    object_numbers = np.array(object_ids, dtype=np.float64)[gt.record]
    groups = np.union1d(object_groups, ranking.groups)
    found_spans = list(pairwise([*np.searchsorted(ranking.groups[kept], groups).tolist(), len(rows)]))
    object_spans = list(pairwise([*np.searchsorted(np.sort(object_groups), groups).tolist(), len(gt)]))

    records: list[Any] = [None] * (len(gt.classes) * sizes * images)
    for size, (_, low, high) in enumerate(matches.rules.size_ranges):
        ignored = ~matches.countable[size]
        threshold, pair = np.nonzero(matches.matched[size] & (column[pairs.position] >= 0))
        who, what = column[pairs.position[pair]], pairs.object[pair]
        taken = np.zeros((len(params.iouThrs), len(rows)))
        taken[threshold, who] = object_numbers[what]
        excused = (taken == 0) & ((detections.area[rows] < low) | (detections.area[rows] > high))
        excused[threshold, who] |= ignored[what]
        last_taker = np.full((len(params.iouThrs), len(gt)), -1)
        np.maximum.at(last_taker, (threshold, what), who)
        order = stable_order(object_groups * 2 + ignored)  # pycocotools lists the ignored objects last.
        takers, flags = np.append(found_numbers, 0)[last_taker[:, order]], ignored[order].astype(np.int64)
        ids = [object_ids[record] for record in gt.record[order].tolist()]
        for group, (first, last), (start, stop) in zip(groups.tolist(), found_spans, object_spans, strict=True):
            label, image = divmod(group, images)
            records[(label * sizes + size) * images + image] = {
                "image_id": gt.images.ids[image],
                "category_id": gt.classes.ids[label],
                "aRng": params.areaRng[size],
                "maxDet": cap,
                "dtIds": found_ids[first:last],
                "gtIds": ids[start:stop],
                "dtMatches": taken[:, first:last],
                "gtMatches": takers[:, start:stop],
                "dtScores": scores[first:last],
                "gtIgnore": flags[start:stop],
                "dtIgnore": excused[:, first:last],
            }
    return records


def of_all_sizes(records: Sequence[Any], classes: int, images: int) -> list[list[Any]]:
    """Pick the records of the first size range, by label."""
    step = len(records) // max(classes, 1)
    return [list(filter(None, records[label * step : label * step + images])) for label in range(classes)]


def count_records(by_label: list[list[Any]], thresholds: Floats, row: int = 0) -> list[Counts]:
    """Count each class at the IoU threshold of one `row` of its records."""
    counts = []
    for records, threshold in zip(by_label, thresholds, strict=True):
        tp = fp = objects = 0
        for record in records:
            takers = np.asarray(record["gtMatches"])[row]  # They show a match with object 0, which `dtMatches` hides.
            matched = (np.asarray(record["dtMatches"])[row] != 0) | np.isin(record["dtIds"], takers[takers != 0])
            counted = (np.asarray(record["dtScores"]) >= threshold) & ~np.asarray(record["dtIgnore"], dtype=bool)[row]
            tp, fp = tp + int((counted & matched).sum()), fp + int((counted & ~matched).sum())
            objects += int((np.asarray(record["gtIgnore"]) == 0).sum())
        counts.append(Counts.from_counts(tp, fp, objects - tp))
    return counts
