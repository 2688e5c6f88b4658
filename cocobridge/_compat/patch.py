"""`cocobridge.patch`: our `COCO` and `COCOeval` under the frameworks' own evaluators."""

import copy
import sys
from typing import Any

from cocobridge._compat.coco import COCO
from cocobridge._compat.cocoeval import COCOeval
from cocobridge._compat.reference import ReferenceCOCO, ReferenceEval
from cocobridge._detection.result import Result
from cocobridge._engine.operating_point import ScoreThreshold
from cocobridge._engine.verdicts import check_iou_threshold

_PACKAGES = ("pycocotools", "detectron2", "mmdet", "torchmetrics")
_active: list["Patch"] = []


def patch(*, score_threshold: ScoreThreshold = 0.5, iou_threshold: float = 0.5) -> "Patch":
    """Make Detectron2, MMDetection and torchmetrics evaluate with cocobridge, whether or not they are imported yet.

    They return the numbers that they would have. The patch holds until its `undo`, or the end of its `with` block.
    """
    check_iou_threshold(iou_threshold)
    if not _active:
        _swap({ReferenceCOCO: PatchedCOCO, ReferenceEval: PatchedEval})
    _active.append(Patch(score_threshold, iou_threshold))
    return _active[-1]


class Patch:
    """A patch in force, and the evaluations that ran under it."""

    def __init__(self, score_threshold: ScoreThreshold, iou_threshold: float) -> None:
        self._thresholds = {"score_threshold": score_threshold, "iou_threshold": iou_threshold}
        self._latest: dict[str, COCOeval] = {}

    @property
    def results(self) -> dict[str, Result]:
        """The latest evaluation of each IoU type, such as "bbox", with its operating point."""
        # A framework's subclass has our methods only while it is patched.
        with patch():
            return {iou_type: evaluator.result for iou_type, evaluator in self._latest.items()}

    def undo(self) -> None:
        """Put pycocotools' classes back, unless another patch is still in force."""
        if self in _active:
            _active.remove(self)
            if not _active:
                _swap({PatchedCOCO: ReferenceCOCO, PatchedEval: ReferenceEval})

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


class PatchedCOCO(COCO):
    def loadRes(self, resFile: Any, **options: Any) -> COCO:
        if isinstance(resFile, list) and not resFile:
            raise IndexError("There are no results.")  # MMDetection waits for pycocotools' error to report that.
        return super().loadRes(resFile, **{"format": "coco", **options})


class PatchedEval(COCOeval):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**(_active[-1]._thresholds if _active else {}), **kwargs})

    def __setattr__(self, name: str, value: Any) -> None:
        """Notice each finished evaluation here, since the frameworks' subclasses replace every method."""
        super().__setattr__(name, value)
        if name == "eval" and value and _active:
            latest = _active[-1]._latest
            before = latest.get(self.params.iouType)
            # After the whole evaluation, torchmetrics runs one for each class.
            if before is None or _lone_class(self) in (None, _lone_class(before)):
                latest[self.params.iouType] = copy.copy(self)


def _lone_class(evaluator: COCOeval) -> Any:
    """Return the category id if only one of several was evaluated."""
    ids = evaluator._paramsEval.catIds
    return ids[0] if len(ids) == 1 < len(evaluator.cocoGt.getCatIds()) else None


def _swap(replacements: dict[type, type]) -> None:
    """Rebind the names in the frameworks' modules, and the bases of the subclasses that they define."""
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] not in _PACKAGES:
            continue
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if type(value) is not type:
                continue
            if value in replacements:
                setattr(module, name, replacements[value])
            elif value.__module__ == module_name and not replacements.keys().isdisjoint(value.__bases__):
                value.__bases__ = tuple(replacements.get(base, base) for base in value.__bases__)
