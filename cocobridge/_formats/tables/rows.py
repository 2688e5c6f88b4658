"""The one reader of tables with a row per box, be it an object or a detection."""

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from cocobridge._formats.io.image_files import without_suffix
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import class_key
from cocobridge._formats.raw import Keys
from cocobridge._formats.shapes.box_layout import are_fractions, guess_layout
from cocobridge._formats.shapes.coco_records import keypoint_column
from cocobridge._formats.shapes.masks import Segmentation
from cocobridge._formats.tables.named_columns import BOXES, Roles, plain, position_of
from cocobridge._formats.tables.table import Numbers, Table, Words, text_of
from cocobridge._model.arrays import Bools
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.options import InputOptions
from cocobridge._model.places import Where

_NESTED: dict[str, Any] = {"segmentation": Segmentation, "keypoints": tuple[float, ...]}
_BLANK = ("", "nan", "None", "<NA>")


class TableRows:
    """Finds the columns of each role. `read` then goes through the table."""

    def __init__(self, table: Table, roles: Roles, options: InputOptions) -> None:
        self.table, self._layout = table, BOXES[roles.box[0]]
        self.image = self.position(roles.image[0])
        self.box = [self.position(name) for name in roles.box[0].split()]
        # A column of names needs no guess at how the classes are numbered.
        first, classes = table.first_row(), [self.position(name) for name in roles.classes]
        named = (place for place in classes if _is_class_name(text_of(first[place])))
        self.label = next(named, classes[0] if classes else None)
        wanted = {"segmentation": options.wants("masks"), "keypoints": options.wants("keypoints")}
        self.nested = {name: place for name in wanted if (place := position_of(table, name)) is not None}
        self._values: dict[str, list[Any]] = {name: [] for name in self.nested if wanted[name]}

    def position(self, name: str) -> int:
        place = position_of(self.table, name)
        assert place is not None
        return place

    def read(self, words: Sequence[int], score: int | None = None) -> None:
        """Read the boxes, and these columns as text. Without a `score`, a row may lack its box."""
        header, texts, boxes, scores = self.table.header, {place: Words() for place in words}, Numbers(4), Numbers(1)
        scores.marks = boxes.marks
        blanks: list[Bools] = [np.zeros(0, dtype=bool)]
        for columns, where in self.table.scan():
            for place, text in texts.items():
                text.add(columns[place])
            cells = [columns[place] for place in self.box]
            if score is None:
                blanks.append(_blank_rows(cells))
                if blanks[-1].any():
                    filler = "0" if len(cells) == 4 else "0 0 0 0"
                    cells = [[filler if b else c for c, b in zip(each, blanks[-1], strict=True)] for each in cells]
            if len(cells) == 1:
                cells = list(zip(*(_box_words(cell, row, where) for row, cell in enumerate(cells[0])), strict=True))
            boxes.add(cells, where, ([header[place] for place in self.box] * 4)[:4])
            if score is not None:
                scores.add([columns[score]], where, [header[score]])
            for name, values in self._values.items():
                values.extend(_nested(columns[self.nested[name]], _NESTED[name], where))
        self.where = self.table.places()
        self.words = {place: texts.pop(place).keys() for place in list(texts)}
        self.boxes, self.scores, self.blank = boxes.table(), scores.table()[:, 0], np.concatenate(blanks)

    def filled(self, place: int, rows: Bools | None = None) -> Keys:
        """Return a column that must have a value in every row, or in these."""
        keys = self.words[place]
        if "" in keys.values:
            empty = (keys.index == keys.values.index("")) & (True if rows is None else rows)
            if empty.any():
                name = self.table.header[place]
                raise InputError(f"{self.where(int(empty.argmax()))}: {name!r} is empty. Give it a value.")
        return keys

    @property
    def layout_is_open(self) -> bool:
        """Whether the names of the columns leave open what the four numbers of a box are."""
        return self._layout is None

    def shapes(self) -> dict[str, Any]:
        """Return the fields of `raw.Rows` that hold shapes, for the rows that are not blank."""
        if self.blank.any():
            self.boxes = self.boxes[~self.blank]
            self._values = {name: list(compress(values, ~self.blank)) for name, values in self._values.items()}
        points = self._values.get("keypoints")
        return {
            "boxes": self.boxes,
            "box_format": self._layout or guess_layout(self.boxes),
            "relative": are_fractions(self.boxes),
            "segmentations": self._values.get("segmentation"),
            "keypoints": keypoint_column(points, len(points[0]), self.where) if points else None,
        }


def _is_class_name(cell: str) -> bool:
    """A column called `name` may also hold the images' file names."""
    return cell not in _BLANK and isinstance(class_key(cell), str) and without_suffix(cell) == cell


def _blank_rows(columns: Sequence[Sequence[Any]]) -> Bools:
    if isinstance(columns[0], tuple) and all(columns[0]):
        return np.zeros(len(columns[0]), dtype=bool)
    return np.array([all(text_of(cell) in _BLANK for cell in row) for row in zip(*columns, strict=True)], dtype=bool)


def _box_words(cell: Any, row: int, where: Where) -> list[str]:
    """Split a box that stands in one cell: a list, an array, a dict of corners, or any of them as text."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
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
