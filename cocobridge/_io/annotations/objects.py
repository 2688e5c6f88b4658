"""Gather the images and shapes of a labelling tool's export. Angles turn clockwise as seen on the image."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.attributes import Attributes
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.places import Where
from cocobridge._io.annotations.numbering import image_fields, named_class_fields
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.image_files import SUFFIXES, ImageFolder, image_size
from cocobridge._io.files.lists import given_names
from cocobridge._io.files.source import Source
from cocobridge._io.raw import Annotations, ImageEntry
from cocobridge._io.shapes.masks import Rle, build_masks

_ELLIPSE_POINTS = 360
_CURVE_POINTS = 16


class Shape(NamedTuple):
    box_xyxy: Sequence[float]
    outline: list[Floats] | Rle | None = None
    """Polygons or a mask, if the shape is more than its box."""

    @staticmethod
    def around(*polygons: Floats) -> "Shape":
        points = np.concatenate(polygons)
        return Shape([*points.min(axis=0), *points.max(axis=0)], list(polygons))

    @staticmethod
    def pasted(patch: NDArray[Any], left: int, top: int, image: ImageEntry, place: str) -> "Shape":
        """Take a mask that covers only its own box. What lies beyond the image is cut off."""
        height, width = _canvas(image, place)
        x0, x1 = np.clip([left, left + patch.shape[1]], 0, width).tolist()
        y0, y1 = np.clip([top, top + patch.shape[0]], 0, height).tolist()
        pixels = np.zeros((height, width), dtype=np.uint8, order="F")
        if x0 < x1 and y0 < y1:
            pixels[y0:y1, x0:x1] = patch[y0 - top : y1 - top, x0 - left : x1 - left]
        return Shape([x0, y0, x1, y1], Rle((height, width), mask_api.encode(pixels)["counts"].decode()))

    @staticmethod
    def joined(parts: Sequence["Shape"], image: ImageEntry, place: str) -> "Shape":
        """Make one object of several shapes: a mask if any of them is one, and else their polygons."""
        if not any(isinstance(part.outline, Rle) for part in parts):
            return Shape.around(*(points for part in parts for points in part.polygons))
        height, width = _canvas(image, place)
        drawn = [part if part.outline is not None else Shape.around(*part.polygons) for part in parts]
        sizes = np.tile([width, height], (len(parts), 1)).astype(np.float64)
        masks = build_masks(list(map(_segmentation, drawn)), sizes, lambda _: place)
        counts = mask_api.merge(masks.rles(np.arange(len(parts))))["counts"].decode()
        corners = np.array([part.box_xyxy for part in parts], dtype=np.float64).reshape(-1, 2)
        return Shape(Shape.around(corners).box_xyxy, Rle((height, width), counts))

    @property
    def polygons(self) -> list[Floats]:
        return self.outline if isinstance(self.outline, list) else [rectangle(*self.box_xyxy)]


def _canvas(image: ImageEntry, place: str) -> tuple[int, int]:
    if not 0 < image.width * image.height <= limits.MASK_PIXELS:
        raise InputError(
            f"{place}: a mask needs an image of known size and at most {limits.MASK_PIXELS:,} pixels. Export again."
        )
    return int(image.height), int(image.width)


class _Object(NamedTuple):
    image: int
    place: str
    label: str | None
    """None for a region to ignore in every class."""
    shape: Shape
    attributes: Mapping[str, Any]
    crowd: bool
    difficult: bool


class AnnotationsBuilder:
    def __init__(self, source: Source, options: InputOptions) -> None:
        self._source, self._options = source, options
        self._images: dict[str | int, tuple[int, ImageEntry, Mapping[str, Any]]] = {}
        self._objects: list[_Object] = []
        self._left_out: list[tuple[str, str]] = []
        self._image = 0
        self._first_places: dict[int, str] = {}
        """Where the first object of each image is in the source."""
        self._is_labelled = False
        """Whether the present image already had objects when it was begun."""

    def start_image(
        self,
        name: str,
        size: tuple[float, float] = (0, 0),
        attributes: Mapping[str, Any] | None = None,
        *,
        new: bool = False,
    ) -> ImageEntry:
        """Begin the objects of an image, which is the earlier one of that name unless it is `new`.

        Without a size, its file is sought in --image-dir, or else beside the source.
        """
        key = len(self._images) if new else name
        if key not in self._images:
            path = None if all(size) else self._picture(name)
            entry = ImageEntry(0, name, *(image_size(path) if path else size))
            self._images[key] = len(self._images), entry, attributes or {}
        self._image, entry, _ = self._images[key]
        self._is_labelled = self._image in self._first_places
        return entry

    def add(
        self,
        place: str,
        label: str | None,
        shape: Shape,
        attributes: Mapping[str, Any],
        *,
        crowd: bool = False,
        difficult: bool = False,
    ) -> None:
        first = self._first_places.setdefault(self._image, place)
        if self._is_labelled:
            name = next(entry.file_name for image, entry, _ in self._images.values() if image == self._image)
            raise InputError(
                f"{first} and {place} are in two records of the image {name!r}, so its objects might count twice. Keep "
                "one record. If they are different images, give each its own name."
            )
        self._objects.append(_Object(self._image, place, label, shape, attributes, crowd, difficult))

    def leave_out(self, place: str, kind: str) -> None:
        self._left_out.append((place, kind))

    def annotations(
        self, classes: Sequence[str] = (), *, advice: str = "", findings: Sequence[Finding] = ()
    ) -> Annotations:
        """`classes` are the data set's own, in order. `advice` is for shapes that were left out."""
        images, given = [entry for _, entry, _ in self._images.values()], given_names(self._options)
        used = list({each.label for each in self._objects if each.label is not None})
        every = sorted(name for _, name in named_class_fields(used, classes, given)["class_list"])
        objects = [
            each._replace(label=label, crowd=each.crowd or each.label is None)
            for each in self._objects
            for label in (every if each.label is None else [each.label])
        ]
        found = [*findings, *self._report_left_out(advice, classes)]
        # A polygon is drawn at its image's size. Boxes can do without.
        undrawn = [
            self._options.shape in (None, "boxes")
            and isinstance(each.shape.outline, list)
            and not (images[each.image].width and images[each.image].height)
            for each in objects
        ]
        if any(undrawn) and self._options.shape is None:
            message = (
                f"{objects[undrawn.index(True)].place}: {counted(sum(undrawn), 'polygon is', 'polygons are')} kept "
                f"only as boxes, since the size of their images is unknown. Pass {flag('image_dir')} with the folder "
                "of the images."
            )
            found.append(Finding("polygons-left-out", message))
        pairs = list(zip((each.shape for each in objects), undrawn, strict=True))
        masks = [None if boxed else _segmentation(shape) for shape, boxed in pairs]
        return Annotations(
            source=self._source.name,
            where=[each.place for each in objects].__getitem__,
            **image_fields(images, [each.image for each in objects]),
            **named_class_fields([each.label or "" for each in objects], classes, given),
            boxes=np.array([each.shape.box_xyxy for each in objects], dtype=np.float64).reshape(-1, 4),
            box_format="xyxy",
            segmentations=masks if any(masks) else None,
            area=np.array([sum(map(enclosed_area, shape.polygons)) if boxed else np.nan for shape, boxed in pairs]),
            crowd=np.array([each.crowd for each in objects], dtype=bool),
            difficult=np.array([each.difficult for each in objects], dtype=bool),
            attributes=Attributes.of(each.attributes for each in objects),
            image_attributes=Attributes.of(attributes for _, _, attributes in self._images.values()),
            findings=tuple(found),
        )

    @cached_property
    def _folder(self) -> ImageFolder | None:
        return None if self._options.image_dir is None else ImageFolder(self._options.image_dir)

    def _picture(self, name: str) -> Path | None:
        if self._folder is not None:
            return self._folder.find(name)
        home = self._source.path
        path = home and (home if self._source.is_folder else home.parent) / name
        return path if path and path.suffix.lower() in SUFFIXES and is_file(path) else None

    def _report_left_out(self, advice: str, classes: Sequence[str]) -> list[Finding]:
        if not self._left_out:
            return []
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kind for _, kind in self._left_out).items())
        message = f"{self._left_out[0][0]}: shapes that cannot be scored are left out ({kinds}). {advice}".strip()
        if not self._objects and not classes:
            raise InputError(f"{message} No other shape remains.")
        return [Finding("shapes-left-out", message)]


def _segmentation(shape: Shape) -> Any:
    return [points.ravel().tolist() for points in shape.outline] if isinstance(shape.outline, list) else shape.outline


def refuse_scores(scores: Floats, where: Where, options: InputOptions, name: str) -> None:
    """Refuse ground truth that has scores other than 1, 0 or -1, which only detections have."""
    scored = ~np.isin(scores, (1, 0, -1)) & ~np.isnan(scores)
    if scored.any() and options.gt_format is None:
        row = int(scored.argmax())
        raise InputError(
            f"{where(row)} has the score {scores[row]:g}, so this looks like predictions instead of ground truth. "
            f"Give the ground truth first. If this really is the ground truth, pass {flag(gt_format=name)}.",
            fix={"gt_format": name},
        )


def rectangle(left: float, top: float, right: float, bottom: float) -> Floats:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], dtype=np.float64)


def ellipse(x: float, y: float, across: float, down: float) -> Floats:
    angles = [2 * math.pi * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS)]
    return np.array([[x + across * math.cos(angle), y + down * math.sin(angle)] for angle in angles])


def turned(points: Floats, radians: float, pivot: Floats | None = None) -> Floats:
    """Turn about the pivot, or else the centre."""
    if not radians:
        return points
    with np.errstate(invalid="ignore", over="ignore"):  # What is not finite is refused later.
        cos, sin, centre = np.cos(radians), np.sin(radians), points.mean(axis=0) if pivot is None else pivot
        return np.asarray((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre)


def flattened(vertices: Sequence[Sequence[float]], kinds: str) -> Floats:
    """Follow a closed path, in which two vertices of the kind "C" are the control points of a cubic Bézier curve."""
    points, kinds = np.array([*vertices, *vertices[:1]], dtype=np.float64).reshape(-1, 2), kinds[: len(vertices)]
    t = np.linspace(0, 1, _CURVE_POINTS, endpoint=False)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    parts, at = [points[:0]], 0
    while at < len(vertices):
        curved = kinds[at + 1 : at + 3] == "CC"
        parts.append(weights @ points[at : at + 4] if curved else points[at : at + 1])
        at += 3 if curved else 1
    return np.concatenate(parts)


def enclosed_area(points: Floats) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        x, y = points.T
        return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
