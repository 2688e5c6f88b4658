"""What the columns of a table are called, and how to find its header. Each tool's names are entries here."""

import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cocobridge._formats.io.source import Source
from cocobridge._formats.tables.table import Table
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.options import BoxFormat

_SEPARATORS = ",;\t| "
_TITLE_LINES = 20
_HEADER_CHARACTERS = 2**14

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
OPEN_IMAGES = {"imageid", "labelname", "xmin", "xmax", "ymin", "ymax"}
_SIZES = ("w h", "width height")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey")
BOXES: dict[str, BoxFormat | None] = {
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
        return Roles(image, classes, score, [box for box in BOXES if names.issuperset(box.split())])

    def lacking(self, *optional: str) -> str:
        """Say what has no column, and what to call it; "" if nothing."""
        return " or ".join(
            f"{role} (such as {names})"
            for (role, names), found in zip(_EXAMPLES.items(), self, strict=True)
            if not found and role not in optional
        )


def plain(name: object) -> str:
    """Reduce "BBox X-min (px)" to "xmin"."""
    letters = re.sub(r"\(.{0,20}\)|[\W_]", "", str(name)[:200].casefold())
    return re.sub(r"^b?box(?!es$|$)", "", letters)


def find_header(source: Source) -> tuple[Roles, int, str]:
    """Return the roles in the likeliest header, the number of lines above it, and its separator."""
    with source.open() as file:
        lines = list(enumerate(io.StringIO(file.read(4 * _HEADER_CHARACTERS).decode(errors="replace"), newline=None)))
    lines = [(number, line) for number, line in lines if line.strip() and '":' not in line]  # JSON has the same words.
    candidates = [
        (Roles.among(line[:_HEADER_CHARACTERS].split(separator)), number, separator)
        for number, line in lines[:_TITLE_LINES] or [(0, "")]
        for separator in _SEPARATORS
    ]
    return max(candidates, key=lambda candidate: sum(map(bool, candidate[0])))


def is_table(source: Source) -> bool:
    if source.path is None:
        return hasattr(source.value, "columns")
    if not source.head:
        return False
    return (
        source.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        or sum(map(bool, find_header(source)[0])) >= 3
    )


def open_table(source: Source) -> Table:
    if source.path is None and is_table(source):
        return Table.of_frame(source)
    if not source.is_file:
        raise InputError(f"{source.name} is not a table. Give a CSV file or a DataFrame.")
    return Table.of_file(source, *find_header(source)[1:])


def require(table: Table, *optional: str) -> Roles:
    roles = Roles.among(table.header)
    if lacking := roles.lacking(*optional):
        raise InputError(
            f"{table.place} has no column for the {lacking}, only {excerpt(list(table.header), 160)}. "
            "Add or rename one."
        )
    return roles


def position_of(table: Table, name: str, taken: Sequence[int] = ()) -> int | None:
    """Find a column by its `plain` name. Beside `box_width`, `width` is the image's, and is found second."""
    places = [place for place, each in enumerate(table.header) if plain(each) == name and place not in taken]
    places = [place for place in places if "box" in str(table.header[place]).casefold()] or places
    if len(places) > 1:
        raise InputError(f"{table.source} has several columns called {table.header[places[0]]!r}. Keep one of them.")
    return next(iter(places), None)
