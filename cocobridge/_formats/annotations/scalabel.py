"""BDD100K's JSON, which is Scalabel's: frames with labels, for ground truth and for results."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from cocobridge._formats.io.json_files import has_mark, json_files
from cocobridge._formats.io.source import Source
from cocobridge._formats.shapes.masks import Rle

MARK = re.compile(
    rb'"(box2d|poly2d|videoName)"\s*:|"labels"\s*:\s*\[\s*\{[^{}]*"category"|"frames"\s*:\s*\[\s*\{\s*"name"'
)
_BARE_FRAMES = re.compile(rb'\[\s*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"labels"')


class Box(msgspec.Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class Polygon(msgspec.Struct, gc=False):
    vertices: list[tuple[float, float]]
    types: str = ""
    closed: bool = True


class Label(msgspec.Struct, gc=False):
    category: str | None = None
    id: str | int | None = None
    score: float | None = None
    attributes: dict[str, Any] | None = None
    box2d: Box | None = None
    poly2d: list[Polygon] | None = None
    rle: Rle | None = None


class Size(msgspec.Struct, gc=False):
    width: float
    height: float


class Frame(msgspec.Struct, rename="camel", gc=False):
    name: str
    labels: list[Label] | None = None
    attributes: dict[str, Any] | None = None
    video_name: str | None = None
    size: Size | None = None


class Category(msgspec.Struct, gc=False):
    name: str
    subcategories: "list[Category] | None" = None

    def leaves(self) -> list[str]:
        return [name for each in self.subcategories for name in each.leaves()] if self.subcategories else [self.name]


class Config(msgspec.Struct, rename="camel", gc=False):
    image_size: Size | None = None
    categories: list[Category] | None = None


class _Dataset(msgspec.Struct):
    frames: list[Frame]
    config: Config | None = None


def recognises(source: Source) -> bool:
    return has_mark(source, MARK) or _BARE_FRAMES.match(source.head) is not None


def frames(source: Source) -> Iterator[tuple[str, str, Frame, Config]]:
    """Yield each frame after its place and its image's name."""
    for file in map(Source, json_files(source, MARK)):
        decoded = file.decode(list[Frame] | _Dataset)
        dataset = _Dataset(decoded) if isinstance(decoded, list) else decoded
        config = dataset.config or Config()
        for row, frame in enumerate(dataset.frames):
            alone = not frame.video_name or frame.video_name in frame.name
            yield file.place(row), frame.name if alone else f"{frame.video_name}/{frame.name}", frame, config
