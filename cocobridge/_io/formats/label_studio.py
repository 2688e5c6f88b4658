"""Label Studio's JSON and JSON-MIN. Coordinates are percentages of the image."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import numpy as np

from cocobridge._core.errors import InputError, counted, excerpt
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape, ellipse, rectangle, turned
from cocobridge._io.files.image_files import has_image_suffix, needs_images
from cocobridge._io.files.json_files import has_mark, json_files
from cocobridge._io.files.source import Source
from cocobridge._io.raw import NO_CLASS, Annotations

_MARK = re.compile(
    rb'"((rectangle|polygon|ellipse)labels|from_name|original_width|was_cancelled|annotator|total_annotations)"\s*:'
)
_POSITION = ("x", "y", "width", "height", "points", "radiusX", "radiusY", "rle")
_GEOMETRY = {*_POSITION, "rotation", "closed", "format"}
_SIZE = ("original_width", "original_height")


class _Result(msgspec.Struct, gc=False):
    id: str | int | None = None
    from_name: str = ""
    value: dict[str, Any] = {}
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool | None = False


class _Task(msgspec.Struct, gc=False):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []
    """The name of `annotations` in releases before 1.0."""


class _Geometry(msgspec.Struct, rename="camel", gc=False):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float | None = None
    rotation: float | None = None
    points: list[tuple[float, float]] = []


class _AnnotatedTask(NamedTuple):
    place: str
    data: dict[str, Any]
    annotations: list[_Annotation]


def recognises(source: Source) -> bool:
    return has_mark(source, _MARK)


def read(source: Source, options: InputOptions) -> Annotations:
    tasks: dict[str, _AnnotatedTask] = {}
    for task in (task for path in json_files(source, _MARK) for task in _tasks(Source(path))):
        done = [each for each in task.annotations if not each.was_cancelled]
        tasks.setdefault(_image_name(task), task._replace(annotations=[])).annotations.extend(done)
    objects = AnnotationsBuilder(source, options)
    unlabelled: list[str] = []
    contested: list[str] = []
    for name, task in tasks.items():
        chosen = [each for each in task.annotations if each.ground_truth] or task.annotations
        if len(chosen) != 1:
            (contested if chosen else unlabelled).append(task.place)
        _add_task(objects, name, task, chosen[-1].result if chosen else [])
    problems = [
        (
            "tasks-unlabelled",
            unlabelled,
            "without an annotation. Such tasks are read as images without objects. Label or remove them.",
        ),
        (
            "several-annotations",
            contested,
            "with several annotations. The last annotation is used. To choose another, star it in Label Studio.",
        ),
    ]
    return objects.annotations(
        advice="Brush masks and keypoints are not read.",
        findings=[Finding(code, f"{at[0]}: {counted(len(at), 'task')} {what}") for code, at, what in problems if at],
    )


def _tasks(file: Source) -> Iterator[_AnnotatedTask]:
    listed = file if file.head.startswith(b"[") else Source([file.json], file.name)
    if isinstance(listed.first_item, dict) and isinstance(listed.first_item.get("data"), dict):
        for number, task in enumerate(listed.decode(list[_Task])):
            yield _AnnotatedTask(listed.place(number), task.data, task.annotations or task.completions)
        return
    for number, row in enumerate(listed.decode(list[dict[str, Any]])):  # JSON-MIN has a row per annotation.
        results = [
            {"from_name": name, "value": value, **{key: value.pop(key, None) for key in _SIZE}}
            for name, values in row.items()
            if isinstance(values, list)
            for value in values
            if isinstance(value, dict)
        ]
        annotation = Source({"result": results}, listed.place(number)).decode(_Annotation)
        data = {name: value for name, value in row.items() if not isinstance(value, list)}
        yield _AnnotatedTask(listed.place(number), data, [annotation] if results or row.get("annotation_id") else [])


def _image_name(task: _AnnotatedTask) -> str:
    """An upload is known by its file name, a local file by its path, and any other by the path in its address."""
    paths = {
        key: unquote(value.partition("?d=")[2] or value.partition("?")[0])
        for key, value in task.data.items()
        if isinstance(value, str)
    }
    if not (path := paths.get("image") or next(filter(has_image_suffix, paths.values()), "")):
        raise InputError(f"{task.place} names no image in {excerpt(task.data)}. Export a project of images.")
    return re.sub(r"^/?(data/)?upload/(\d+/)?|^\w+://[^/]*/", "", path)


def _add_task(objects: AnnotationsBuilder, name: str, task: _AnnotatedTask, results: list[_Result]) -> None:
    """Results with one id are one region: its shape, its labels, and what else was said of it.

    JSON-MIN has no ids. There, each control that speaks of a region repeats its coordinates.
    """
    regions: dict[Any, list[_Result]] = {}
    numbers: dict[Any, int] = {}
    met: Counter[tuple[str, str]] = Counter()
    for number, result in enumerate(results, 1):
        at = repr([result.value.get(field) for field in _POSITION])
        met[at, result.from_name] += 1
        regions.setdefault(key := result.id or (at, met[at, result.from_name]), []).append(result)
        numbers.setdefault(key, number)
    drawn = {key: parts for key, parts in regions.items() if any(_GEOMETRY & part.value.keys() for part in parts)}
    about = {key: value for key, value in task.data.items() if not isinstance(value, str) or "/" not in value}
    about |= _attributes([part for key, parts in regions.items() if key not in drawn for part in parts])
    sizes = [(each.original_width, each.original_height) for each in results]
    image = objects.start_image(name, next(((w, h) for w, h in sizes if w and h), (0, 0)), about)
    for key, parts in drawn.items():
        place = f"{task.place} result {numbers[key]}"
        if not (image.width and image.height):
            raise needs_images(f"{place} is in percent of image {name!r}, whose size is unknown.")
        values = {field: value for part in parts for field, value in part.value.items()}
        lists = [value for field, value in values.items() if field.endswith("labels") and isinstance(value, list)]
        labels = list(dict.fromkeys(str(label) for each in lists for label in each)) if lists else [NO_CLASS]
        shape = _shape(Source(values, place).decode(_Geometry), image.width / 100, image.height / 100, place)
        if shape is None or not labels:
            objects.leave_out(place, "without a label" if shape else "brush" if "rle" in values else "keypoint or line")
            continue
        for label in labels:
            objects.add(place, label, shape, _attributes(parts))


def _attributes(results: list[_Result]) -> dict[str, Any]:
    """Return choices, text and ratings by the name of their control."""
    return {
        result.from_name: value[0] if isinstance(value, list) and len(value) == 1 else value
        for result in results
        for field, value in result.value.items()
        if field in ("choices", "text", "rating", "number", "taxonomy")
    }


def _shape(at: _Geometry, across: float, down: float, place: str) -> Shape | None:
    """`across` and `down` are the pixels in one percent. A rectangle turns about its first corner."""
    if len(at.points) > 2:
        return Shape.around(np.array([[x * across, y * down] for x, y in at.points]))
    if at.height is None and at.radius_y is None:
        return None
    width, height = (at.width, at.height) if at.radius_y is None else (at.radius_x, at.radius_y)
    if at.x is None or at.y is None or width is None or height is None:
        raise InputError(f"{place} lacks its x, y or width. Export again.")
    x, y, width, height = at.x * across, at.y * down, width * across, height * down
    turn = math.radians(at.rotation or 0)
    if at.radius_y is not None:
        return Shape.around(turned(ellipse(x, y, width, height), turn))
    corners = rectangle(x, y, x + width, y + height)
    return Shape.around(turned(corners, turn, corners[0])) if turn else Shape([x, y, x + width, y + height])
