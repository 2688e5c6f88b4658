"""Detections from named columns: those of a table, or the groups of a log's pattern."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from cocobridge._formats.io.image_files import without_suffix
from cocobridge._formats.io.lines import class_key, class_keys, to_floats
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._formats.shapes.box_layout import are_fractions, guess_layout
from cocobridge._formats.shapes.coco_records import keypoint_column
from cocobridge._formats.shapes.masks import Segmentation
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.options import BoxFormat, InputOptions

Where = Callable[[int], str]

_FILES = ("filename", "imagename", "imagepath", "imagefile", "filepath", "imgname", "imgpath", "image", "img", "file")
_IMAGES = (*_FILES, "path", "imageid", "imgid")
_CLASS_NUMBERS = ("categoryid", "classid", "labelid", "clsid", "classindex")
_CLASS_NAMES = ("classname", "categoryname", "labelname")
_CLASSES = (*_CLASS_NAMES, *_CLASS_NUMBERS, "class", "label", "category", "cls", "name", "labels", "classes")
_SCORES = ("score", "confidence", "conf", "scores", "confidencescore", "probability", "prob")
_SIZES = ("w h", "width height")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey")
_BOXES: dict[str, BoxFormat | None] = {
    **dict.fromkeys(("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"), "xyxy"),
    **dict.fromkeys(("xtl ytl xbr ybr", "minx miny maxx maxy", "xyxy"), "xyxy"),
    **{f"{centre} {size}": "cxcywh" for size in _SIZES for centre in _CENTRES},
    **{f"{corner} {size}": "xywh" for size in _SIZES for corner in ("x y", "left top", "xmin ymin", "x1 y1")},
    "bbox": "xywh",
    "box": None,
    "boxes": None,
}
_EXAMPLES = {
    "image": "image, file_name or image_id",
    "class": "class, label or category_id",
    "score": "score or confidence",
    "box": "x1 y1 x2 y2, x y w h, cx cy w h or bbox",
}


class Roles(NamedTuple):
    """For each role, the columns that could play it, best first, by their `plain` names."""

    image: list[str]
    classes: list[str]
    score: list[str]
    box: list[str]
    """Each is the names of the box's columns, between spaces."""

    @staticmethod
    def among(header: Iterable[object]) -> "Roles":
        names = set(map(plain, header))
        image, classes, score = ([n for n in known if n in names] for known in (_IMAGES, _CLASSES, _SCORES))
        return Roles(image, classes, score, [box for box in _BOXES if names.issuperset(box.split())])

    def lacking(self) -> str:
        """Say what has no column, and what to call it; "" if nothing."""
        return " or ".join(
            f"{role} (such as {names})"
            for (role, names), found in zip(_EXAMPLES.items(), self, strict=True)
            if not found
        )


def plain(name: object) -> str:
    """Reduce "BBox X-min (px)" to "xmin"."""
    letters = re.sub(r"\(.{0,20}\)|[\W_]", "", str(name)[:200].casefold())
    return re.sub(r"^b?box(?!es$|$)", "", letters)


def read_columns(
    header: Sequence[object], column: Callable[[int], Sequence[Any]], source: str, where: Where, options: InputOptions
) -> Predictions:
    """`column` gives the cells under one position of `header`, which must have a column for every role."""
    names, roles = [plain(name) for name in header], Roles.among(header)

    def cells(name: str) -> Sequence[Any]:
        places = [place for place, each in enumerate(names) if each == name]
        # Beside `box_width`, `width` is the image's.
        places = [place for place in places if "box" in str(header[place]).casefold()] or places
        if len(places) > 1:
            raise InputError(f"{source} has several columns called {header[places[0]]!r}. Keep one of them.")
        return column(places[0])

    def words(name: str) -> list[str]:
        found = ["" if cell is None else str(cell).strip() for cell in cells(name)]
        if "" in found:
            raise InputError(f"{where(found.index(''))}: {header[names.index(name)]!r} is empty. Give it a value.")
        return found

    # A column of names needs no guess at how the classes are numbered.
    named = (name for name in roles.classes if any(_is_class_name(str(cell)) for cell in cells(name)[:1]))
    class_column = next(named, roles.classes[0])
    box_columns, layout = roles.box[0].split(), _BOXES[roles.box[0]]
    if len(box_columns) == 4:
        by_row = list(chain.from_iterable(zip(*map(words, box_columns), strict=True)))
    else:
        by_row = [word for row, cell in enumerate(cells(box_columns[0])) for word in _box_words(cell, row, where)]
    by_id = roles.image[0].endswith("id")
    count = len(by_row) // 4
    numbers = to_floats([*by_row, *words(roles.score[0])], lambda i: where(i // 4 if i < 4 * count else i - 4 * count))
    boxes = numbers[: 4 * count].reshape(-1, 4)
    masks = "segmentation" in names and options.wants("masks")
    points = "keypoints" in names and options.wants("keypoints") and count > 0
    return Predictions(
        source=source,
        where=where,
        images=_image_keys(words(roles.image[0]), by_id),
        images_by="id" if by_id else "name",
        classes=class_keys(words(class_column)),
        labels="ids" if class_column == "categoryid" else "index",
        scores=numbers[4 * count :],
        boxes=boxes,
        box_format=layout or guess_layout(boxes),
        relative=are_fractions(boxes),
        segmentations=_nested(cells("segmentation"), Segmentation, where) if masks else None,
        keypoints=_keypoints(cells("keypoints"), where) if points else None,
    )


def _is_class_name(cell: str) -> bool:
    """A column called `name` may also hold the images' file names."""
    return isinstance(class_key(cell), str) and without_suffix(cell) == cell


def _image_keys(words: list[str], by_id: bool) -> Keys:
    """An id such as "7" or "7.0" is a number, but "007" is a stem."""
    keys = {word: class_key(word) if by_id and not re.match(r"0\d", word) else word for word in set(words)}
    return Keys.of([keys[word] for word in words])


def _box_words(cell: Any, row: int, where: Where) -> list[str]:
    """Split a box that stands in one cell: a list, an array, a dict of corners, or any of them as text."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        cell = _literal(cell, row, where)
    if isinstance(cell, Mapping):
        corners = {plain(key): value for key, value in cell.items()}
        cell = next(
            ([corners[key] for key in box.split()] for box in Roles.among(cell).box if _BOXES[box] == "xyxy"), cell
        )
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    words = list(map(str, cell)) if isinstance(cell, list | tuple) else re.findall(r"[^\s,;\[\]()]+", str(cell))
    if len(words) != 4:
        raise InputError(f"{where(row)}: the box {excerpt(cell)} is not four numbers. Correct it, or export again.")
    return words


def _literal(text: str, row: int, where: Where) -> Any:
    try:
        return ast.literal_eval(text.strip() or "None")
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise InputError(f"{where(row)}: {excerpt(text)} is not a list or dict. Write it as JSON.") from None


def _nested(cells: Sequence[Any], shape: Any, where: Where) -> list[Any]:
    """Read cells that hold what a field of COCO results would."""
    values = []
    for row, cell in enumerate(cells):
        source = Source([_literal(cell, row, where) if isinstance(cell, str) else cell])
        try:
            values += source.decode(list[shape])
        except InputError:
            raise InputError(f"{where(row)}: {excerpt(cell)} is not as in COCO results. Export again.") from None
    return values


def _keypoints(cells: Sequence[Any], where: Where) -> Floats:
    lists = _nested(cells, tuple[float, ...], where)
    return keypoint_column(lists, len(lists[0]), where)
