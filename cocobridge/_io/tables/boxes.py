"""Tables with a row per object or detection. The column names that each tool uses are listed here."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.findings import Finding
from cocobridge._core.options import BoxFormat, InputOptions
from cocobridge._core.places import TakenNamer, Where
from cocobridge._io.files.image_files import has_image_suffix
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_key, is_number, to_floats
from cocobridge._io.shapes.box_layout import are_fractions, guess_layout
from cocobridge._io.shapes.coco_records import keypoint_column
from cocobridge._io.shapes.masks import Segmentation
from cocobridge._io.tables.choice import (
    Side,
    called_like_classes,
    check_class_column,
    columns_chosen,
    for_side,
    sharing_names,
    side_notes,
)
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import BLANK, Table, is_frame, text_of

_FILES = ("filename", "imagename", "imagepath", "imagefile", "filepath", "imgname", "imgpath", "image", "img", "file")
_IMAGES = (*_FILES, "path", "imageid", "imgid", "patientid")
_CLASS_NUMBERS = ("categoryid", "classid", "labelid", "clsid", "classindex")
_CLASS_NAMES = ("classname", "categoryname", "labelname")
_CLASSES = (*_CLASS_NAMES, *_CLASS_NUMBERS, "class", "label", "category", "cls", "name", "labels", "classes")
_SCORES = ("score", "confidence", "conf", "scores", "confidencescore", "probability", "prob")
IMAGE_SIZES = ("imagewidth imageheight", "imgwidth imgheight", "imgw imgh", "width height", "w h")
NAMELESS = ("image", "x1", "y1", "x2", "y2", "class")
"""The columns of RetinaNet's table, which has no header."""
CROWDS = ("iscrowd", "isgroupof")
OPEN_IMAGES_COLUMNS = {"imageid", "labelname", "xmin", "xmax", "ymin", "ymax"}
_SIZES = ("w h", "width height")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey")
_ANGLES = ("angle", "theta", "rotation", "angledeg", "anglerad", "r")
BOXES: dict[str, BoxFormat | None] = {
    "xmin ymin xmax ymax": "xyxy",
    **dict.fromkeys(("x0 y0 x1 y1 x2 y2 x3 y3", "x1 y1 x2 y2 x3 y3 x4 y4"), "xyxy"),
    **dict.fromkeys(("x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"), "xyxy"),
    **dict.fromkeys(("xtl ytl xbr ybr", "minx miny maxx maxy", "xyxy"), "xyxy"),
    **{f"{centre} {size}": "cxcywh" for size in _SIZES for centre in _CENTRES},
    **{f"{corner} {size}": "xywh" for size in _SIZES for corner in ("x y", "left top", "xmin ymin", "x1 y1")},
    "bbox": "xywh",
    "box": None,
    "boxes": None,
}
KNOWN_NAMES = {*_IMAGES, *_CLASSES, *_SCORES, *" ".join(BOXES).split()}
_SIZE_NAMES = " ".join(_SIZES).split()
_ROLES = [
    _CLASSES,
    _SCORES,
    {*" ".join(BOXES).split()} - {*_SIZE_NAMES},
    *([name] for name in (*_SIZE_NAMES, *_ANGLES)),
]
_EXAMPLES = {
    "image": "image, file_name or image_id",
    "class": "class, label or category_id",
    "score": "score or confidence",
    "box": "x1 y1 x2 y2, x y w h, cx cy w h or bbox",
}
_NESTED: dict[str, Any] = {"segmentation": Segmentation, "keypoints": tuple[float, ...]}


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
        return Roles(image, classes, score, [box for box in BOXES if names.issuperset(box.split())])

    def lacking(self, *optional: str) -> str:
        """Say what has no column, and what to call it; "" if nothing."""
        return " or ".join(
            f"{role} (such as {names})"
            for (role, names), found in zip(_EXAMPLES.items(), self, strict=True)
            if not found and role not in optional
        )


def is_table(source: Source) -> bool:
    if source.path is None or not source.head:
        return is_frame(source)
    if source.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
        return True
    return sum(map(bool, Roles.among(open_table(source).names))) >= 3


def open_table(source: Source, side: Side = "truth") -> Table:
    table = for_side(Table.of(source, KNOWN_NAMES), side, _ROLES, {"": "class"})
    if side == "truth" and "" in table.renamed.values():  # The scores belong to the predictions beside it.
        return replace(table, renamed={**table.renamed, **dict.fromkeys(table.find_all(_SCORES), "")})
    return table


def require(table: Table, *optional: str) -> Roles:
    roles = Roles.among(table.names)
    if lacking := roles.lacking(*optional):
        raise InputError(
            f"{table.place} has no column for the {lacking}, only {excerpt(table.header, 160)}. Add or rename one."
        )
    return roles


def position_of(table: Table, name: str, taken: Sequence[int] = ()) -> int | None:
    """Find a column by its `plain` name. Beside `box_width`, `width` is the image's, and is found second."""
    places = [place for place in table.find_all([name]) if place not in taken]
    places = [place for place in places if "box" in table.header[place].casefold()] or places
    if len(places) > 1:
        raise InputError(f"{table.source} has several columns called {table.header[places[0]]!r}. Keep one of them.")
    return next(iter(places), None)


class TableRows:
    """Reads the columns of each role, and the `further` ones as text.

    Unless the rows are `scored`, one may lack its box: it is then `blank`, and stands for an image without objects.
    """

    def __init__(
        self, table: Table, roles: Roles, options: InputOptions, *, scored: bool, further: Sequence[int] = ()
    ) -> None:
        self.table, self._layout = table, BOXES[roles.box[0]]
        self.image = self._position(roles.image[0])
        self.box = [self._position(name) for name in roles.box[0].split()]
        classes = [self._position(name) for name in roles.classes]
        score = [self._position(roles.score[0])] if scored else []
        wanted = {"segmentation": options.wants("masks"), "keypoints": options.wants("keypoints")}
        nested = {name: place for name in wanted if (place := position_of(table, name)) is not None}
        self.further = [place for place in further if place not in (*self.box, *nested.values())]
        angles = table.find_all(_ANGLES if self._layout == "cxcywh" else _ANGLES[:-1])
        self._nested = {name: place for name, place in nested.items() if wanted[name]}
        in_one_cell = len(self.box) == 1
        text = [*classes, *self.further, *self._nested.values(), *(self.box if in_one_cell else ())]
        numbers = score if in_one_cell else [*self.box, *score]
        suspects = [place for place in called_like_classes(table) if scored and place not in (*classes, *numbers)]
        self.columns = columns = table.read([*text, *angles, *suspects], numbers, image=self.image)

        # A column of names needs no guess at how the classes are numbered.
        named = (place for place in classes if _holds_names(columns.cells[place]))
        self.label = next(named, classes[0] if classes else None)
        self.blank = np.zeros(len(columns.cells[self.image]), bool) if scored else columns.blank(self.box)
        self.where = TakenNamer(columns.where, np.flatnonzero(~self.blank)) if self.blank.any() else columns.where
        """Names the rows that are not blank."""
        if in_one_cell:
            cells = columns.cells[self.box[0]][~self.blank]
            if any(map(_is_dict, cells[:1])):  # Its keys say that they are corners, whatever the column is called.
                self._layout = "xyxy"
            words = [word for row, cell in enumerate(cells) for word in _box_words(cell, row, self.where)]
            self.boxes = to_floats(words, lambda word: self.where(word // 4)).reshape(-1, 4)
            self.scores = columns.numbers(score)[:, 0] if scored else np.empty(0)
        else:
            rows = ~self.blank if self.blank.any() else slice(None)
            values = columns.numbers(numbers, rows)
            self.boxes, self.scores = values[:, : len(self.box)].copy(), values[:, len(self.box) :].flatten()
            angles = [place for place in angles if any(is_number(str(each)) for each in columns.text(place).values)]
            if angles and self._layout == "cxcywh":
                self.boxes = np.hstack([self.boxes, columns.numbers([angles.pop(0)], rows)])
        self.findings = self._choices(roles, score, angles)
        if self.label is not None and (scored or options.class_field is None):
            # A column called `name` is as often the image's or the object's own.
            rivals = [place for place in classes if table.names[place] != "name"]
            rivals += [] if self.label in table.renamed else sharing_names(columns, self.label, suspects)
            self.findings += check_class_column(table, columns, self.label, rivals)

    def _choices(self, roles: Roles, score: list[int], angles: list[int]) -> list[Finding]:
        """Say which columns were read in place of others. Refuse the first points of a longer outline."""
        table, names = self.table, roles.box[0].split()
        if re.fullmatch(r"y\d", names[-1]) and (more := table.find_all([f"x{int(names[-1][1]) + 1}"])):
            raise InputError(
                f"{table.place} has {table.titles(more)} after {table.titles(self.box)}, so those are neither a box "
                "nor four corners. Give a box as xmin, ymin, xmax and ymax, and a polygon as `segmentation`."
            )
        found = side_notes(table, [place for place in (self.label, *score, *self.box) if place is not None])
        other_boxes = [box.split() for box in roles.box if {*box.split()}.isdisjoint(names)]
        if others := [*table.find_all(other_boxes[0] if other_boxes else ()), *angles]:
            found.append(columns_chosen(table, self.box, others))
        if score and roles.score[1:]:
            found.append(columns_chosen(table, score, table.find_all(roles.score[1:])))
        return found

    @property
    def has_names(self) -> bool:
        """Whether the column of the classes says that it holds names, even if those are numbers."""
        return self.label is not None and self.table.names[self.label] in (*_CLASS_NAMES, "name")

    def _position(self, name: str) -> int:
        place = position_of(self.table, name)
        assert place is not None
        return place

    @property
    def layout_is_open(self) -> bool:
        """Whether the names of the columns leave open what the four numbers of a box are."""
        return self._layout is None

    def shapes(self) -> dict[str, Any]:
        """Return the fields of `raw.Rows` that hold shapes, for the rows that are not blank."""
        values = {
            name: _nested(self.columns.cells[place][~self.blank], _NESTED[name], self.where)
            for name, place in self._nested.items()
        }
        points = values.get("keypoints")
        return {
            "boxes": self.boxes,
            "box_format": self._layout or guess_layout(self.boxes),
            "relative": are_fractions(self.boxes[:, :4] if self.boxes.shape[1] == 5 else self.boxes),
            "segmentations": values.get("segmentation"),
            "keypoints": keypoint_column(points, len(points[0]), self.where) if points else None,
        }


def _holds_names(cells: Iterable[Any]) -> bool:
    """Say whether a column's first value is a class name. A column called `name` may hold file names instead."""
    first = next((cell for cell in map(text_of, cells) if cell not in BLANK), None)
    return first is not None and isinstance(class_key(first), str) and not has_image_suffix(first)


def _is_dict(cell: Any) -> bool:
    return cell.lstrip().startswith("{") if isinstance(cell, str) else isinstance(cell, Mapping)


def _box_words(cell: Any, row: int, where: Where) -> list[str]:
    """Split a box that stands in one cell: a list, an array, a dict of corners, or any of them as text."""
    if isinstance(cell, str) and _is_dict(cell):
        cell = _literal(cell, row, where)
    if isinstance(cell, Mapping):
        corners = {plain(key): value for key, value in cell.items()}
        if layouts := [box for box in Roles.among(cell).box if BOXES[box] == "xyxy"]:
            cell = [corners[key] for key in layouts[0].split()]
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


def _nested(cells: Iterable[Any], shape: Any, where: Where) -> list[Any]:
    """Read cells that hold what a field of COCO results would."""
    values = []
    for row, cell in enumerate(cells):
        source = Source([_literal(cell, row, where) if isinstance(cell, str) else cell])
        try:
            values += source.decode(list[shape])
        except InputError:
            raise InputError(
                f"{where(row)}: {excerpt(cell)} does not have the form that COCO results use. Export again."
            ) from None
    return values
