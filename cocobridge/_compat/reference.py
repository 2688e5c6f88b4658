"""pycocotools' own classes, bound before `patch` can replace them, and a way to keep them quiet."""

import io
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

ReferenceCOCO: Any = COCO
ReferenceEval: Any = COCOeval


def quietly() -> AbstractContextManager[object]:
    """Swallow the progress lines that pycocotools prints."""
    return redirect_stdout(io.StringIO())


def overridden(instance: object, originals: dict[str, object]) -> bool:
    """Say whether any of these methods was replaced: in a subclass, on the instance, or on the class itself."""
    return any(getattr(getattr(instance, name, None), "__func__", None) is not each for name, each in originals.items())
