"""What the columns of a table of boxes are called. Each tool's names are entries here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cocobridge._formats.io.source import Source
from cocobridge._formats.tables.delimited import plain
from cocobridge._formats.tables.table import Table, is_frame
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.options import BoxFormat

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
BOXES: dict[str, BoxFormat | None] = {
    **dict.fromkeys(("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"), "xyxy"),
    **dict.fromkeys(("xtl ytl xbr ybr", "minx miny maxx maxy", "xyxy"), "xyxy"),
    **{f"{centre} {size}": "cxcywh" for size in _SIZES for centre in _CENTRES},
    **{f"{corner} {size}": "xywh" for size in _SIZES for corner in ("x y", "left top", "xmin ymin", "x1 y1")},
    "bbox": "xywh",
    "box": None,
    "boxes": None,
}
KNOWN_NAMES = {*_IMAGES, *_CLASSES, *_SCORES, *" ".join(BOXES).split()}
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


def is_table(source: Source) -> bool:
    if source.path is None or not source.head:
        return is_frame(source)
    if source.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
        return True
    header = open_table(source).header
    return sum(map(bool, Roles.among(header))) >= 3


def open_table(source: Source) -> Table:
    return Table.of(source, KNOWN_NAMES)


def require(table: Table, *optional: str) -> Roles:
    roles = Roles.among(table.header)
    if lacking := roles.lacking(*optional):
        raise InputError(
            f"{table.place} has no column for the {lacking}, only {excerpt(table.header, 160)}. Add or rename one."
        )
    return roles


def position_of(table: Table, name: str, taken: Sequence[int] = ()) -> int | None:
    """Find a column by its `plain` name. Beside `box_width`, `width` is the image's, and is found second."""
    places = [place for place, each in enumerate(table.header) if plain(each) == name and place not in taken]
    places = [place for place in places if "box" in table.header[place].casefold()] or places
    if len(places) > 1:
        raise InputError(f"{table.source} has several columns called {table.header[places[0]]!r}. Keep one of them.")
    return next(iter(places), None)
