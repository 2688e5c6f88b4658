"""PASCAL VOC: an XML file per image, and the devkit's results. Corners are taken as written, and `difficult` is kept.
An object may also be a rotated box, as roLabelImg and DIOR-R write it.

The results are a text file per class, with lines of `image score x1 y1 x2 y2`.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError
from cocobridge._core.options import InputOptions, PathLike
from cocobridge._core.progress import track
from cocobridge._core.shapes.corners import RADIANS
from cocobridge._io.annotations.numbering import image_fields, named_class_fields
from cocobridge._io.annotations.objects import rectangle, turned
from cocobridge._io.files.folders import child, files_in, folder_of_split, is_file, spellings, stem_under
from cocobridge._io.files.image_files import fill_sizes, with_suffix, without_suffix
from cocobridge._io.files.lines import first_lines, holds_records, may_hold_no_labels, read_lines, text_files
from cocobridge._io.files.lists import given_names
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_keys, is_number, numbered
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions, Reader
from cocobridge._io.shapes.box_layout import is_yolo_line

if TYPE_CHECKING:
    from cocobridge._io.files.markup import Node

_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CENTRE_AND_ANGLE = ("cx", "cy", "w", "h", "angle")
_FOUR_CORNERS = [f"{axis}_{at}" for at in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]
_PREFIX = re.compile(r"(?:comp\d.*?_)?det_[^_]+_(?=.)", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def _recognises_truth(source: Source) -> bool:
    if source.path is None or source.is_file:
        return source.head.startswith(b"<") and _ROOT.search(source.head) is not None
    paths = files_in(child(source.path, "Annotations") or source.path, {".xml"})
    return any(_recognises_truth(Source(path)) for path in filter(is_file, paths[:10]))


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    given = source.required_path("a folder of VOC XML files")
    if source.is_file:
        return read_xml_files(source, {given.stem: given}, (), options.image_dir, options)
    folder = child(given, "Annotations") or given
    root = folder.absolute().parent if folder.name.lower() == "annotations" else folder
    without_lists = options.split and not child(root, "ImageSets")
    if without_lists and (inner := folder_of_split(folder, options.split, ".xml")) != folder:
        return _read_truth(Source(inner), replace(options, split=None))
    files = {stem_under(folder, path): path for path in files_in(folder, {".xml"})}
    if options.split:
        files = {stem: files[stem] for stem in sorted(split_stems(root, options.split, files))}
    if options.names is None and root != folder:  # `convert` writes it beside `Annotations`.
        options = replace(options, names=child(root, "classes.txt"))
    return read_xml_files(
        source, files, (), options.image_dir or child(root, "JPEGImages", "images") or folder, options
    )


def read_xml_files(
    source: Source,
    files: dict[str, Path],
    class_names: Sequence[str],
    image_dir: PathLike | None,
    options: InputOptions,
    unannotated: Sequence[str] = (),
) -> Annotations:
    """Read `files`, by stem. An image is named after its XML file, since `<filename>` goes stale when files move.

    `unannotated` names further images, which have no objects.
    """
    from cocobridge._io.files.markup import load_xml

    images: list[ImageEntry] = []
    image, places, names, boxes, difficult = [], [], [], [], []
    for stem, path in track(files.items(), "Reading annotations"):
        root = load_xml(Source(path))
        if root.tag != "annotation":
            raise InputError(f"{root.where}: <{root.tag}> is not VOC's <annotation>. Move the file out of the folder.")
        for node in root.nodes("object"):  # Direct children only: a <part>, such as a hand, is no object.
            image.append(len(images))
            places.append(node.where)
            names.append(node.required("name"))
            boxes.append(_box(node, options))
            difficult.append(node.is_true(node.value("difficult"), "difficult"))
        size = [node.number(side, 0) for node in root.nodes("size")[:1] for side in ("width", "height")]
        images.append(ImageEntry(0, with_suffix(stem, root.value("filename")), *size))
    images += [ImageEntry(0, name) for name in unannotated]
    return Annotations(
        source=source.name,
        where=places.__getitem__,
        **image_fields(fill_sizes(images, image_dir, rename=True), image),
        **named_class_fields(names, class_names, given_names(options)),
        **_box_fields(boxes, options),
        difficult=np.array(difficult, dtype=bool),
    )


def _box(node: "Node", options: InputOptions) -> list[float]:
    """Return two corners, or for a rotated box roLabelImg's five numbers or DIOR-R's four corners."""
    upright, rotated = node.nodes("bndbox"), node.nodes("robndbox")
    if len(rotated) == 1 and (not upright or options.shape == "rotated boxes"):
        box = [rotated[0].number(name) for name in (_CENTRE_AND_ANGLE if rotated[0].value("cx") else _FOUR_CORNERS)]
        if len(box) == 5 and abs(box[4]) > 2 * np.pi + 0.01 and options.gt_angles is None:
            raise InputError(
                f"{node.where}: the angle {box[4]:g} is too large to be in radians, which roLabelImg uses. If it is "
                f"in degrees, pass {flag(gt_angles='degrees-clockwise')}, or degrees-anticlockwise.",
                fix={"gt_angles": ...},
            )
        return box
    if len(upright) != 1:
        raise InputError(f"{node.where}: the <object> has {len(upright)} <bndbox> elements. Give it one.")
    return [upright[0].number(corner) for corner in _CORNERS]


def _box_fields(boxes: list[list[float]], options: InputOptions) -> dict[str, Any]:
    """Where upright and rotated boxes are mixed, give all of them the form that has most numbers."""
    width = max(map(len, boxes), default=4)

    def widened(box: list[float]) -> list[float]:
        if len(box) == 4 and width > 4:
            box = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1], 0]
        if len(box) == 5 and width == 8:
            x, y, across, down, angle = box
            upright = rectangle(x - across / 2, y - down / 2, x + across / 2, y + down / 2)
            box = turned(upright, angle * RADIANS[options.gt_angles or "radians-clockwise"]).ravel().tolist()
        return box

    table = np.array(list(map(widened, boxes)), dtype=np.float64).reshape(-1, width)
    if width == 5:
        return {"boxes": table, "box_format": "cxcywh", "angles": "radians-clockwise"}
    return {"boxes": table, "box_format": "xyxy"}


def split_stems(root: Path, split: str, known: Collection[str]) -> set[str]:
    """Return the stems that `ImageSets/Main/<split>.txt` lists, each of which must be `known`."""
    main = root / "ImageSets" / "Main"
    listing = child(main, *(f"{name}.txt" for name in spellings(split))) or main / f"{split}.txt"
    if not is_file(listing):
        raise InputNotFoundError(
            f"{listing} does not exist. Correct {flag('split')}, or leave it out to use every image.",
            fix={"split": ...},
        )
    stems = set()
    for number, line in numbered(Source(listing).text):
        if (stem := line) not in known and (stem := without_suffix(line)) not in known:
            raise InputNotFoundError(f"{listing} line {number}: {line!r} has no XML file. Add it, or remove the line.")
        stems.add(stem)
    return stems


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _recognises_predictions(source: Source) -> bool:
    """The lines look like those of a file per image, so the files' names decide.

    They have the devkit's prefix, or are plain words while every line starts with what looks like an image's number.
    """
    if not holds_records(source):
        return False
    lines = first_lines(source)
    stems = [path.stem for path, _ in text_files(source) if path in lines.paths[:1] or not may_hold_no_labels(path)]
    if all(_PREFIX.match(stem) and not _PREFIX.sub("", stem, count=1).isdigit() for stem in stems):
        return True
    return bool(lines.words) and not any(map(_DIGIT.search, stems)) and lines.mostly(_starts_with_image)


def _starts_with_image(words: list[str]) -> bool:
    """Several numbers in a row are a polygon or keypoints, and not a name with spaces."""
    name = "".join(words[:-5])
    if len(name) < 4 or not _DIGIT.search(name) or is_yolo_line(words):
        return False
    return sum(map(is_number, words[:-5])) < 4


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    expected = "an image, a score and the four corners of a box"
    return replace(read_class_files(source, _class_name, 4, expected), box_format="xyxy")


def read_class_files(source: Source, class_name: Callable[[str], str], width: int, expected: str) -> Predictions:
    """Read a file per class, whose stem gives the name, with lines of an image, a score and `width` numbers."""
    lines = read_lines(source)
    images, table = lines.names_and_numbers(lines.words, 1 + width, expected)
    classes = [class_name(path.stem) for path in lines.paths]
    return Predictions(
        source=source.name,
        where=lines.where,
        images=Keys.of(images),
        images_by="name",
        classes=class_keys([classes[file] for file in lines.file]),
        labels="index",
        digits_are_names="perhaps",
        scores=table[:, 0],
        boxes=table[:, 1:],
    )


def _class_name(stem: str) -> str:
    return stem[prefix.end() :] if (prefix := _PREFIX.match(stem)) else stem


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
