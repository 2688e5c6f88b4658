"""CVAT for images 1.1: one XML file. Each box, polygon, ellipse and mask is an object."""

import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape, ellipse, rectangle, turned
from cocobridge._io.files.folders import child, spellings
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import to_floats
from cocobridge._io.raw import Annotations, ImageEntry

if TYPE_CHECKING:
    from cocobridge._io.files.markup import Node

_ROOT = re.compile(rb"<(\w+:)?annotations[\s>/]", re.IGNORECASE)
_SCORED = ("box", "polygon", "ellipse", "mask")


def recognises(source: Source) -> bool:
    heads = (_xml(source, split).head for split in ("val", "train", "test"))
    return any(head.startswith(b"<") and _ROOT.search(head) for head in heads)


def read(source: Source, options: InputOptions) -> Annotations:
    from cocobridge._io.files.markup import load_xml

    if not (file := _xml(source, options.split)).is_file:
        raise InputError(f"{source.name} is not an XML file. Give CVAT's annotations.xml, or a subset's own file.")
    root = load_xml(file)
    if tracks := root.nodes("track"):
        raise InputError(f"{tracks[0].where}: <track> belongs to CVAT for video. Export as 'CVAT for images 1.1'.")
    objects = AnnotationsBuilder(source, options)
    for frame in _in_split(root.nodes("image"), options.split):
        tags = {tag.value("label"): _attributes(tag) or True for tag in frame.nodes("tag")}
        size = (frame.number("width", 0), frame.number("height", 0))
        about = {"subset": frame.value("subset") or None, **tags}
        image = objects.start_image(frame.required("name"), size, about, new=True)
        for node in frame.nodes("*"):
            if node.tag in _SCORED:
                occluded = {"occluded": node.value("occluded") == "1"} if node.value("occluded") else {}
                crowd, difficult = _flag(node, "iscrowd", "is_crowd"), _flag(node, "difficult")
                shape, attributes = _shape(node, image), occluded | _attributes(node)
                objects.add(node.where, node.required("label"), shape, attributes, crowd=crowd, difficult=difficult)
            elif node.tag != "tag":
                objects.leave_out(node.where, f"<{node.tag}>")
    labels = [node.required("name") for node in root.nodes("meta/*/labels/label") if not node.value("parent")]
    return objects.annotations(labels, advice="To score skeletons, export as 'COCO Keypoints 1.0'.")


def _xml(source: Source, split: str | None = None) -> Source:
    """An unpacked export is a folder with `annotations.xml`. Datumaro's has a file for each subset instead."""
    names = ["annotations.xml", *(f"{name}.xml" for name in spellings(split))]
    inside = child(source.path, *names) if source.path else None
    return Source(inside) if inside else source


def _in_split(frames: "list[Node]", split: str | None) -> "list[Node]":
    """The export of a whole project gives each image a `subset`."""
    subsets = {frame.value("subset") for frame in frames} - {""}
    if not split or not subsets:
        return frames
    if not (chosen := [frame for frame in frames if frame.value("subset").casefold() in spellings(split.casefold())]):
        choices = " or ".join(flag(split=subset) for subset in sorted(subsets))
        raise InputError(f"{frames[0].file} has no subset {split!r}. Pass {choices}.", fix={"split": ...})
    return chosen


def _flag(node: "Node", *names: str) -> bool:
    attributes = [each for each in node.nodes("attribute") if each.value("name").lower() in names]
    return any(each.is_true((each.text or "").strip(), each.value("name")) for each in attributes)


def _attributes(node: "Node") -> dict[str, Any]:
    texts = {each.value("name"): (each.text or "").strip() for each in node.nodes("attribute")}
    return {name: {"true": True, "false": False, "": None}.get(text, text) for name, text in texts.items()}


def _shape(node: "Node", image: ImageEntry) -> Shape:
    if node.tag == "mask":
        return _mask(node, image)
    if node.tag == "polygon":
        pairs = [pair.split(",") for pair in node.required("points").split(";") if pair.strip()]
        if not pairs or any(len(pair) != 2 for pair in pairs):
            raise InputError(
                f"{node.where}: the points {excerpt(node.value('points'))} are not x,y;x,y;... Correct them."
            )
        return Shape.around(to_floats([cell for pair in pairs for cell in pair], lambda _: node.where).reshape(-1, 2))
    turn = math.radians(node.number("rotation", 0))
    if node.tag == "ellipse":
        return Shape.around(turned(ellipse(*(node.number(name) for name in ("cx", "cy", "rx", "ry"))), turn))
    corners = [node.number(name) for name in ("xtl", "ytl", "xbr", "ybr")]
    return Shape.around(turned(rectangle(*corners), turn)) if turn else Shape(corners)


def _mask(node: "Node", image: ImageEntry) -> Shape:
    """`rle` runs along the rows of the mask's own box, starting with background."""
    box = [node.number(name) for name in ("left", "top", "width", "height")]
    runs = to_floats(node.required("rle").split(","), lambda _: node.where)
    numbers = np.array([*box, *runs])
    whole = ((numbers >= 0) & (numbers <= limits.MASK_PIXELS) & (numbers == np.floor(numbers))).all()
    if not (whole and 0 < runs.sum() == box[2] * box[3] <= limits.MASK_PIXELS):
        raise InputError(f"{node.where}: the run lengths of the mask do not fill its box {box}. Export again.")
    left, top, width, height = map(int, box)
    inside = np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs.astype(np.int64))
    return Shape.pasted(inside.reshape(height, width), left, top, image, node.where)
