"""An image's truth, prediction and errors, drawn as they were scored."""

import io
from collections.abc import Iterable, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import distance_transform_cdt

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import NOTHING
from cocobridge._core.findings import Finding
from cocobridge._io.annotations.pictures import confined
from cocobridge._io.samples.pairing import Pair
from cocobridge._report.html import data_url
from cocobridge._report.photos import opened
from cocobridge._tasks.common.overlaps import values_at
from cocobridge._tasks.common.scorer import SampleScorer
from cocobridge._tasks.common.scoring import SampleRun
from cocobridge._tasks.depth import Depth
from cocobridge._tasks.panoptic import Panoptic
from cocobridge._tasks.points import Points
from cocobridge._tasks.restore import Restore
from cocobridge._tasks.semantic import Semantic

SIDE = 360
_BLANK, _RIGHT, _WRONG = (40, 40, 40), (232, 232, 232), (213, 62, 0)
_TAB20, _TAB20B = (colormaps[name](np.arange(20))[:, :3] for name in ("tab20", "tab20b"))
_CLASS_COLOURS = (np.vstack([_TAB20[::2], _TAB20[1::2], _TAB20B]) * 255).round()
_LEGEND = 12


class Picture(NamedTuple):
    caption: str
    uri: str
    size: tuple[int, int]
    regions: Sequence[tuple[str, float, float]] = ()
    """Names of classes, each with a place inside it, in fractions of the picture."""


class Views(NamedTuple):
    pictures: list[Picture]
    legend: list[tuple[str, str]]
    """Each class's name and its colour in CSS."""


def photos_of(run: SampleRun, names: Sequence[str]) -> tuple[dict[str, Path | None], list[Finding]]:
    """With --image-dir, even the photos that the truth itself points to are taken only from there."""
    folder, own = run.task.options.image_dir, (run.paired and run.paired.truth.photos) or {}
    paths, outside = confined(names, [own.get(name) for name in names], folder, search=True)
    return dict(zip(names, paths, strict=True)), outside


def views(task: SampleScorer[Any], pair: Pair | None, photo: Path | None, side: int = SIDE) -> Views:
    """Photographs get up to `side` pixels each way, and label maps twice that."""
    shown = opened(photo) if photo else None
    drawn = Views([], []) if pair is None else _draw(task, pair, shown, side)
    if shown is None or (pair and isinstance(task, Points)):
        return drawn
    return drawn._replace(pictures=[_picture("Image", shown, side), *drawn.pictures])


@singledispatch
def _draw(task: SampleScorer[Any], pair: Pair, photo: Image.Image | None, side: int) -> Views:
    """Classification has nothing to draw but the photo."""
    return Views([], [])


@_draw.register
def _semantic(task: Semantic, pair: Pair, photo: Image.Image | None, side: int) -> Views:
    sides: list[Ints] = []
    for saved, classes_of in zip(task.maps(pair), (task.true_classes, task.predicted_classes), strict=True):
        small = _shrunk(saved, side)
        values, places = np.unique(small, return_inverse=True)
        if sides and saved.ndim == 3:  # A colour that is no class may stand where the truth is ignored.
            labels = np.array([task.colors.get(value, NOTHING) for value in values.tolist()])
        else:
            labels = classes_of(values, saved.ndim == 3, pair.place)
        sides.append(labels[places].reshape(small.shape))
    return _label_views(task, sides[0], sides[1])


@_draw.register
def _panoptic(task: Panoptic, pair: Pair, photo: Image.Image | None, side: int) -> Views:
    sides, outlines = [], []
    for saved, predicted in zip(task.maps(pair), (False, True), strict=True):
        ids, labels = _shrunk(saved, side), task.labels(pair, predicted=predicted)
        values, places = np.unique(ids, return_inverse=True)
        sides.append(np.array([labels.get(value, NOTHING) for value in values.tolist()])[places].reshape(ids.shape))
        outlines.append((np.diff(ids, axis=0, prepend=ids[:1]) != 0) | (np.diff(ids, axis=1, prepend=ids[:, :1]) != 0))
    return _label_views(task, sides[0], sides[1], outlines)


@_draw.register
def _depth(task: Depth, pair: Pair, photo: Image.Image | None, side: int) -> Views:
    truth, valid, depth, _ = task.maps(pair)
    if depth is None:
        return Views([], [])
    true = truth[valid]
    near, far = np.percentile(true, [1, 99])

    def painted(values: Floats, low: float, high: float, colours: str) -> NDArray[np.uint8]:
        canvas = np.full((*valid.shape, 3), _BLANK, np.uint8)
        canvas[valid] = colormaps[colours](((values - low) / (high - low or 1)).clip(0, 1), bytes=True)[:, :3]
        return canvas

    pictures = [
        _picture(f"Truth, from {near:.3g} (yellow) to {far:.3g}", painted(true, near, far, "viridis_r"), side),
        _picture("Prediction as scored, on the same scale", painted(depth, near, far, "viridis_r"), side),
        _picture("Relative error, up to 50% (dark red)", painted(np.abs(depth / true - 1), 0, 0.5, "Reds"), side),
    ]
    return Views(pictures, [("not scored", _css(_BLANK))])


@_draw.register
def _restore(task: Restore, pair: Pair, photo: Image.Image | None, side: int) -> Views:
    truth, prediction, _ = task.maps(pair)
    error = colormaps["Reds"]((np.abs(truth - prediction).mean(axis=2) / 50).clip(0, 1), bytes=True)[..., :3]
    shown = {"Truth": truth, "Prediction": prediction, "Error, up to 50 of 255 (dark red)": error}
    return Views([_picture(caption, each.clip(0, 255), side) for caption, each in shown.items()], [])


@_draw.register
def _points(task: Points, pair: Pair, photo: Image.Image | None, side: int) -> Views:
    true_xy, xy, _ = task.located(pair)
    canvas = photo or Image.new("RGB", (SIDE, SIDE), "white")
    longest = min(max(*canvas.size, 2 * SIDE), 2 * side)
    canvas = ImageOps.contain(canvas, (longest, longest))
    pen, size = ImageDraw.Draw(canvas), np.array(canvas.size)
    true, predicted = task.labels(pair, predicted=False), task.labels(pair, predicted=True)
    reach = np.maximum(size * task.rules.distances[0], 3)
    for centre, colour in zip(true_xy * size, _coloured(task, true).tolist(), strict=True):
        pen.ellipse([*(centre - reach), *(centre + reach)], outline=tuple(colour), width=2)
    for (x, y), colour in zip(xy * size, _coloured(task, predicted).tolist(), strict=True):
        for slope in (5, -5):
            pen.line([x - 5, y - slope, x + 5, y + slope], fill=tuple(colour), width=2)
    caption = "Rings are true points, as wide as the least distance that matches; crosses are predictions"
    return Views([_picture(caption, canvas, 2 * side)], _legend(task, np.append(true, predicted)))


def _label_views(task: SampleScorer[Any], true: Ints, predicted: Ints, outlines: Iterable[Any] = ()) -> Views:
    maps = [_coloured(task, true), _coloured(task, predicted)]
    for canvas, outline in zip(maps, outlines, strict=False):
        canvas[outline] = 255
    errors = np.array([_RIGHT, _WRONG, _BLANK], np.uint8)[np.where(true == NOTHING, 2, true != predicted)]
    named = zip(("Truth", "Prediction"), maps, (true, predicted), strict=True)
    pictures = [_picture(title, canvas)._replace(regions=_regions(task, labels)) for title, canvas, labels in named]
    return Views([*pictures, _picture("Wrong class (red)", errors)], _legend(task, np.append(true, predicted)))


def _regions(task: SampleScorer[Any], labels: Ints) -> list[tuple[str, float, float]]:
    """Find the point of each of the largest classes that is furthest from its edge."""
    step = max(labels.shape) // 100 + 1
    coarse, regions = labels[::step, ::step], []
    for label in _commonest(coarse[coarse != NOTHING]).tolist():
        depth = distance_transform_cdt(np.pad(coarse == label, 1))[1:-1, 1:-1]
        y, x = (np.add(np.unravel_index(depth.argmax(), depth.shape), 0.5) / depth.shape).tolist()
        regions.append((task.name_of(label), x, y))
    return regions


def _legend(task: SampleScorer[Any], labels: Ints) -> list[tuple[str, str]]:
    values = _commonest(labels)
    names = ("no class" if label == NOTHING else task.name_of(label) for label in values.tolist())
    return list(zip(names, map(_css, _coloured(task, values)), strict=True))


def _commonest(labels: Ints) -> Ints:
    values, counts = np.unique(labels, return_counts=True)
    return values[np.argsort(-counts, kind="stable")][:_LEGEND]


def _coloured(task: SampleScorer[Any], labels: Ints) -> NDArray[np.uint8]:
    order = np.searchsorted(sorted(task.classes), labels) if task.classes else labels
    return np.where(labels[..., None] == NOTHING, _BLANK, _CLASS_COLOURS[order % len(_CLASS_COLOURS)]).astype(np.uint8)


def _css(colour: Iterable[int]) -> str:
    return "#" + bytes(map(int, colour)).hex()


def _shrunk(saved: NDArray[Any], side: int) -> Ints:
    step = -(-max(saved.shape[:2]) // (2 * side))
    small = np.ascontiguousarray(saved[::step, ::step])
    return values_at(small).reshape(small.shape[:2])


def _picture(caption: str, pixels: Any, side: int | None = None) -> Picture:
    """With a `side` to shrink it to, it may lose detail. A label map has none."""
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels.astype(np.uint8))
    file, kind = io.BytesIO(), "png"
    if side and max(image.size) > side // 2:
        image, kind = image.copy(), "jpeg"
        image.thumbnail((side, side))
    image.save(file, kind, quality=90)
    return Picture(caption, data_url(f"image/{kind}", file.getvalue()), image.size)
