"""BDD100K's JSON, which is Scalabel's: frames with boxes, polygons and masks.

Its results are the same frames with scores, or the flat list of its first challenges.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape, flattened, refuse_scores
from cocobridge._io.files.image_files import with_suffix
from cocobridge._io.files.json_files import has_mark, json_files
from cocobridge._io.files.lists import given_names
from cocobridge._io.files.source import Source
from cocobridge._io.formats.coco_results import read_records
from cocobridge._io.formats.concatenation import OnImage, each_image_once, nested_fields
from cocobridge._io.live.outputs import has
from cocobridge._io.raw import Annotations, Predictions, Reader
from cocobridge._io.shapes.masks import Rle, build_masks

_ROAD = re.compile(r"(lane|area)/.*|lane|drivable area")
CLASSES = (
    *("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
    *("traffic light", "traffic sign"),
)
IGNORED = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
"""BDD100K's evaluation makes each of these a region to ignore in another class."""
SYNONYMS = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car", "caravan": "car"}
_OWN_IMAGE = re.compile(r"[0-9a-f]{8}-[0-9a-f]{8}")
_MARK = re.compile(
    rb'"(box2d|poly2d|videoName)"\s*:|"labels"\s*:\s*\[\s*\{[^{}]*"category"|"frames"\s*:\s*\[\s*\{\s*"(name"|timestamp"[^{]*"objects")'
)
_FIRST_RELEASE = re.compile(rb'"frames"\s*:\s*\[\s*\{[^{}]*"objects"\s*:')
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


class _FirstLabel(msgspec.Struct, gc=False):
    category: str | None = None
    id: str | int | None = None
    score: float | None = None
    attributes: dict[str, Any] | None = None
    box2d: Box | None = None
    poly2d: list[tuple[float, float, str]] | None = None

    def label(self) -> Label:
        points = self.poly2d or ()
        outline = [Polygon([(x, y) for x, y, _ in points], "".join(kind for _, _, kind in points))] if points else None
        return Label(self.category, self.id, self.score, self.attributes, self.box2d, outline)


class _Moment(msgspec.Struct, gc=False):
    objects: list[_FirstLabel]
    timestamp: int = 0


class _FirstFile(msgspec.Struct):
    """The labels of the first release, a file for each video, of which one moment is labelled."""

    name: str
    frames: list[_Moment]
    attributes: dict[str, Any] | None = None

    def dataset(self) -> _Dataset:
        names = [f"{self.name}/{each.timestamp}" if self.frames[1:] else self.name for each in self.frames]
        labels = ([found.label() for found in each.objects] for each in self.frames)
        return _Dataset([Frame(with_suffix(n), own, self.attributes) for n, own in zip(names, labels, strict=True)])


_Listed = tuple[str, str, Frame, Config]
"""A frame's place in its file, its image's name, the frame itself, and the file's settings."""


def _recognises_truth(source: Source) -> bool:
    return has_mark(source, _MARK) or _BARE_FRAMES.match(source.head) is not None


def frames(source: Source) -> Iterator[_Listed]:
    for file in map(Source, json_files(source, _MARK)):
        is_first = _FIRST_RELEASE.search(file.head)
        decoded = file.decode(_FirstFile).dataset() if is_first else file.decode(list[Frame] | _Dataset)
        dataset = _Dataset(decoded) if isinstance(decoded, list) else decoded
        config = dataset.config or Config()
        for row, frame in enumerate(dataset.frames):
            alone = not frame.video_name or frame.video_name in frame.name
            yield file.place(row), frame.name if alone else f"{frame.video_name}/{frame.name}", frame, config


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    objects, classes = AnnotationsBuilder(source, options), {}
    listed = list(_without_copies(frames(source)))
    renamed = _as_the_benchmark_does(listed, options)
    for start, name, frame, config in listed:
        size = frame.size or config.image_size
        about = {**(frame.attributes or {}), "videoName": frame.video_name}
        objects.start_image(name, (size.width, size.height) if size else (0, 0), about)
        classes[id(config)] = config
        for number, label in enumerate(frame.labels or (), 1):
            place, attributes = f"{start} label {number}", label.attributes or {}
            if label.score not in (None, 1):
                refuse_scores(np.array([label.score]), [place].__getitem__, options, "bdd")
            if label.category and not _ROAD.fullmatch(label.category) and (shape := _shape(label, place)):
                crowd = bool(attributes.get("crowd") or attributes.get("ignored"))
                crowd |= label.category in renamed and label.category in IGNORED
                tracked = {**attributes, "track_id": label.id} if frame.video_name else attributes
                objects.add(place, renamed.get(label.category, label.category), shape, tracked, crowd=crowd)
            else:
                objects.leave_out(place, repr(label.category))
    own = [name for config in classes.values() for each in config.categories or () for name in each.leaves()]
    changes = [
        f"{old!r} {'is an ignored region of' if old in IGNORED else 'counts as'} {new!r}"
        for old, new in renamed.items()
    ]
    message = f"As in BDD100K's evaluation, {', '.join(changes)}. To keep such a class, list it in {flag('names')}."
    return objects.annotations(own, findings=[Finding("ignored-classes", message)] if renamed else [])


def _without_copies(listed: Iterable[_Listed]) -> Iterator[_Listed]:
    """Leave out exact copies. Other frames of one image may stay, since lanes and boxes come in separate files."""
    first: dict[str, Frame] = {}
    for place, name, frame, config in listed:
        if first.setdefault(name, frame) is frame or first[name] != frame:
            yield place, name, frame, config


def _as_the_benchmark_does(listed: Sequence[_Listed], options: InputOptions) -> dict[str, str]:
    """Return the class that BDD100K scores each further name under. Another data set in its format keeps its own."""
    used = {label.category or "" for _, _, frame, _ in listed for label in frame.labels or ()}
    used = {name for name in used if name and not _ROAD.fullmatch(name)}
    has_its_images = any(_OWN_IMAGE.search(name) for _, name, _, _ in listed[:1])
    has_its_classes = len(used) >= 8 or "other person" in used or "other vehicle" in used
    if not (used <= {*CLASSES, *IGNORED, *SYNONYMS} and (has_its_images or has_its_classes)):
        return {}
    configs = {id(config): config for _, _, _, config in listed}.values()
    kept = {name for config in configs for each in config.categories or () for name in each.leaves()}
    kept |= {*(given_names(options) or {}).values()}
    # The first release says "person", "bike" and "motor" throughout, and so do the models that were trained on it.
    renamed = {old: new for old, new in SYNONYMS.items() if new in used or new == "car"} | IGNORED
    if "person" in used and "pedestrian" not in used:
        renamed["other person"] = "person"
    return {old: new for old, new in renamed.items() if old in used - kept}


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
        for place, name, frame in each_image_once(each[:3] for each in frames(source)):
            found = []
            for number, label in enumerate(frame.labels or (), 1):
                if label.score is None or label.category is None:
                    raise InputError(
                        f"{place} label {number} has no {'score' if label.category else 'category'}. Export each "
                        "detection with one. If this is the ground truth, give it before the predictions."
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
