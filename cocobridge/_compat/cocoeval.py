"""`cocobridge.COCOeval`."""

import copy
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np

from cocobridge._compat import arrays, traps
from cocobridge._compat.arrays import AccumulatedCurves, geometry_of, rules_of, same_params, shape_of
from cocobridge._compat.joined import count_joined
from cocobridge._compat.records import count_records, of_all_sizes
from cocobridge._compat.reference import ReferenceEval, overridden, quietly
from cocobridge._compat.run import EngineRun
from cocobridge._compat.selection import UnfitError, classes_of, complete, masks_of
from cocobridge._detection.result import Backend, Result, build_result, comparable_by
from cocobridge._engine.curves import Curves
from cocobridge._engine.operating_point import (
    Counts,
    ScoreThreshold,
    count_by_class,
    operating_point,
    thresholds_by_label,
    unused_thresholds,
)
from cocobridge._engine.verdicts import check_iou_threshold, judge
from cocobridge._model.arrays import Floats
from cocobridge._model.findings import Finding, emit_warnings, warnings_among
from cocobridge._model.version import __version__

_LAZY = ("evalImgs", "ious", "_gts", "_dts")


class COCOeval(ReferenceEval):  # type: ignore[misc]
    """pycocotools' `COCOeval`, with the same numbers to the last bit, and with `result` added.

    `score_threshold` and `iou_threshold` set the operating point of `result`; they never affect `stats`.
    If `computeIoU`, `computeOks`, `evaluateImg` or `_prepare` is overridden, pycocotools' own loops run and call it.
    Only `summarize` prints.
    """

    cocoGt: Any
    cocoDt: Any
    params: Any
    score_threshold: ScoreThreshold = 0.5
    iou_threshold = 0.5
    _evaluated: "COCOeval | None" = None
    """This object as `evaluate` found it, from which the lazy attributes and `result` are built."""
    _run: EngineRun | None = None
    _last_images: set[Any] | None = None
    """Those that were last matched. If `_paramsEval` has others, the caller has joined the records of batches."""
    _params_changed = False
    _warnings: tuple[Finding, ...] = ()
    _counts: tuple[Any, list[Counts]] | None = None

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        *,
        score_threshold: ScoreThreshold = 0.5,
        iou_threshold: float = 0.5,
    ) -> None:
        super().__init__(cocoGt, cocoDt, iouType)
        check_iou_threshold(iou_threshold)
        self.score_threshold, self.iou_threshold = score_threshold, iou_threshold

    def evaluate(self) -> None:
        """Match detections to objects under `params`."""
        params = self.params
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
        params.imgIds = arrays.distinct(params.imgIds)
        if params.useCats:
            params.catIds = arrays.distinct(params.catIds)
        params.maxDets = sorted(params.maxDets)
        self._warnings = tuple(traps.before_evaluating(self.cocoGt, params))
        emit_warnings(warnings_among(self._warnings))

        self._forget()
        evaluated = self._twin(params)
        run = evaluated._start_engine()
        if run is None:
            self._evaluate_in_loops()
        else:
            for name in _LAZY:
                self.__dict__.pop(name, None)
        self._evaluated, self._run, self._last_images = evaluated, run, set(params.imgIds)
        self.eval: dict[str, Any] = {}
        self._paramsEval = copy.deepcopy(self.params)

    def accumulate(self, p: Any = None) -> None:
        """Fill `eval` with the precision, recall and scores arrays."""
        params = self.params if p is None else p
        if not self._paramsEval:
            raise RuntimeError("Run evaluate() before accumulate().")
        ran_on = self._evaluated.params if self._evaluated and not self._joined else self._paramsEval
        self._params_changed = not same_params(params, ran_on)
        other_params = self._params_changed or not same_params(params, self._paramsEval)
        if self._run is None or "evalImgs" in vars(self) or other_params:
            with quietly():
                super().accumulate(p)
            return
        if not params.useCats:
            params.catIds = [-1]
        accumulated = arrays.accumulate(Curves(self._run.matches_as_counted()))
        self.eval = {"params": params, "date": datetime.now().strftime("%Y-%m-%d %H:%M:%S"), **accumulated}

    def summarize(self) -> None:
        """Print the summary, and set `stats`."""
        super().summarize()
        emit_warnings(warnings_among(traps.before_summarising(self.params)))

    @property
    def result(self) -> Result:
        """AP and AR by name and per class, beside precision, recall and F1 at the operating point."""
        if not self.eval:
            raise RuntimeError("Run evaluate() and accumulate() before reading result.")
        params = self._paramsEval
        classes = classes_of(self.cocoGt, params)
        if self._params_changed:
            raise RuntimeError("result needs the params that evaluate() last ran on. Run evaluate() again with these.")
        thresholds, joined = thresholds_by_label(self.score_threshold, classes), self._joined
        if joined:
            by_class, limits = count_joined(self.evalImgs, params, thresholds, self.iou_threshold)
        else:
            by_class, limits = self._count(thresholds), []
        emit_warnings(warnings_among(limits))
        fixed = operating_point(by_class, self.score_threshold, self.iou_threshold)
        curves = AccumulatedCurves(self.eval, list(params.maxDets))
        rules, geometry = rules_of(params), geometry_of(params)
        extras = comparable_by(rules, geometry, self._run.matcher.gt if self._run and not joined else None)
        found = (*self._warnings, *limits, *unused_thresholds(self.score_threshold, classes))
        more = {"fixed": fixed, "eval_backend": Backend("native", __version__), "_findings": found}
        return build_result(curves, rules, geometry, classes, by_class, **more, _extras=extras)

    @property
    def _joined(self) -> bool:
        return len(vars(self).get("evalImgs", ())) > 0 and self._last_images not in (None, set(self._paramsEval.imgIds))

    def __getattr__(self, name: str) -> Any:
        if name not in _LAZY or self._evaluated is None or self._run is None:
            return object.__getattribute__(self, name)
        if name == "evalImgs":
            self.evalImgs = self._run.records()
        elif name == "ious":
            twin = copy.copy(self._evaluated)
            twin._gts, twin._dts = self._gts, self._dts
            self.ious = twin._compute_overlaps()
        else:
            twin = copy.copy(self._evaluated)
            twin._gather()
            self.__dict__.update({key: vars(twin)[key] for key in ("_gts", "_dts") if key not in vars(self)})
        return vars(self)[name]

    def __str__(self) -> str:
        return repr(self)

    def _prepare(self) -> None:
        self._forget()
        self._gather()
        self._last_images = set(self.params.imgIds)
        if shape_of(self.params) == "masks":
            masks_of(list(chain(*self._gts.values(), *self._dts.values())))

    def _gather(self) -> None:
        """Fill `_gts` and `_dts` as pycocotools does, after supplying the fields that it would miss."""
        complete(self.cocoGt, self.params)
        ReferenceEval._prepare(self)

    def _forget(self) -> None:
        """Drop the last evaluation."""
        self.__dict__.update({name: {} for name in _LAZY if name not in vars(self)})
        self._evaluated = self._run = self._counts = None

    def _twin(self, params: Any) -> "COCOeval":
        twin = copy.copy(self)
        twin.__dict__.update({name: {} for name in (*_LAZY, "eval")}, params=copy.deepcopy(params))
        twin._forget()
        return twin

    def _start_engine(self) -> EngineRun | None:
        try:
            return None if overridden(self, _HOOKS) else EngineRun(self)
        except UnfitError:
            return None

    def _evaluate_in_loops(self) -> None:
        self._prepare()
        self.ious = self._compute_overlaps()
        params = self.params
        self.evalImgs = [
            self.evaluateImg(image, category, size, params.maxDets[-1])
            for category in (params.catIds if params.useCats else [-1])
            for size in params.areaRng
            for image in params.imgIds
        ]

    def _compute_overlaps(self) -> dict[Any, Any]:
        params = self.params
        compute = self.computeOks if shape_of(params) == "keypoints" else self.computeIoU
        categories = params.catIds if params.useCats else [-1]
        return {(image, category): compute(image, category) for image in params.imgIds for category in categories}

    def _count(self, thresholds: Floats) -> list[Counts]:
        """Count the operating point, through the overridden methods if there are any."""
        key = (thresholds.tolist(), self.iou_threshold)
        if self._counts is None or self._counts[0] != key:
            # A subclass with an `evaluate` of its own leaves no run behind.
            evaluated = self._evaluated or self._twin(self._paramsEval)
            run = self._run if self._evaluated else evaluated._start_engine()
            if run is not None:
                matcher = run.matcher
                counts = count_by_class(matcher.gt, matcher.detections, judge(matcher, self.iou_threshold), thresholds)
            else:
                records = self._records_at_operating_point(evaluated)
                counts = count_records(of_all_sizes(records, len(thresholds), len(evaluated.params.imgIds)), thresholds)
            self._counts = (key, counts)
        return self._counts[1]

    def _records_at_operating_point(self, evaluated: "COCOeval") -> list[Any]:
        # This very object does the work, since an override may be bound to it, and then gets its state back.
        state = dict(vars(self))
        try:
            self.cocoGt, self.cocoDt, self.params = evaluated.cocoGt, evaluated.cocoDt, copy.deepcopy(evaluated.params)
            vars(self.params).update(
                iouThrs=np.array([self.iou_threshold]), areaRng=[[0, 1e5**2]], areaRngLbl=["all"], maxDets=[2**31 - 1]
            )
            self._evaluate_in_loops()
            return self.evalImgs
        finally:
            self.__dict__.clear()
            self.__dict__.update(state)


_HOOKS = {name: getattr(COCOeval, name) for name in ("computeIoU", "computeOks", "evaluateImg", "_prepare")}
