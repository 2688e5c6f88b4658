"""pycocotools' own classes, bound before `patch` can replace them, and a way to keep them quiet."""

import io
import sys
from contextlib import AbstractContextManager, redirect_stdout
from importlib import import_module
from typing import Any


def _real_classes() -> tuple[Any, Any]:
    """Import them even after faster-coco-eval's `init_as_pycocotools` has put its own modules under their names."""
    names = ("pycocotools", "pycocotools.coco", "pycocotools.cocoeval", "pycocotools.mask")
    stand_ins = {
        name: sys.modules.pop(name) for name in names if getattr(sys.modules.get(name), "__name__", name) != name
    }
    try:
        return import_module("pycocotools.coco").COCO, import_module("pycocotools.cocoeval").COCOeval
    finally:
        sys.modules.update(stand_ins)


ReferenceCOCO, ReferenceEval = _real_classes()


def quietly() -> AbstractContextManager[object]:
    """Swallow the progress lines that pycocotools prints."""
    return redirect_stdout(io.StringIO())


def overridden(instance: object, originals: dict[str, object]) -> bool:
    """Say whether any of these methods was replaced: in a subclass, on the instance, or on the class itself."""
    return any(getattr(getattr(instance, name, None), "__func__", None) is not each for name, each in originals.items())
