"""CVAT for images 1.1: one XML file. Each box, polygon, ellipse and mask is an object."""

import math
import re
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._formats.annotations.numbering import image_fields, named_class_fields
from cocobridge._formats.io.folders import child
from cocobridge._formats.io.image_files import fill_sizes
from cocobridge._formats.io.lines import to_floats
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations, ImageEntry
from cocobridge._formats.shapes.masks import Rle
from cocobridge._model import limits
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError, InputWarning, excerpt
from cocobridge._model.options import InputOptions

if TYPE_CHECKING:
    from cocobridge._formats.io.markup import Node

_ROOT = re.compile(rb"<(\w+:)?annotations[\s>/]", re.IGNORECASE)
_SCORED = ("box", "polygon", "ellipse", "mask")
_ELLIPSE_POINTS = 360


def recognises(source: Source) -> bool:
    head = _xml(source).head
    return head.startswith(b"<") and _ROOT.search(head) is not None


def read(source: Source, options: InputOptions) -> Annotations:
    from cocobridge._formats.io.markup import load_xml

    if not (file := _xml(source)).is_file:
        raise InputError(f"{source.name} is not an XML file. Give CVAT's annotations.xml.")
    root = load_xml(file)
    for track in root.nodes("track")[:1]:
        raise InputError(f"{track.where}: <track> belongs to CVAT for video. Export as 'CVAT for images 1.1'.")
    frames = _in_split(root.nodes("image"), options.split)
    images = [ImageEntry(0, n.required("name"), n.number("width", 0), n.number("height", 0)) for n in frames]
    images = fill_sizes(images, options.image_dir)
    found = [(index, node) for index, frame in enumerate(frames) for node in frame.nodes("*") if node.tag != "tag"]
    objects = [(index, node) for index, node in found if node.tag in _SCORED]
    shapes = [_shape(node, images[index]) for index, node in objects]
    labels = [node.required("name") for node in root.nodes("meta/*/labels/label") if not node.value("parent")]
    return Annotations(
        source=source.name,
        where=lambda row: objects[row][1].where,
        **image_fields(images, [index for index, _ in objects]),
        **named_class_fields([node.required("label") for _, node in objects], labels, given_names(options)),
        boxes=np.array([box for box, _ in shapes], dtype=np.float64).reshape(-1, 4),
        box_format="xyxy",
        segmentations=[mask for _, mask in shapes] if any(mask for _, mask in shapes) else None,
        crowd=np.array([_flag(node, "iscrowd", "is_crowd") for _, node in objects], dtype=bool),
        difficult=np.array([_flag(node, "difficult") for _, node in objects], dtype=bool),
        warnings=tuple(_left_out([node for _, node in found if node.tag not in _SCORED])),
    )


def _xml(source: Source) -> Source:
    """An unpacked export is a folder with `annotations.xml`."""
    inside = child(source.path, "annotations.xml") if source.path else None
    return Source(inside) if inside else source


def _in_split(frames: "list[Node]", split: str | None) -> "list[Node]":
    """The export of a whole project gives each image a `subset`."""
    subsets = {frame.value("subset") for frame in frames} - {""}
    if not split or not subsets:
        return frames
    if not (chosen := [frame for frame in frames if frame.value("subset").casefold() == split.casefold()]):
        raise InputError(f"{frames[0].file} has no subset {split!r}. Pass --split with one of {sorted(subsets)}.")
    return chosen


def _flag(node: "Node", *names: str) -> bool:
    attributes = [each for each in node.nodes("attribute") if each.value("name").lower() in names]
    return any(each.is_true((each.text or "").strip(), each.value("name")) for each in attributes)


def _shape(node: "Node", image: ImageEntry) -> tuple[list[float], Any]:
    """Return the corners of the upright box around a shape, and its segmentation if it is more than that box."""
    if node.tag == "mask":
        return _mask(node, image)
    turn = math.radians(node.number("rotation", 0))
    if node.tag == "polygon":
        pairs = [pair.split(",") for pair in node.required("points").split(";") if pair.strip()]
        if not pairs or any(len(pair) != 2 for pair in pairs):
            raise InputError(
                f"{node.where}: the points {excerpt(node.value('points'))} are not x,y;x,y;... Correct them."
            )
        points, turn = to_floats([cell for pair in pairs for cell in pair], lambda _: node.where).reshape(-1, 2), 0
    elif node.tag == "box":
        left, top, right, bottom = corners = [node.number(name) for name in ("xtl", "ytl", "xbr", "ybr")]
        if not turn:
            return corners, None
        points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    else:
        x, y, across, down = (node.number(name) for name in ("cx", "cy", "rx", "ry"))
        angles = [2 * math.pi * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS)]
        points = np.array([[x + across * math.cos(angle), y + down * math.sin(angle)] for angle in angles])
    points = _turned(points, turn) if turn else points
    return [*points.min(axis=0), *points.max(axis=0)], [points.ravel().tolist()]


def _turned(points: Floats, radians: float) -> Floats:
    """Turn clockwise, as seen on the image, about the centre."""
    with np.errstate(invalid="ignore", over="ignore"):  # What is not finite is refused later.
        cos, sin, centre = np.cos(radians), np.sin(radians), points.mean(axis=0)
        return np.asarray((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre)


def _mask(node: "Node", image: ImageEntry) -> tuple[list[float], Rle]:
    """`rle` runs along the rows of the mask's own box, starting with background."""
    left, top, width, height = box = [node.number(name) for name in ("left", "top", "width", "height")]
    runs = to_floats(node.required("rle").split(","), lambda _: node.where)
    numbers = np.array([*box, *runs, image.width, image.height])
    if not (
        ((numbers >= 0) & (numbers <= limits.MASK_PIXELS) & (numbers == np.floor(numbers))).all()
        and 0 < runs.sum() == width * height
        and left + width <= image.width
        and top + height <= image.height
        and image.width * image.height <= limits.MASK_PIXELS
    ):
        raise InputError(
            f"{node.where}: the mask's runs must fill its box {box}, inside an image of known size and at most "
            f"{limits.MASK_PIXELS:,} pixels. Export again."
        )
    x, y, across, down = map(int, box)
    pixels = np.zeros((int(image.height), int(image.width)), dtype=np.uint8, order="F")
    inside = np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs.astype(np.int64))
    pixels[y : y + down, x : x + across] = inside.reshape(down, across)
    rle = Rle((pixels.shape[0], pixels.shape[1]), mask_api.encode(pixels)["counts"].decode())
    return [left, top, left + width, top + height], rle


def _left_out(nodes: "list[Node]") -> list[InputWarning]:
    if not nodes:
        return []
    kinds = ", ".join(f"{count:,} <{tag}>" for tag, count in Counter(node.tag for node in nodes).items())
    message = (
        f"{nodes[0].where}: shapes that enclose no area are left out ({kinds}). "
        "To score skeletons, export as 'COCO Keypoints 1.0'."
    )
    return [InputWarning("shapes-left-out", message)]
