"""Boundary IoU (Cheng et al., 2021): the smaller of two masks' IoU and that of the bands along their outlines.

No mask is drawn. Each is a list of vertical strips, and a batch lies along one line: mask after mask, column after
column. A set of pixels is then the sorted starts and stops of its strips, and a shift sideways is an addition.
"""

from collections.abc import Iterator

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, expand_ranges, offsets, stable_order
from cocobridge._core.progress import track
from cocobridge._core.shapes.masks import Masks
from cocobridge._core.shapes.rle import object_runs
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules
from cocobridge._geometry import segm

_BATCH = 2**8


class Boundaries(segm.Masks):
    name = "boundary"
    title = "Boundaries"
    seconds_a_detection = 1e-5
    dilation = 0.02
    """The width of a band, as a share of the image's diagonal."""

    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        """Only a pair whose masks overlap enough needs its bands. A crowd has none."""
        pairs = groups.collect(super().pairs(groups, rules, crowd))
        yield pairs.take(crowd[pairs.object])
        pairs = pairs.take(~crowd[pairs.object] & (pairs.iou > 0))
        pairs = pairs.take(stable_order(pairs.object))
        for start in track(range(0, len(pairs.iou), _BATCH), "Comparing boundaries"):
            part = pairs.take(np.arange(start, min(start + _BATCH, len(pairs.iou))))
            assert groups.gt.masks is not None
            assert groups.detections.masks is not None
            sides = (groups.detections.masks, groups.ranking.rows[part.position]), (groups.gt.masks, part.object)
            yield part._replace(iou=np.minimum(part.iou, self._band_iou(*sides)))

    def _band_iou(self, found: tuple[Masks, Ints], truth: tuple[Masks, Ints]) -> Floats:
        sizes_hw = truth[0].sizes_hw[truth[1]]
        column = int(sizes_hw[:, 0].max()) + 1
        block = column * 2 * int(sizes_hw.sum(axis=1).max() + 2)  # Room for any shift.
        (mine, my_slot), (theirs, their_slot) = (self._bands(*side, column, block) for side in (found, truth))
        # How many of the object's pixels lie before each edge of each strip of the detection.
        bounds = np.searchsorted(mine, np.arange(my_slot.max() + 2) * block)
        counts = np.diff(bounds)[my_slot]
        edges = mine[expand_ranges(bounds[my_slot], counts)] + np.repeat((their_slot - my_slot) * block, counts)
        before = np.diff(_pixels_before(theirs, edges).reshape(-1, 2))[:, 0]
        shared = np.diff(offsets(before)[offsets(counts // 2)])
        areas = sum(
            _pixels_before(bands, (slot + 1) * block) - _pixels_before(bands, slot * block)
            for bands, slot in ((mine, my_slot), (theirs, their_slot))
        )
        return np.asarray(shared / (areas - shared))

    def _bands(self, masks: Masks, rows: Ints, column: int, block: int) -> tuple[Ints, Ints]:
        """Return the edges of the bands of the distinct masks, and each row's place among those."""
        rows, slots = np.unique(rows, return_inverse=True)
        sizes_hw = masks.sizes_hw[rows]
        starts, stops = _strips(masks.counts(rows), sizes_hw[:, 0], column, block)
        widths = np.maximum(1, np.round(self.dilation * np.sqrt((sizes_hw**2).sum(axis=1)))).astype(np.int64)
        edges = np.concatenate([starts, stops, *_eroded(starts, stops, widths, column, block)])
        return np.sort(edges, kind="stable"), slots


GEOMETRY = Boundaries


def _strips(counts: list[str], heights: Ints, column: int, block: int) -> tuple[Ints, Ints]:
    """Cut the runs where they pass from one column into the next."""
    mask, first, last = object_runs(counts)
    left = first // heights[mask]
    pieces = (last - 1) // heights[mask] - left + 1
    x, (mask, first, last) = expand_ranges(left, pieces), (np.repeat(each, pieces) for each in (mask, first, last))
    height, origin = heights[mask], mask * block + x * column
    return origin + np.maximum(first - x * height, 0), origin + np.minimum(last - x * height, height)


def _eroded(starts: Ints, stops: Ints, widths: Ints, column: int, block: int) -> tuple[Ints, Ints]:
    """Keep the pixels whose whole square of side 2 * width + 1 is inside: down each column, then across by doubling."""
    width = widths[starts // block]
    thick = stops - starts > 2 * width
    starts, stops, spanned = (starts + width)[thick], (stops - width)[thick], np.ones_like(widths)
    while (step := np.minimum(spanned, 2 * widths + 1 - spanned)).any():
        shift = step[starts // block] * column
        moved_starts, moved_stops = starts + shift, stops + shift
        first = np.searchsorted(moved_stops, starts, side="right")
        met = np.searchsorted(moved_starts, stops, side="left") - first
        other = expand_ranges(first, met)
        starts = np.maximum(np.repeat(starts, met), moved_starts[other])
        stops = np.minimum(np.repeat(stops, met), moved_stops[other])
        spanned += step
    back = widths[starts // block] * column
    return starts - back, stops - back


def _pixels_before(edges: Ints, places: Ints) -> Ints:
    passed = np.searchsorted(edges, places, side="right")
    return np.asarray(offsets(edges[1::2] - edges[::2])[passed // 2] + (places - edges[passed - 1]) * (passed % 2))
