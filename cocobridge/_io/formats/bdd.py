"""BDD100K's JSON, which is Scalabel's: frames with boxes, polygons and masks.

Its results are the same frames with scores, or the flat list of its first challenges.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape, flattened, refuse_scores
from cocobridge._io.files.json_files import has_mark, json_files
from cocobridge._io.files.source import Source
from cocobridge._io.formats.coco_results import read_records
from cocobridge._io.formats.concatenation import OnImage, nested_fields
from cocobridge._io.live.outputs import has
from cocobridge._io.raw import Annotations, Predictions, Reader
from cocobridge._io.shapes.masks import Rle, build_masks

_ROAD = ("lane", "drivable area")
_MARK = re.compile(
    rb'"(box2d|poly2d|videoName)"\s*:|"labels"\s*:\s*\[\s*\{[^{}]*"category"|"frames"\s*:\s*\[\s*\{\s*"name"'
)
_BARE_FRAMES = re.compile(rb'\[\s*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"labels"')


class Box(msgspec.Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class Polygon(msgspec.Struct, gc=False):
    vertices: list[tuple[float, float]]
    types: str = ""
    closed: bool = True


class Label(msgspec.Struct, gc=False):
    category: str | None = None
    id: str | int | None = None
    score: float | None = None
    attributes: dict[str, Any] | None = None
    box2d: Box | None = None
    poly2d: list[Polygon] | None = None
    rle: Rle | None = None


class Size(msgspec.Struct, gc=False):
    width: float
    height: float


class Frame(msgspec.Struct, rename="camel", gc=False):
    name: str
    labels: list[Label] | None = None
    attributes: dict[str, Any] | None = None
    video_name: str | None = None
    size: Size | None = None


class Category(msgspec.Struct, gc=False):
    name: str
    subcategories: "list[Category] | None" = None

    def leaves(self) -> list[str]:
        return [name for each in self.subcategories for name in each.leaves()] if self.subcategories else [self.name]


class Config(msgspec.Struct, rename="camel", gc=False):
    image_size: Size | None = None
    categories: list[Category] | None = None


class _Dataset(msgspec.Struct):
    frames: list[Frame]
    config: Config | None = None


def _recognises_truth(source: Source) -> bool:
    return has_mark(source, _MARK) or _BARE_FRAMES.match(source.head) is not None


def frames(source: Source) -> Iterator[tuple[str, str, Frame, Config]]:
    """Yield each frame after its place and its image's name."""
    for file in map(Source, json_files(source, _MARK)):
        decoded = file.decode(list[Frame] | _Dataset)
        dataset = _Dataset(decoded) if isinstance(decoded, list) else decoded
        config = dataset.config or Config()
        for row, frame in enumerate(dataset.frames):
            alone = not frame.video_name or frame.video_name in frame.name
            yield file.place(row), frame.name if alone else f"{frame.video_name}/{frame.name}", frame, config


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    objects, classes = AnnotationsBuilder(source, options), {}
    for start, name, frame, config in frames(source):
        size = frame.size or config.image_size
        about = {**(frame.attributes or {}), "videoName": frame.video_name}
        objects.start_image(name, (size.width, size.height) if size else (0, 0), about)
        classes[id(config)] = config
        for number, label in enumerate(frame.labels or (), 1):
            place, attributes = f"{start} label {number}", label.attributes or {}
            if label.score not in (None, 1):
                refuse_scores(np.array([label.score]), [place].__getitem__, options, "bdd")
            if label.category and label.category not in _ROAD and (shape := _shape(label, place)):
                crowd = bool(attributes.get("crowd") or attributes.get("ignored"))
                tracked = {**attributes, "track_id": label.id} if frame.video_name else attributes
                objects.add(place, label.category, shape, tracked, crowd=crowd)
            else:
                objects.leave_out(place, repr(label.category))
    return objects.annotations([n for config in classes.values() for c in config.categories or () for n in c.leaves()])


def _shape(label: Label, place: str) -> Shape | None:
    box = astuple(label.box2d) if label.box2d else None
    if label.rle is not None:
        if box is None:
            x, y, width, height = build_masks([label.rle], np.zeros((1, 2)), lambda _: place).boxes_xywh[0]
            box = (x, y, x + width, y + height)
        return Shape(box, label.rle)
    polygons = [
        flattened(path.vertices, path.types) for path in label.poly2d or () if path.closed and path.vertices[2:]
    ]
    if box is None:
        return Shape.around(*polygons) if polygons else None
    return Shape(box, polygons or None)


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _recognises_predictions(source: Source) -> bool:
    return _recognises_truth(source) or _is_flat(source)


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    if _is_flat(source):
        flat = read_records(source, options, image_key="name", class_key="category")
        return replace(flat, images_by="name", box_format="xyxy")
    masks: list[Any] = []
    boxed: list[bool] = []

    def listed() -> Iterator[OnImage]:
        for place, name, frame, _ in frames(source):
            found = []
            for number, label in enumerate(frame.labels or (), 1):
                if label.score is None or label.category is None:
                    raise InputError(
                        f"{place} label {number} has no {'score' if label.category else 'category'}. Export each "
                        "detection with it; if this is the ground truth, give it before the predictions."
                    )
                found.append((label.category, label.score, astuple(label.box2d) if label.box2d else (0, 0, 0, 0)))
                masks.append(label.rle)
                boxed.append(label.box2d is not None)
            yield OnImage(place, name, found)

    fields = nested_fields(listed())
    if not all(boxed):
        fields |= {"has_box": np.array(boxed)} if any(boxed) else {"boxes": None}
    wanted = any(masks) and (options.wants("masks") or not all(boxed))
    return Predictions(source=source.name, **fields, box_format="xyxy", segmentations=masks if wanted else None)


def _is_flat(source: Source) -> bool:
    return has(source.first_item, "name", "timestamp", "category", "bbox")


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
