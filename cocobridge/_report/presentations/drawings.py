"""One sample's truth, prediction and errors as they were scored: maps as pictures, and shapes as lines over them."""

import colorsys
import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import NOTHING
from cocobridge._core.errors import counted
from cocobridge._io.samples.pairing import Pair
from cocobridge._report.html import data_url
from cocobridge._report.packing import svg_paths
from cocobridge._report.photos import encoded
from cocobridge._report.presentations.base import OUTLINES, Drawing, Pane, Shape, Size
from cocobridge._tasks.common.overlaps import count_overlaps, values_at
from cocobridge._tasks.common.scorer import SampleScorer
from cocobridge._tasks.common.state import SampleResult
from cocobridge._tasks.depth import Depth
from cocobridge._tasks.panoptic import Areas, Panoptic, match_segments
from cocobridge._tasks.points import Points
from cocobridge._tasks.restore import Restore
from cocobridge._tasks.semantic import Semantic

Colour = tuple[int, ...]

_BLANK, _WRONG = (40, 40, 40), (255, 40, 30)
_HUES = [0.6, 0.15, 0.33, 0.8, 0.5, 0.08, 0.9, 0.72, 0.22, 0.42]
"""Red is left for the errors."""
_PALETTE = [
    tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    for saturation, value in ((0.9, 1), (0.4, 1), (0.95, 0.55))
    for hue in _HUES
]
_CLEARLY_APART = 130
"""The distance in RGB at which two colours are easy to tell apart."""
_TRACED_SIDE = 400
_MOST_LINES = 12
_MOST_CONFUSIONS = 24
_MOST_NAMES = 40
_SPARSE = 0.5
"""A depth map with a smaller share of valid pixels is drawn with larger points."""


@dataclass
class Canvas:
    """What the runs share when one image is drawn."""

    side: int
    photo_size: Size | None
    _colours: dict[str, Colour] = field(default_factory=dict)

    def colour(self, name: str, order: int) -> Colour:
        """A class keeps its colour from image to image, unless another class of this image has a similar one."""

        def apart(colour: Colour) -> float:
            return min((math.dist(colour, other) for other in self._colours.values()), default=math.inf)

        if name not in self._colours:
            usual = _PALETTE[order % len(_PALETTE)]
            chosen = usual if apart(usual) >= _CLEARLY_APART else max(_PALETTE, key=apart)
            further = (tuple((step * 0x9E3779 % 2**24).to_bytes(3, "big")) for step in count(len(self._colours) + 1))
            self._colours[name] = next(each for each in chain([chosen], further) if apart(each))
        return self._colours[name]


class _Map(NamedTuple):
    """Every `step`th pixel of a map."""

    values: Ints
    step: int
    size: Size

    @staticmethod
    def of(saved: NDArray[Any], side: int) -> "_Map":
        step = -(-max(saved.shape[:2]) // side)
        small = np.ascontiguousarray(saved[::step, ::step])
        return _Map(values_at(small).reshape(small.shape[:2]), step, (saved.shape[1], saved.shape[0]))

    def converted(self, convert: Callable[[Ints], Any]) -> "_Map":
        values, places = np.unique(self.values, return_inverse=True)
        return self._replace(values=np.asarray(convert(values))[places].reshape(self.values.shape))

    def mapped(self, new: Mapping[int, int], *, is_complete: bool = False) -> "_Map":
        """Values that are not listed stay as they are, unless the mapping `is_complete`."""
        return self.converted(lambda keys: [new.get(key, NOTHING if is_complete else key) for key in keys.tolist()])

    def outline(self, marked: Bools) -> tuple[str, str]:
        """Trace the largest parts. What is too small to be seen at this size has no lines."""
        further = -(-max(marked.shape) // _TRACED_SIDE)
        further = further if marked[::further, ::further].any() else 1
        lines: Any = contour_generator(z=np.pad(marked[::further, ::further], 1)).lines(0.5)
        longest = map(np.asarray, heapq.nlargest(_MOST_LINES, lines, key=len))
        return svg_paths(np.minimum((line - 0.5) * further * self.step, self.size) for line in longest)

    def names(self, name_of: Callable[[int], str]) -> list[tuple[str, float, float]]:
        """Name each of the largest regions at the point that is furthest from its edge."""
        step = max(self.values.shape) // 120 + 1
        coarse, regions = self.values[::step, ::step], []
        for value in _commonest(coarse)[:_MOST_NAMES]:
            depth = ndimage.distance_transform_edt(np.pad(coarse == value, 1))[1:-1, 1:-1]
            y, x = ((np.array(np.unravel_index(depth.argmax(), depth.shape)) * step + 0.5) * self.step).tolist()
            regions.append((name_of(value), x, y))
        return regions


def _photo_alone(task: Any, pair: Pair, scored: SampleResult, canvas: Canvas) -> Drawing:
    return Drawing()


def _semantic(task: Semantic, pair: Pair, scored: SampleResult, canvas: Canvas) -> Drawing:
    def predicted_classes(values: Ints) -> Any:
        if prediction.ndim == 2:
            return task.predicted_classes(values, False, pair.place)
        known = np.isin(values, list(task.colors))  # Any other colour may stand where the truth is ignored.
        labels = np.full(len(values), NOTHING)
        labels[known] = task.predicted_classes(values[known], True, pair.place)
        return labels

    truth, prediction = task.maps(pair)
    true = _Map.of(truth, canvas.side).converted(lambda values: task.true_classes(values, truth.ndim == 3, pair.place))
    found = _Map.of(prediction, canvas.side).converted(predicted_classes)
    pixels, outcomes = Counter[tuple[int, int]](), [] if scored.outcomes is None else scored.outcomes.tolist()
    for actual, predicted, number, *_ in outcomes:
        pixels[actual, predicted] += number * (actual != predicted)
    as_scored = np.where(np.isin(found.values, [predicted for _, predicted in pixels]), found.values, NOTHING)
    shapes = []
    for (actual, predicted), number in (+pixels).most_common(_MOST_CONFUSIONS):
        names = _names(task, actual, predicted)
        words = f"{names[0]} taken for {names[1] or 'no class'}"
        paths = true.outline((true.values == actual) & (as_scored == predicted))
        shapes.append(Shape("wrong", ("", words, ""), counted(number, "pixel"), names, paths))
    wrong = (true.values != found.values) & (true.values != NOTHING)
    errors = Pane("Wrong class (red)", true.size, _painted(wrong.astype(int), [None, _WRONG]), shapes=shapes)
    panes, legend = _label_maps(task, true, found, canvas)
    named = [pane._replace(regions=each.names(task.name_of)) for pane, each in zip(panes, (true, found), strict=True)]
    return Drawing([*named, errors], legend)


class _OfSegment(int):
    """A class number that knows its segment, so that the outcomes of `match_segments` say which segments they are."""

    segment: int

    @staticmethod
    def each(labels: Mapping[int, int]) -> dict[int, int]:
        marked = {key: _OfSegment(label) for key, label in labels.items() if label != NOTHING}
        for key, label in marked.items():
            label.segment = key
        return dict(marked)


def _panoptic(task: Panoptic, pair: Pair, scored: SampleResult, canvas: Canvas) -> Drawing:
    saved, info = task.maps(pair), pair.truth.info
    labels = [_OfSegment.each(task.labels(pair, predicted=side)) for side in (False, True)]
    areas, crowds = Areas.of(count_overlaps(*saved), *labels), [each.id for each in info if each.iscrowd]
    if not task.rules.recompute_area:
        areas = areas._replace(true=areas.true | {each.id: each.area for each in info if each.area is not None})
    (of_true, true), (of_predicted, predicted) = task.fuse_stuff(labels[0], crowds), task.fuse_stuff(labels[1], ())
    areas, sides = areas.fused(of_true, of_predicted), (true, predicted)
    outcomes: Any = match_segments(areas, true, predicted, crowds, every_crowd=task.rules.crowds == "all")[0]
    ids = [_Map.of(each, canvas.side).mapped(new) for each, new in zip(saved, (of_true, of_predicted), strict=True)]
    paths = [{key: each.outline(each.values == key) for key in own} for each, own in zip(ids, sides, strict=True)]

    def nearest(side: int, key: int) -> str:
        """Name the segment of the other side that this one overlaps most, with their IoU as it is matched."""
        overlaps = []
        for (one, other), pixels in areas.shared.items():
            if (one, other)[side] == key and one in true:
                union = areas.true[one] + areas.predicted[other] - pixels - areas.on_void[other]
                overlaps.append((pixels / (union or 1), (other, one)[side]))
        if not overlaps:
            return "overlaps no segment"
        iou, other = max(overlaps)
        return f"IoU {int(iou * 100) / 100:.2f} with {task.name_of(sides[1 - side][other])}"

    shapes = []
    for one, other, _, iou in outcomes:
        names = _names(task, one, other)
        if one == other:
            shapes.append(Shape("tp", ("TP", names[1] or "", ""), f"IoU {iou:.2f}", names, paths[1][other.segment]))
            continue
        for side, (look, label) in enumerate((("fn", one), ("fp", other))):
            if label != NOTHING:
                reason = ("" if None in names else "wrong class: ") + nearest(side, label.segment)
                words = (look.upper(), task.name_of(label), "")
                shapes.append(Shape(look, words, reason, names, paths[side][label.segment]))
    counted_ones = {other.segment for _, other, _, _ in outcomes if other != NOTHING}
    for side, sign, keys in ((0, "crowd", crowds), (1, "ignored", predicted.keys() - counted_ones)):
        reason = "mostly on a crowd or on unlabelled pixels" if side else "need not be found"
        for key in keys:
            words = (sign, task.name_of(sides[side][key]), "")
            shapes.append(Shape("ignored", words, reason, (None, None), paths[side][key]))

    def pane(side: int, plain: Pane) -> Pane:
        held = ids[side].mapped({key: key for key in sides[side]}, is_complete=True)
        regions = held.names(lambda key: task.name_of(sides[side][key]))
        return plain._replace(regions=regions, borders="".join(lines for lines, _ in paths[side].values()))

    true_map, found_map = (each.mapped(own, is_complete=True) for each, own in zip(ids, sides, strict=True))
    panes, legend = _label_maps(task, true_map, found_map, canvas)
    errors = Pane("Missed and false segments", ids[0].size, shapes=shapes)
    return Drawing([pane(0, panes[0]), pane(1, panes[1]), errors], legend)


def _points(task: Points, pair: Pair, scored: SampleResult, canvas: Canvas) -> Drawing:
    """The first outcomes are the predictions', in order. A hit's true point is the one that lies at its distance."""
    assert scored.outcomes is not None
    true_xy, xy, _ = task.located(pair)
    true, columns = task.labels(pair, predicted=False), ("truth", "predicted", "count", *task.outcome_columns())
    rows = dict(zip(columns, scored.outcomes[: len(xy)].T, strict=False))
    taken_for, predicted = rows["truth"].astype(int), rows["predicted"].astype(int)
    matched = np.flatnonzero(taken_for != NOTHING)
    apart, is_hit = cdist(xy[matched], true_xy), (taken_for == predicted)[matched, None]
    misfit = np.where(is_hit, np.abs(apart - rows["distance"][matched, None]) * 1e6, apart)
    partners = linear_sum_assignment(misfit + 1e9 * (taken_for[matched, None] != true))[1]
    taken_by = dict(zip(partners.tolist(), predicted[matched].tolist(), strict=True))
    stated = next((each.size for each in (pair.truth, pair.prediction) if isinstance(each.size, tuple)), None)
    size, limit = stated or canvas.photo_size or (640, 480), task.rules.distances[0]
    turn = np.linspace(0, 2 * np.pi, 17)
    ring = limit * np.column_stack([np.cos(turn), np.sin(turn)])
    shapes = []
    for row, (actual, label) in enumerate(zip(taken_for.tolist(), predicted.tolist(), strict=True)):
        names, score = _names(task, actual, label), "" if pair.prediction.scores is None else rows["score"][row]
        look, reason = "fp", f"wrong class: on {names[0]}" if names[0] else f"no unmatched true point within {limit:g}"
        if actual == label:
            look, reason = "tp", f"{rows['distance'][row]:.4f} from its true point"
        words = (look.upper(), task.name_of(label), "" if score == "" else f"{score:.2f}")
        shapes.append(Shape(look, words, reason, names, svg_paths([xy[row, None] * size])))
    for row, label in enumerate(true.tolist()):
        if taken_by.get(row) != label:
            names = _names(task, label, taken_by.get(row, NOTHING))
            reason = f"wrong class: taken for {names[1]}" if names[1] else f"no unmatched prediction within {limit:g}"
            paths = svg_paths([(true_xy[row] + ring) * size, true_xy[row, None] * size])
            shapes.append(Shape("fn", ("FN", task.name_of(label), ""), reason, names, paths))
    return Drawing([Pane(size=size, shapes=shapes)])


def _depth(task: Depth, pair: Pair, scored: SampleResult, canvas: Canvas) -> Drawing:
    truth, valid, depth, _ = task.maps(pair)
    if depth is None:
        return Drawing()
    true, size, step = truth[valid], (valid.shape[1], valid.shape[0]), -(-max(valid.shape) // canvas.side)
    near, far = np.percentile(true, [1, 99])
    # Each pixel shows the nearest valid one, if that is near enough for a laser's points to close their gaps.
    gap, (down, across) = ndimage.distance_transform_edt(~valid, return_indices=True)
    is_sparse = valid.mean() < _SPARSE and valid.sum() < 0.9 * ndimage.binary_closing(valid, iterations=4).sum()
    is_sparse |= valid.mean() < _SPARSE / 10
    reach = max(min(valid.mean() ** -0.5, max(size) / 100), step) if is_sparse else 0
    shown = gap[::step, ::step] <= reach
    rows = (np.cumsum(valid) - 1).reshape(valid.shape)[down[::step, ::step], across[::step, ::step]]

    def pane(title: str, values: Floats, low: float, high: float, colours: str) -> Pane:
        pixels = colormaps[colours](((values[rows] - low) / (high - low or 1)).clip(0, 1), bytes=True)[..., :3]
        return Pane(title, size, _picture(np.where(shown[..., None], pixels, _BLANK), canvas.side), is_opaque=True)

    enlarged = "; points enlarged" if is_sparse else ""
    panes = [
        Pane("Photo", size, needs_photo=True),
        pane(f"Truth, from {near:.3g} (yellow) to {far:.3g}{enlarged}", true, near, far, "viridis_r"),
        pane("Prediction as scored, on the same scale", depth, near, far, "viridis_r"),
        pane("Relative error, up to 50% (dark red)", np.abs(depth / true - 1), 0, 0.5, "Reds"),
    ]
    return Drawing(panes, [("not scored", _css(_BLANK))])


def _restore(task: Restore, pair: Pair, scored: SampleResult, canvas: Canvas) -> Drawing:
    truth, prediction, _ = task.maps(pair)
    error = colormaps["Reds"]((np.abs(truth - prediction).mean(axis=2) / 50).clip(0, 1), bytes=True)[..., :3]
    shown = {"Truth": truth, "Prediction": prediction, "Error, up to 50 of 255 (dark red)": error}
    size = (truth.shape[1], truth.shape[0])
    panes = [
        Pane(title, size, _picture(each.clip(0, 255), canvas.side), is_opaque=True) for title, each in shown.items()
    ]
    return Drawing([Pane("Photo", size, needs_photo=True), *panes])


class Style(NamedTuple):
    draw: Callable[[Any, Pair, SampleResult, Canvas], Drawing] = _photo_alone
    counts: str = "case"
    """What the confusion matrix counts."""
    keys: Sequence[tuple[str, str]] = ()
    """The legend: each style of shape that is drawn, with its meaning."""


_STYLES = {
    "classify": Style(counts="image"),
    "semantic": Style(_semantic, "pixel"),
    "panoptic": Style(_panoptic, "segment", OUTLINES),
    "points": Style(_points, "point", (("fp point", "FP"), ("fn point", "FN"), ("tp point", "TP"))),
    "depth": Style(_depth),
    "restore": Style(_restore),
}


def style_of(task: SampleScorer[Any]) -> Style:
    """A task that is not listed is shown by its metrics and its photos."""
    return _STYLES.get(task.name, Style())


def _names(task: SampleScorer[Any], actual: int, predicted: int) -> tuple[str | None, str | None]:
    true, found = (None if label == NOTHING else task.name_of(label) for label in (actual, predicted))
    return true, found


def _label_maps(
    task: SampleScorer[Any], true: _Map, found: _Map, canvas: Canvas
) -> tuple[list[Pane], list[tuple[str, str]]]:
    """Return the truth and the prediction in their classes' colours, and the legend."""
    order = {label: place for place, label in enumerate(sorted(task.classes))}
    labels = dict.fromkeys([*_commonest(true.values), *_commonest(found.values)])
    paint = {label: canvas.colour(f"{label} {task.name_of(label)}", order.get(label, label)) for label in labels}
    panes = []
    for title, each in (("Truth", true), ("Prediction", found)):
        values, places = np.unique(each.values, return_inverse=True)
        layer = _painted(places.reshape(each.values.shape), list(map(paint.get, values.tolist())))
        panes.append(Pane(title, each.size, layer))
    return panes, [(task.name_of(label), _css(colour)) for label, colour in paint.items()]


def _commonest(labels: Ints) -> list[int]:
    values, counts = np.unique(labels[labels != NOTHING], return_counts=True)
    return list(values[np.argsort(-counts, kind="stable")].tolist())


def _css(colour: Iterable[int]) -> str:
    return "#" + bytes(colour).hex()


def _painted(places: Ints, colours: Sequence[Colour | None]) -> str:
    """Make a lossless picture, which is transparent where there is no colour."""
    table = np.array([(*each, 255) if each else (0, 0, 0, 0) for each in colours], np.uint8)
    if len(table) > 256:
        return data_url("image/png", encoded(Image.fromarray(table[places]), "PNG"))
    picture = Image.fromarray(places.astype(np.uint8))
    picture.putpalette(table.tobytes(), "RGBA")
    return data_url("image/png", encoded(picture, "PNG"))


def _picture(pixels: NDArray[Any], side: int) -> str:
    """Encode a picture. A small picture is saved without loss."""
    picture = Image.fromarray(pixels.astype(np.uint8))
    if max(picture.size) <= side // 2:
        return data_url("image/png", encoded(picture, "PNG"))
    picture.thumbnail((side, side))
    return data_url("image/jpeg", encoded(picture, "JPEG", 90))
