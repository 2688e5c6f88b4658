"""A column of masks, kept as they were given and turned into run-length form when needed."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core import compiled, limits
from cocobridge._core.arrays import Bools, Floats, Ints, offsets
from cocobridge._core.shapes import rle

Pixels = NDArray[np.uint8]

_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class PackedCounts:
    """The compressed counts of a large file, end to end. It is read like an array of strings.

    A string for each mask would be slow to pass from a worker and to free, and most are never looked at again.
    """

    pieces: list[NDArray[np.uint8]]
    """Each holds the characters of some whole rows."""
    bounds: Ints
    """Where each row starts among all characters, and their number last."""

    @staticmethod
    def of(counts: list[str]) -> "PackedCounts":
        lengths = np.fromiter(map(len, counts), np.int64, len(counts))
        return PackedCounts([np.frombuffer("".join(counts).encode(), np.uint8)], offsets(lengths))

    @staticmethod
    def joined(parts: Sequence["PackedCounts"]) -> "PackedCounts":
        lengths = np.concatenate([part.bounds[1:] - part.bounds[:-1] for part in parts])
        return PackedCounts([piece for part in parts for piece in part.pieces], offsets(lengths))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, rows: Any) -> Any:
        places = self.places(rows)
        columns = places.reshape(-1, 3).T.tolist()
        pieces = {each: self.pieces[each].data for each in set(columns[0])}
        counts = [str(pieces[each][start:stop], "ascii") for each, start, stop in zip(*columns, strict=True)]
        return counts[0] if places.ndim == 1 else np.array(counts, dtype=object)

    def take(self, rows: Ints) -> "PackedCounts":
        places = self.places(rows)
        parts = [self.pieces[piece][start:stop] for piece, start, stop in places.tolist()]
        return PackedCounts([np.frombuffer(b"".join(parts), np.uint8)], offsets(places[:, 2] - places[:, 1]))

    def places(self, rows: Any) -> Ints:
        """Return, for each row, its piece and where it starts and stops in that."""
        starts, stops = self.bounds[:-1][rows], self.bounds[1:][rows]
        piece = self._piece_starts.searchsorted(starts, side="right") - 1
        return np.stack([piece, starts - self._piece_starts[piece], stops - self._piece_starts[piece]], axis=-1)

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from self[start : start + _ROWS_AT_ONCE]

    def copy(self) -> NDArray[np.object_]:
        return np.asarray(self[:])

    def tolist(self) -> list[str]:
        return list(self)

    @cached_property
    def _piece_starts(self) -> Ints:
        return offsets(np.array(list(map(len, self.pieces))))


@dataclass(frozen=True, eq=False)
class Masks:
    """Masks that are known to be safe for pycocotools' C code; `_io.shapes.masks.build_masks` makes them."""

    shapes: NDArray[np.object_] | PackedCounts
    """Per row: compressed RLE counts as text, a list of polygons, or None for no mask."""
    sizes_hw: Ints
    rle_areas: Floats
    """NaN where the shape is not RLE."""
    degenerate: Bools
    """Rows that had a polygon of fewer than three points, which covers nothing and was left out."""

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, rows: Ints | Bools) -> "Masks":
        return Masks(self.shapes[rows], self.sizes_hw[rows], self.rle_areas[rows], self.degenerate[rows])

    @cached_property
    def missing(self) -> Bools:
        missing = np.isnan(self.rle_areas)
        missing[missing] = np.equal(self.shapes[missing], np.array(None))
        return missing

    @cached_property
    def areas(self) -> Floats:
        areas = self.rle_areas.copy()
        rows = np.flatnonzero(np.isnan(areas))
        areas[rows] = self.areas_of(rows)
        return areas

    @cached_property
    def boxes_xywh(self) -> Floats:
        return self.boxes_of(np.arange(len(self)))

    def boxes_of(self, rows: Ints) -> Floats:
        whole = np.zeros((len(rows), 4), np.int64)
        if compiled.is_built:
            compiled.rle.boxes(*self._packed(rows), self.sizes_hw[rows, 0].astype(np.int64), whole)
        boxes = whole.astype(np.float64)
        if len(rest := np.flatnonzero(whole[:, 2] == 0)):  # pycocotools gives a mask of empty runs a box.
            boxes[rest] = mask_api.toBbox(self.rles(rows[rest]))
        return boxes

    def areas_of(self, rows: Ints) -> Floats:
        areas = self.rle_areas[rows]
        drawn = rows[unknown := np.isnan(areas)]
        areas[unknown] = rle.measure(self.counts(drawn), self.sizes_hw[drawn].prod(axis=1)).clip(min=0)
        return areas

    def counts(self, rows: Ints) -> list[str]:
        """Return the compressed counts of these rows. A missing mask is an empty one."""
        shapes = self.shapes[rows]
        drawn = np.isnan(self.rle_areas[rows])
        if drawn.any():
            shapes[drawn] = self._drawn(rows[drawn])
        return shapes.tolist()  # type: ignore[no-any-return]

    def rles(self, rows: Ints) -> list[dict[str, Any]]:
        """Return these rows as `pycocotools.mask` takes them."""
        sizes_hw = self.sizes_hw[rows].tolist()
        return [{"size": size, "counts": counts} for size, counts in zip(sizes_hw, self.counts(rows), strict=True)]

    def shared_pixels(self, rows: Ints, other: "Masks", other_rows: Ints, spare: Ints) -> Ints:
        """Count the pixels that each pair shares, with the compiled module. It is quickest if `other_rows` is sorted.

        A row of `spare` says how many pixels of each mask may lie outside the other. If more do, the count may be 0.
        The count is -1 where the sizes differ, or the other mask has an empty run. pycocotools has its own ways there.
        """
        shared = np.empty(len(rows), np.int64)
        compiled.rle.count_shared(*self._packed(rows), other.counts(other_rows), spare, shared)
        unlike = self.sizes_hw.take(rows, axis=0) != other.sizes_hw.take(other_rows, axis=0)
        shared[unlike[:, 0] | unlike[:, 1]] = -1
        return shared

    def misfits(self, image_sizes_wh: Floats) -> Bools:
        """Mark the masks that are not of their image's size, where a mask can have that."""
        marked: Bools = (self.sizes_hw[:, 0] != image_sizes_wh[:, 1]) | (self.sizes_hw[:, 1] != image_sizes_wh[:, 0])
        (height, width), (across, down) = self.sizes_hw[marked].T, image_sizes_wh[marked].astype(np.int64).T
        pixels = across * down
        marked[marked] = ((width != across) | (height != down)) & (pixels > 0) & (pixels <= limits.MASK_PIXELS)
        return marked

    def redrawn(self, rows: Bools, draw: Callable[[int, Pixels], Pixels]) -> "Masks":
        """Replace the marked masks by what `draw` makes of each one's row and pixels."""
        shapes, sizes_hw, areas = self.shapes.copy(), self.sizes_hw.copy(), self.rle_areas.copy()
        for row, old in zip(np.flatnonzero(rows).tolist(), self.rles(np.flatnonzero(rows)), strict=True):
            new = mask_api.encode(np.asfortranarray(draw(row, decode(old))))
            shapes[row], sizes_hw[row], areas[row] = new["counts"].decode(), new["size"], mask_api.area(new)
        return Masks(shapes, sizes_hw, areas, self.degenerate)

    def resized(self, image_sizes_wh: Floats, letterbox: str | None = None) -> "Masks":
        """Bring each mask to its image's size. With `letterbox`, its own size is the frame that padded the image."""

        def draw(row: int, pixels: Pixels) -> Pixels:
            size_hw, frame_hw = image_sizes_wh[row, ::-1].astype(np.int64), np.array(pixels.shape)
            used_hw = size_hw * (frame_hw / size_hw).min() if letterbox else frame_hw
            start_hw = (frame_hw - used_hw) / 2 if letterbox == "centre" else (0, 0)
            return stretch(pixels, size_hw.tolist(), start_hw, used_hw)

        return self.redrawn(self.misfits(image_sizes_wh), draw)

    def _packed(self, rows: Ints) -> tuple[list[NDArray[np.uint8]], Ints]:
        """Return the counts of these rows as the compiled module takes them: pieces of text, and places in those."""
        if isinstance(self.shapes, PackedCounts):
            return self.shapes.pieces, self.shapes.places(rows)
        packed = PackedCounts.of(self.counts(rows))
        return packed.pieces, packed.places(slice(None))

    @cached_property
    def _drawings(self) -> NDArray[np.object_]:
        """Per row: the counts of its polygons, or None until they are drawn."""
        return np.empty(len(self), dtype=object)

    def _drawn(self, rows: Ints) -> NDArray[np.object_]:
        drawings = self._drawings
        new = list(set(rows[~drawings[rows].astype(bool)].tolist()))
        for row, polygons, (height, width) in zip(new, self.shapes[new], self.sizes_hw[new].tolist(), strict=True):
            # Only a missing mask can be of an image whose size is unknown, or past the limit.
            is_sound = polygons is not None or 0 < height * width <= limits.MASK_PIXELS
            drawings[row] = rle.from_polygons(polygons or [], *((height, width) if is_sound else (1, 1)))
        return drawings[rows]


def stretch(pixels: Pixels, size_hw: Sequence[int], start_hw: Any = (0, 0), length_hw: Any = None) -> Pixels:
    """Resize a mask, or a window of it, by nearest neighbour."""
    windows = zip(start_hw, pixels.shape if length_hw is None else length_hw, size_hw, strict=True)
    down, across = (
        (start + (np.arange(new) + 0.5) * old / max(new, 1)).astype(np.int64) for start, old, new in windows
    )
    return np.asarray(pixels.T.take(across, axis=0).take(down, axis=1).T)


def decode(mask: dict[str, Any]) -> Pixels:
    """Return a mask's pixels, without the warning that pycocotools' compiled code draws from NumPy 2."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "__array__ implementation doesn't accept a copy keyword", DeprecationWarning)
        return np.asarray(mask_api.decode(mask))
