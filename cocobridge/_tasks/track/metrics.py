"""Count what HOTA, CLEAR and the identity metrics need in each sequence, and compute the metrics from the sums."""

import math
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, offsets, stable_order
from cocobridge._core.metric import NOT_NEGATIVE, Metric, error_metrics, fractions
from cocobridge._core.tables import Table
from cocobridge._tasks.track.pairs import EPSILON, Pairs, best_in_each_frame, best_in_one_frame, greatest_total
from cocobridge._tasks.track.rules import OUTWEIGHS_ANY_IOU, ScoredRows, TrackRules

THRESHOLDS = 0.05 + 0.05 * np.arange(19)
METRICS = (
    *fractions("HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr", family="HOTA"),
    Metric("MOTA", True, (-math.inf, 1), "CLEAR and identity"),
    *fractions("MOTP", "IDF1", "IDP", "IDR", family="CLEAR and identity"),
    *error_metrics("IDSW", "Frag", "ML", "FP", "FN", "IDFP", "IDFN"),
    *(Metric(name, True, NOT_NEGATIVE) for name in ("MT", "TP", "IDTP")),
)
"""PT is not listed, because neither direction is better: it can rise when tracking improves or when it worsens."""
COUNTS = ("IDSW", "Frag", "MT", "PT", "ML", "TP", "FP", "FN", "IDTP", "IDFP", "IDFN")


class Sums(NamedTuple):
    """The counts that are added up over sequences. In a row, HOTA's five sums at each threshold come after these."""

    true: float
    predicted: float
    hits: float
    iou: float
    switches: float
    fragments: float
    objects: float
    mostly_tracked: float
    mostly_lost: float
    identity_hits: float


class _Ids(NamedTuple):
    """The ids of one side, numbered from 0."""

    of_row: Ints
    rows: Ints
    """The number of rows with each id."""


def count(scored: ScoredRows, rules: TrackRules) -> tuple[Floats, Table]:
    """Return the sums as one row, and the table of the switches."""
    pairs, true, predicted = scored.pairs, _numbered(scored.true_ids), _numbered(scored.predicted_ids)
    meetings = _numbered(true.of_row[pairs.true] * len(predicted.rows) + predicted.of_row[pairs.predicted])
    true_id, predicted_id = np.zeros((2, len(meetings.rows)), dtype=np.int64)
    true_id[meetings.of_row], predicted_id[meetings.of_row] = true.of_row[pairs.true], predicted.of_row[pairs.predicted]
    together = np.bincount(meetings.of_row[rules.reach_threshold(pairs.overlap, slack=0)], minlength=len(true_id))
    met = np.flatnonzero(together)

    steps = _steps(pairs)
    hits = _follow(pairs.where(np.flatnonzero(rules.reach_threshold(pairs.overlap))), true, predicted, steps, rules)
    hits = hits.where(stable_order(true.of_row[hits.true]))
    goes_on = ~first_of_run(true.of_row[hits.true])
    switches = np.flatnonzero(goes_on & first_of_run(predicted.of_row[hits.predicted]))
    switches = switches[stable_order(hits.true[switches])]
    if rules.fragments == "only a miss":
        steps[stable_order(true.of_row)] = np.arange(len(steps))
    share = np.bincount(true.of_row[hits.true], minlength=len(true.rows)) / true.rows
    sums = Sums(
        true=len(true.of_row),
        predicted=len(predicted.of_row),
        hits=len(hits.true),
        iou=hits.overlap.sum(),
        switches=len(switches),
        fragments=(goes_on[1:] & (np.diff(steps[hits.true]) > 1)).sum(),
        objects=len(share),
        mostly_tracked=(share > 0.8 if rules.mostly_tracked == "above 0.8" else share >= 0.8).sum(),
        mostly_lost=(share < 0.2).sum(),
        identity_hits=greatest_total(true_id[met], predicted_id[met], together[met]),
    )
    table = {
        "frame": pairs.true_frames[hits.true[switches]],
        "true_id": scored.true_ids[hits.true[switches]],
        "old_id": scored.predicted_ids[hits.predicted[switches - 1]],
        "new_id": scored.predicted_ids[hits.predicted[switches]],
        "old_frame": pairs.true_frames[hits.true[switches - 1]],
    }
    return np.append(sums, _hota_sums(pairs, meetings.of_row, true.rows[true_id], predicted.rows[predicted_id])), table


def _numbered(ids: Ints) -> _Ids:
    order = stable_order(ids - ids.min(initial=0))
    of_row = np.empty_like(order)
    of_row[order] = offsets(first_of_run(ids[order]))[1:] - 1
    return _Ids(of_row, np.bincount(of_row))


def _steps(pairs: Pairs) -> Ints:
    """Number each true row's frame among those with rows on both sides. TrackEval skips the others."""
    starts = first_of_run(pairs.true_frames)
    counts = starts.copy()
    frames, others = pairs.true_frames[starts], pairs.predicted_frames
    counts[starts] = others.searchsorted(frames, "right") > others.searchsorted(frames)
    return offsets(counts)[1:]


def _follow(close: Pairs, true: _Ids, predicted: _Ids, steps: Ints, rules: TrackRules) -> Pairs:
    """Pair the boxes frame by frame as CLEAR does, keeping the earlier pairs of ids that still overlap enough."""
    true_ids, ids, step = true.of_row[close.true], predicted.of_row[close.predicted], steps[close.true]
    chosen = (np.bincount(close.true)[close.true] == 1) & (np.bincount(close.predicted)[close.predicted] == 1)
    bounds = np.append(np.flatnonzero(first_of_run(step)), len(step))
    contested = np.diff(offsets(~chosen)[bounds]) > 0
    partner, last_step = np.full(len(true.rows), -1), np.full(len(true.rows), -1)
    for start, stop, is_contested in zip(bounds[:-1].tolist(), bounds[1:].tolist(), contested.tolist(), strict=True):
        part = slice(start, stop)
        own, theirs = true_ids[part], ids[part]
        if is_contested:
            kept = partner[own] == theirs
            if rules.kept_pairs == "the previous frame":
                kept &= last_step[own] == step[start] - 1
            else:  # Two objects may last have had the same id. The first in the file keeps it.
                again = np.flatnonzero(kept)
                kept[np.delete(again, np.unique(theirs[again], return_index=True)[1])] = False
            chosen[part] = best = _with_kept(close.where(part), kept, chosen[part], rules)
            own, theirs = own[best], theirs[best]
        partner[own], last_step[own] = theirs, step[start]
    return close.where(np.flatnonzero(chosen))


def _with_kept(frame: Pairs, kept: Bools, unrivalled: Bools, rules: TrackRules) -> Bools:
    """Choose a frame's matches. Usually the pairs kept from earlier frames leave no choice, so no solver is needed."""
    chosen, rivals = kept | unrivalled, np.flatnonzero(~unrivalled)
    listed = list(zip(*(each[rivals].tolist() for each in (frame.true, frame.predicted, kept)), strict=True))
    rows, columns = {row for row, _, is_kept in listed if is_kept}, {column for _, column, is_kept in listed if is_kept}
    free = [at for at, (row, column, _) in enumerate(listed) if row not in rows and column not in columns]
    if len({listed[at][0] for at in free}) == len({listed[at][1] for at in free}) == len(free):
        chosen[rivals[free]] = True
        return chosen
    # For the most pairs, every pair has the bonus, and a kept pair has to outweigh the two that could replace it.
    bonus = 1 + 3 * kept if rules.new_pairs == "the most pairs" else kept
    return best_in_one_frame(frame, OUTWEIGHS_ANY_IOU * bonus + frame.overlap)


def _hota_sums(pairs: Pairs, meeting: Ints, true_rows: Ints, predicted_rows: Ints) -> Floats:
    """Return HOTA's sums. `meeting` numbers each pair of ids, and the last two arguments count those ids' rows."""
    iou, levels = pairs.overlap, len(THRESHOLDS) + 1
    around = np.bincount(pairs.predicted, iou)[pairs.predicted] + np.bincount(pairs.true, iou)[pairs.true] - iou
    shared = np.bincount(meeting, np.where(around > EPSILON, iou / around, 0))
    alignment = shared / (true_rows + predicted_rows - shared)
    chosen = np.flatnonzero(best_in_each_frame(pairs, alignment[meeting] * iou))
    iou, meeting = iou[chosen], meeting[chosen]
    reached, is_hit = (THRESHOLDS - EPSILON).searchsorted(iou, "right"), np.bincount(meeting, minlength=len(shared)) > 0
    cells = np.bincount(offsets(is_hit)[meeting] * levels + reached, minlength=is_hit.sum() * levels)
    hits = cells.reshape(-1, levels)[:, :0:-1].cumsum(axis=1)[:, ::-1]
    true, predicted = true_rows[is_hit, None], predicted_rows[is_hit, None]
    associations = [(hits * hits / whole).sum(axis=0) for whole in (true + predicted - hits, true, predicted)]
    return np.vstack([hits.sum(axis=0), np.bincount(reached, iou, levels)[:0:-1].cumsum()[::-1], *associations])


def by_threshold(row: Floats) -> dict[str, Floats]:
    """Return HOTA and its parts at each threshold."""
    sums = Sums(*row[: len(Sums._fields)])
    hits, iou, *associations = row[len(sums) :].reshape(-1, len(THRESHOLDS))
    accuracy, recall, precision = associations / np.maximum(hits, 1)
    detection = hits / np.maximum(sums.true + sums.predicted - hits, 1)
    return {
        "HOTA": np.sqrt(detection * accuracy),
        "DetA": detection,
        "AssA": accuracy,
        "LocA": np.where(hits > 0, iou / np.maximum(hits, 1), 1),
        "DetRe": hits / max(sums.true, 1),
        "DetPr": hits / max(sums.predicted, 1),
        "AssRe": recall,
        "AssPr": precision,
    }


def metrics_of(row: Floats, rules: TrackRules, *, is_one_sequence: bool = False) -> dict[str, float]:
    """Compute the metrics. As in TrackEval, a divisor of 0 counts as 1, and a sequence without objects has MOTA 0."""
    sums = Sums(*row[: len(Sums._fields)].tolist())
    false, iou = sums.predicted - sums.hits, sums.iou / max(sums.hits, 1)
    counts = {
        "IDSW": sums.switches,
        "Frag": sums.fragments,
        "MT": sums.mostly_tracked,
        "PT": sums.objects - sums.mostly_tracked - sums.mostly_lost,
        "ML": sums.mostly_lost,
        "TP": sums.hits,
        "FP": false,
        "FN": sums.true - sums.hits,
        "IDTP": sums.identity_hits,
        "IDFP": sums.predicted - sums.identity_hits,
        "IDFN": sums.true - sums.identity_hits,
    }
    return {
        **{name: float(values.mean()) if rules.hota else math.nan for name, values in by_threshold(row).items()},
        "MOTA": 0.0 if is_one_sequence and not sums.true else (sums.hits - false - sums.switches) / max(sums.true, 1),
        "MOTP": iou if rules.motp == "IoU" else 1 - iou if sums.hits else math.nan,
        "IDF1": sums.identity_hits / max((sums.true + sums.predicted) / 2, 1),
        "IDP": sums.identity_hits / max(sums.predicted, 1),
        "IDR": sums.identity_hits / max(sums.true, 1),
        **{name: round(value) for name, value in counts.items()},
    }


def over_classes(classes: list[dict[str, float]]) -> dict[str, float]:
    """Add up the counts, and average the fractions over the classes that the ground truth has."""
    present = [each for each in classes if each["TP"] + each["FN"]] or classes
    return {
        name: sum(each[name] for each in classes)
        if name in COUNTS
        else sum(each[name] for each in present) / len(present)
        for name in classes[0]
    }
