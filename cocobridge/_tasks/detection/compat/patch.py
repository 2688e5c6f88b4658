"""`cocobridge.patch`: our `COCO` and `COCOeval` under the frameworks' own evaluators."""

import copy
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from cocobridge._core.findings import emit_warnings, warnings_among
from cocobridge._core.options import ScoreThreshold
from cocobridge._core.result import Result
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._tasks.detection.compat import faster, traps
from cocobridge._tasks.detection.compat.coco import COCO
from cocobridge._tasks.detection.compat.cocoeval import COCOeval
from cocobridge._tasks.detection.compat.reference import ReferenceCOCO, ReferenceEval

_active: list["Patch"] = []


def patch(*, score_threshold: ScoreThreshold = 0.5, iou_threshold: float = 0.5) -> "Patch":
    """Make the evaluators that use pycocotools run on cocobridge, whether or not they are imported yet.

    The evaluators return the same metrics as without the patch. A warning tells you if those are affected by one of the
    bugs that `COCOeval` corrects. Evaluators that use faster-coco-eval keep using it, and also appear in `results`.
    The patch lasts until you call its `undo`, or until the end of its `with` block.

    Args:
        score_threshold: The score threshold for precision, recall and F1, as in `evaluate`.
        iou_threshold: The IoU threshold for precision, recall and F1.

    Returns:
        The patch, whose `results` has the latest `Result` for each IoU type.

    Examples:
        >>> import pycocotools.cocoeval
        >>> with cb.patch(score_threshold=0.4):
        ...     issubclass(pycocotools.cocoeval.COCOeval, cb.COCOeval)
        True
    """
    check_iou_threshold(iou_threshold)
    if not _active:
        _swap({ReferenceCOCO: PatchedCOCO, ReferenceEval: PatchedEval})
        _watch_faster(on=True)
    _active.append(Patch(score_threshold, iou_threshold))
    return _active[-1]


class Patch:
    """An active patch, which collects the evaluations that run while it is in place."""

    def __init__(self, score_threshold: ScoreThreshold, iou_threshold: float) -> None:
        self._thresholds = {"score_threshold": score_threshold, "iou_threshold": iou_threshold}
        self._latest: dict[str, tuple[Any, Callable[[Any], COCOeval]]] = {}
        """For each IoU type, a copy of the evaluator and the function that converts it to our `COCOeval`."""

    @property
    def results(self) -> dict[str, Result]:
        """The latest `Result` for each IoU type, such as "bbox", including precision, recall and F1."""
        # A framework's subclass has our methods only while it is patched.
        with patch():
            return {iou_type: as_ours(evaluator).result for iou_type, (evaluator, as_ours) in self._latest.items()}

    def undo(self) -> None:
        """Restore pycocotools' classes, unless another patch is still active."""
        if self in _active:
            _active.remove(self)
            if not _active:
                _swap({PatchedCOCO: ReferenceCOCO, PatchedEval: ReferenceEval})
                _watch_faster(on=False)

    def _note(self, evaluator: Any, as_ours: Callable[[Any], COCOeval] = copy.copy) -> None:
        before = self._latest.get(evaluator.params.iouType)
        # After the whole evaluation, torchmetrics runs one for each class.
        if before is None or _lone_class(evaluator) in (None, _lone_class(before[0])):
            self._latest[evaluator.params.iouType] = copy.copy(evaluator), as_ours

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


class PatchedCOCO(COCO):
    def loadRes(self, resFile: Any, **options: Any) -> COCO:
        if isinstance(resFile, list) and not resFile:
            raise IndexError("There are no results.")  # MMDetection catches this, as pycocotools raises it.
        return COCO.loadRes(self, resFile, **{"format": "coco", **options})


class PatchedEval(COCOeval):
    _kept_faults: tuple[str, ...] = traps.FAULTS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**(_active[-1]._thresholds if _active else {}), **kwargs})

    def __setattr__(self, name: str, value: Any) -> None:
        """Notice each finished evaluation here, since the frameworks' subclasses replace every method."""
        super().__setattr__(name, value)
        if name == "eval" and value:
            emit_warnings(warnings_among(self._on_ids()))
            if _active:
                _active[-1]._note(self)


def _watch_faster(*, on: bool) -> None:
    """Wrap the method on faster-coco-eval's class itself, which reaches it under whatever name it was imported."""
    if find_spec("faster_coco_eval") is None:
        return
    from faster_coco_eval import COCOeval_faster

    original = COCOeval_faster.accumulate

    @wraps(original)
    def accumulate(evaluator: Any) -> None:
        original(evaluator)
        if _active and faster.follows_coco(evaluator):
            emit_warnings(warnings_among(faster.on_ids(evaluator)))
            _active[-1]._note(evaluator, partial(faster.as_ours, **_active[-1]._thresholds))

    COCOeval_faster.accumulate = accumulate if on else getattr(original, "__wrapped__", original)


def _lone_class(evaluator: COCOeval) -> Any:
    """Return the category id if only one of several was evaluated."""
    ids = evaluator._paramsEval.catIds
    return ids[0] if len(ids) == 1 < len(evaluator.cocoGt.getCatIds()) else None


def _swap(replacements: dict[type, type]) -> None:
    """Rebind the names in every module but ours, and the bases of the subclasses that they define."""
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] == "cocobridge" or not issubclass(type(module), ModuleType):
            continue
        for name, value in list(object.__getattribute__(module, "__dict__").items()):  # A lazy module stays unloaded.
            if type(value) is not type:
                continue
            if value in replacements:
                setattr(module, name, replacements[value])
            elif value.__module__ == module_name and not replacements.keys().isdisjoint(value.__bases__):
                value.__bases__ = tuple(replacements.get(base, base) for base in value.__bases__)
