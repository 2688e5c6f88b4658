"""The IoU types, one module each. Adding one takes a module of its name and an entry in `_core.options`."""

from importlib import import_module

from cocobridge._core.arrays import Floats
from cocobridge._core.errors import OptionError
from cocobridge._core.options import SHAPES
from cocobridge._engine.geometry import Geometry


def geometry_named(iou_type: str, sigmas: Floats | None = None) -> Geometry:
    if iou_type not in SHAPES:
        raise OptionError(f"iou_type is {iou_type!r}. Choose from {', '.join(SHAPES)}.")
    kind: type[Geometry] = import_module(f"{__name__}.{iou_type}").GEOMETRY
    return kind(sigmas)


def every_geometry() -> list[Geometry]:
    return [geometry_named(iou_type) for iou_type in SHAPES]
