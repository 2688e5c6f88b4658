"""The pairs of boxes that overlap in a sequence, and the best one-to-one choice among them.

Few boxes of a frame overlap and few ids ever meet, so only those pairs are listed, for all frames at once.
"""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, batches, expand_ranges, offsets

EPSILON = float(np.finfo(np.float64).eps)

_FURTHEST = 2.0**20
_CANDIDATES_AT_ONCE = 2**15
_MOST_ROUNDS = 8
_MOST_CELLS = 2**18


class Pairs(NamedTuple):
    """Each side's rows are in the order of their frames, and the pairs are in the order of the true rows."""

    true_frames: Ints
    predicted_frames: Ints
    """These two have an entry for each row, and the others for each pair."""
    true: Ints
    predicted: Ints
    overlap: Floats

    def where(self, kept: Bools | Ints | slice) -> "Pairs":
        return self._replace(true=self.true[kept], predicted=self.predicted[kept], overlap=self.overlap[kept])

    def among(self, true: Bools, predicted: Bools) -> "Pairs":
        """Keep these rows of each side, and number them anew."""
        kept = self.where(np.flatnonzero(true[self.true] & predicted[self.predicted]))
        rows = offsets(true)[kept.true], offsets(predicted)[kept.predicted]
        return Pairs(self.true_frames[true], self.predicted_frames[predicted], *rows, kept.overlap)


def overlapping(
    true_frames: Ints, true_xyxy: Floats, frames: Ints, boxes_xyxy: Floats, *, of_predicted_area: bool = False
) -> Pairs:
    """List the pairs with an IoU above 0, or with the share of the predicted box that lies in the true one."""
    true_x1, true_y1, true_x2, true_y2 = np.ascontiguousarray(true_xyxy.T)
    starts = _along_one_line(frames, boxes_xyxy[:, 0])
    order = np.argsort(starts)
    x1, y1, x2, y2 = (column[order] for column in boxes_xyxy.T)
    reach = np.maximum.accumulate(_along_one_line(frames, x2))
    first = reach.searchsorted(_along_one_line(true_frames, true_x1))
    counts = (starts[order].searchsorted(_along_one_line(true_frames, true_x2), "right") - first).clip(0)
    true_areas, areas = (true_x2 - true_x1) * (true_y2 - true_y1), (x2 - x1) * (y2 - y1)
    found = [(order[:0], order[:0], areas[:0])]
    for part in batches(counts, _CANDIDATES_AT_ONCE):
        each, other = counts[part], expand_ranges(first[part], counts[part])
        height = np.minimum(true_y2[part].repeat(each), y2[other]) - np.maximum(true_y1[part].repeat(each), y1[other])
        near = np.flatnonzero(height > 0)
        true, other = np.arange(part.start, part.stop).repeat(each)[near], other[near]
        shared = (np.minimum(true_x2[true], x2[other]) - np.maximum(true_x1[true], x1[other])) * height[near]
        kept = np.flatnonzero((shared > 0) & (true_areas[true] > EPSILON) & (areas[other] > EPSILON))
        true, other, shared = true[kept], other[kept], shared[kept]
        whole = areas[other] if of_predicted_area else true_areas[true] + areas[other] - shared
        found.append((true, order[other], shared / whole))
    true, other, overlap = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return Pairs(true_frames, frames, true, other, overlap)


def _along_one_line(frames: Ints, x: Floats) -> Floats:
    """Lay the frames side by side, so that one search finds a box's neighbours in its own frame."""
    return np.asarray(frames * (4 * _FURTHEST) + x.clip(-_FURTHEST, _FURTHEST))


def best_in_each_frame(pairs: Pairs, weights: Floats, needed: Bools | None = None) -> Bools:
    """Mark the one-to-one choice of pairs with the greatest total weight, at least for the true rows `needed`."""
    chosen, still_open = _clear_choices(pairs.true, pairs.predicted, weights)
    rows = pairs.true[still_open]
    for frame in set(pairs.true_frames[rows if needed is None else rows[needed[rows]]].tolist()):
        part = slice(*pairs.true.searchsorted(pairs.true_frames.searchsorted([frame, frame + 1])))
        chosen[part] = best_in_one_frame(pairs.where(part), weights[part])
    return chosen


def best_in_one_frame(pairs: Pairs, weights: Floats) -> Bools:
    """Solve one frame. SciPy gets the whole table in file order, so that it breaks ties as it does in TrackEval."""
    frame = pairs.true_frames[pairs.true[0]]
    top, bottom = pairs.true_frames.searchsorted([frame, frame + 1])
    left, right = pairs.predicted_frames.searchsorted([frame, frame + 1])
    table, partner = np.zeros((bottom - top, right - left)), np.full(bottom - top, -1)
    table[pairs.true - top, pairs.predicted - left] = -weights
    rows, columns = _solver()(table)
    partner[rows] = columns + left
    return np.asarray(partner[pairs.true - top] == pairs.predicted)


@cache
def _solver() -> Any:
    """Return SciPy's `linear_sum_assignment`, from its own small module where that is found.

    Importing all of `scipy.optimize` takes half a second, which would double the time of a run on MOT17.
    """
    import scipy

    spec = PathFinder.find_spec("scipy.optimize._lsap", [str(Path(scipy.__file__).with_name("optimize"))])
    if spec and spec.loader and "scipy.optimize" not in sys.modules:
        with suppress(ImportError, AttributeError):
            spec.loader.exec_module(module := module_from_spec(spec))
            return module.linear_sum_assignment
    return import_module("scipy.optimize").linear_sum_assignment


def greatest_total(rows: Ints, columns: Ints, counts: Ints) -> int:
    """Return the total of the best one-to-one choice in a sparse table of counts."""
    chosen, rest = _clear_choices(rows, columns, counts.astype(np.float64))
    cells = tuple(np.unique(each[rest], return_inverse=True)[1] for each in (rows, columns))
    height, width = (int(each.max(initial=0)) + 1 for each in cells)
    if height * width <= _MOST_CELLS:
        dense = np.zeros((height, width))
        dense[cells] = counts[rest]
        return int(counts[chosen].sum() + dense[_solver()(-dense)].sum())
    from scipy.sparse import csr_matrix, hstack, identity
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # This solver has to pair every row, so each gets a spare column, and every cell is 1 too high.
    table = hstack([csr_matrix((counts[rest] + 1.0, cells)), identity(height)], format="csr")
    return int(counts[chosen].sum() + table[min_weight_full_bipartite_matching(table, maximize=True)].sum() - height)


def _clear_choices(rows: Ints, columns: Ints, weights: Floats) -> tuple[Bools, Ints]:
    """Mark the pairs that are in every best choice, and list those that are still open.

    A pair is in every best choice if it outweighs its best rival for the row and its best rival for the column
    together. Taking those removes their rivals, which settles further pairs.
    """
    chosen, still_open = np.zeros(len(weights), dtype=bool), np.arange(len(weights))
    for _ in range(_MOST_ROUNDS):
        is_clear = weights > (_best_rival(rows, weights) + _best_rival(columns, weights)) * (1 + 1e-9)
        if not is_clear.any():
            break
        chosen[still_open[is_clear]] = True
        left = np.flatnonzero(_are_free(rows, is_clear) & _are_free(columns, is_clear))
        still_open, rows, columns, weights = still_open[left], rows[left], columns[left], weights[left]
    return chosen, still_open


def _best_rival(keys: Ints, weights: Floats) -> Floats:
    """Return for each pair the greatest weight among the other pairs with its key, or 0."""
    size = int(keys.max(initial=0)) + 1
    best, second, winner = np.zeros(size), np.zeros(size), np.zeros(size, dtype=np.int64)
    np.maximum.at(best, keys, weights)
    rivals = best[keys]
    tops = np.flatnonzero(weights == rivals)
    winner[keys[tops]] = tops
    tops = tops[winner[keys[tops]] == tops]  # One of those that tie.
    others = weights.copy()
    others[tops] = 0
    np.maximum.at(second, keys, others)
    rivals[tops] = second[keys[tops]]
    return rivals


def _are_free(keys: Ints, chosen: Bools) -> Bools:
    """Mark the pairs whose key no chosen pair has."""
    free = np.ones(int(keys.max(initial=0)) + 1, dtype=bool)
    free[keys[chosen]] = False
    return free[keys]
