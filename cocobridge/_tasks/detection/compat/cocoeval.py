"""`cocobridge.COCOeval`."""

import copy
import sys
from collections.abc import Callable
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Images
from cocobridge._core.counts import ImageCounts
from cocobridge._core.findings import Finding, emit_warnings, notes_among, warnings_among
from cocobridge._core.options import ScoreThreshold
from cocobridge._core.result import Backend, Result
from cocobridge._core.version import __version__
from cocobridge._engine.curves import Curves
from cocobridge._engine.operating_point import count_by_image, operating_point, thresholds_by_label, unused_thresholds
from cocobridge._engine.rules import Rules
from cocobridge._engine.verdicts import check_iou_threshold, judge
from cocobridge._tasks.detection.compat import arrays, traps
from cocobridge._tasks.detection.compat.arrays import (
    NO_CAP,
    AccumulatedCurves,
    geometry_of,
    rules_of,
    same_params,
    shape_of,
)
from cocobridge._tasks.detection.compat.coco import annotations_on
from cocobridge._tasks.detection.compat.ids import IDS_REPEAT, restore_ids, usable_ids
from cocobridge._tasks.detection.compat.joined import count_joined, with_the_rest
from cocobridge._tasks.detection.compat.records import count_records, of_all_sizes
from cocobridge._tasks.detection.compat.reference import ReferenceEval, overridden, quietly
from cocobridge._tasks.detection.compat.run import EngineRun
from cocobridge._tasks.detection.compat.selection import Copying, UnfitError, classes_of, complete, masks_of
from cocobridge._tasks.detection.compat.traps import usual_cap_substituted
from cocobridge._tasks.detection.result import build_result, comparable_by

_LAZY = ("evalImgs", "ious", "_gts", "_dts")


class COCOeval(ReferenceEval):  # type: ignore[misc]
    """A drop-in replacement for pycocotools' `COCOeval`, which gives identical metrics and adds `result`.

    It corrects three bugs in pycocotools, and says so when it does. An annotation with the id 0 can be matched,
    annotations with repeated ids are all scored, and `stats[0]` is not -1 when `params.maxDets` does not include 100.

    `score_threshold` and `iou_threshold` are the thresholds for the precision, recall and F1 in `result`. They never
    affect `stats`. If you override `computeIoU`, `computeOks`, `evaluateImg` or `_prepare`, pycocotools' own loops run
    and call your method. Only `summarize` prints.
    """

    cocoGt: Any
    cocoDt: Any
    params: Any
    score_threshold: ScoreThreshold = 0.5
    iou_threshold = 0.5
    _evaluated: "COCOeval | None" = None
    """A copy of this object at the time of `evaluate`, from which the lazy attributes and `result` are built."""
    _run: EngineRun | None = None
    _last_images: set[Any] | None = None
    """The images that were last matched. If `_paramsEval` has others, the caller has joined several batches."""
    _params_changed = False
    _warnings: tuple[Finding, ...] = ()
    _counts: tuple[Any, ImageCounts] | None = None
    _kept_faults: tuple[str, ...] = ()
    """The codes of pycocotools' bugs that are reproduced, so that a framework gets its usual metrics."""
    _faults_of_records: tuple[str, ...] = (IDS_REPEAT,)
    """The bugs that, if reproduced, also affect the counts made from joined records."""

    def __init_subclass__(cls, **options: Any) -> None:
        """Give usable ids to a subclass with its own `evaluate` and `_prepare`, which runs none of our other code."""
        super().__init_subclass__(**options)
        if cls._prepare is not COCOeval._prepare and not cls._kept_faults:
            cls._prepare = _prepare_with_usable_ids(cls)  # type: ignore[method-assign]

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

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Any:
        """Match one image, category and size range in pycocotools' loops."""
        record = super().evaluateImg(imgId, catId, aRng, maxDet)
        if record is None or overridden(self, _OWN_MATCHING):  # An override may still change the record.
            return record
        return with_the_rest(self, record, imgId, catId, aRng, maxDet)

    def summarize(self) -> None:
        """Print the summary and set `stats`. If a bug of pycocotools was corrected, a note goes to standard error."""
        if traps.CAP_MISSING in self._kept_faults:
            super().summarize()
        else:
            with usual_cap_substituted(self.params):
                super().summarize()
        on_caps = traps.on_caps(self.params, self._kept_faults)
        emit_warnings(warnings_among(on_caps))
        for note in notes_among([*self._on_ids(), *on_caps]):
            print(f"Note from cocobridge: [{note.code}] {note.message}", file=sys.stderr)

    @property
    def result(self) -> Result:
        """A `Result` with AP and AR by name and per class, and precision, recall and F1 at the score threshold."""
        if not self.eval:
            raise RuntimeError("Run evaluate() and accumulate() before reading result.")
        params = self._paramsEval
        classes = classes_of(self.cocoGt, params)
        if self._params_changed:
            raise RuntimeError(
                "params was changed after evaluate(), so there is no result for it. Run evaluate() again."
            )
        thresholds, joined = thresholds_by_label(self.score_threshold, classes), self._joined
        if joined:
            counts = count_joined(self.evalImgs, params, thresholds, self.iou_threshold)
        else:
            counts = self._count(thresholds)
        fixed = operating_point(counts.by_class(), self.score_threshold, self.iou_threshold)
        curves = AccumulatedCurves(self.eval, list(params.maxDets))
        rules, geometry = self._rules(), geometry_of(params)
        extras = comparable_by(rules, geometry, self._run.matcher.gt if self._run and not joined else None)
        found = (*self._warnings, *self._on_ids(), *self._on_caps(), *unused_thresholds(self.score_threshold, classes))
        native = Backend("native", __version__)
        images = Images(tuple(np.asarray(params.imgIds).tolist()), ("",) * counts.images, np.zeros((counts.images, 2)))
        return build_result(
            curves,
            rules,
            geometry,
            classes,
            counts,
            images=images,
            fixed=fixed,
            backend=native,
            findings=found,
            values=extras,
        )

    @property
    def _joined(self) -> bool:
        return len(vars(self).get("evalImgs", ())) > 0 and self._last_images not in (None, set(self._paramsEval.imgIds))

    def _rules(self) -> Rules:
        return rules_of(self._paramsEval)

    def _on_ids(self) -> list[Finding]:
        evaluated, in_counts = self._evaluated or self, self._faults_of_records if self._joined else ()
        return traps.on_ids(evaluated.cocoGt, evaluated.cocoDt, self._kept_faults, in_counts)

    def _on_caps(self) -> list[Finding]:
        if self._kept_faults and type(self).summarize is not COCOeval.summarize:
            return []  # The framework has a summary of its own.
        return traps.on_caps(self._paramsEval, self._kept_faults)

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
        with usable_ids(self):
            truth, results, params = self.cocoGt, self.cocoDt, self.params
            if self._kept_faults or overridden(self, {"_prepare": _HOOKS["_prepare"]}):
                # Such code may count on `_gts` holding the very records that `cocoGt` has.
                complete(truth, annotations_on(truth, params.imgIds), params)
            else:
                self.cocoGt = Copying(truth, complete_for=params)
                self.cocoDt = Copying(results) if shape_of(params) == "masks" else results
            try:
                ReferenceEval._prepare(self)
            finally:
                self.cocoGt, self.cocoDt = truth, results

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
        if overridden(self, _HOOKS) or overridden(super(), _INHERITED_MATCHING):
            return None
        try:
            return EngineRun(self)
        except UnfitError:
            return None

    def _evaluate_in_loops(self) -> None:
        with usable_ids(self):
            self._prepare()
            self.ious = self._compute_overlaps()
            params = self.params
            cells = (
                (image, category, size, params.maxDets[-1])
                for category in (params.catIds if params.useCats else [-1])
                for size in params.areaRng
                for image in params.imgIds
            )
            self.evalImgs = [with_the_rest(self, self.evaluateImg(*cell), *cell) for cell in cells]
        restore_ids(self.evalImgs, self._gts, self._dts)

    def _compute_overlaps(self) -> dict[Any, Any]:
        params = self.params
        compute = self.computeOks if shape_of(params) == "keypoints" else self.computeIoU
        categories = params.catIds if params.useCats else [-1]
        return {(image, category): compute(image, category) for image in params.imgIds for category in categories}

    def _count(self, thresholds: Floats) -> ImageCounts:
        """Count the operating point, through the overridden methods if there are any."""
        key = (thresholds.tolist(), self.iou_threshold)
        if self._counts is None or self._counts[0] != key:
            # A subclass with an `evaluate` of its own leaves no run behind.
            evaluated = self._evaluated or self._twin(self._paramsEval)
            run = self._run
            if self._kept_faults and self._on_ids():  # The counts are ours, so they should be free of the bugs.
                evaluated = evaluated._twin(evaluated.params)
                evaluated._kept_faults = ()
            if evaluated is not self._evaluated:
                run = evaluated._start_engine()
            if run is not None:
                matcher = run.matcher
                counts = count_by_image(matcher.gt, matcher.detections, judge(matcher, self.iou_threshold), thresholds)
            else:
                records = self._records_at_operating_point(evaluated)
                images = len(evaluated.params.imgIds)
                counts = count_records(of_all_sizes(records, len(thresholds), images), images, thresholds)
            self._counts = (key, counts)
        return self._counts[1]

    def _records_at_operating_point(self, evaluated: "COCOeval") -> list[Any]:
        # An override may be bound to this object, so evaluate on it and restore its state afterwards.
        state = dict(vars(self))
        try:
            self.cocoGt, self.cocoDt, self.params = evaluated.cocoGt, evaluated.cocoDt, copy.deepcopy(evaluated.params)
            self._kept_faults = evaluated._kept_faults
            vars(self.params).update(
                iouThrs=np.array([self.iou_threshold]), areaRng=[[0, 1e5**2]], areaRngLbl=["all"], maxDets=[NO_CAP]
            )
            self._evaluate_in_loops()
            return self.evalImgs
        finally:
            self.__dict__.clear()
            self.__dict__.update(state)


def _prepare_with_usable_ids(subclass: Any) -> Callable[..., Any]:
    own = vars(subclass).get("_prepare")

    def prepare(self: COCOeval, *args: Any, **kwargs: Any) -> Any:
        with usable_ids(self):
            return own(self, *args, **kwargs) if own else super(subclass, self)._prepare(*args, **kwargs)

    return prepare


_HOOKS = {name: getattr(COCOeval, name) for name in ("computeIoU", "computeOks", "evaluateImg", "_prepare")}
_OWN_MATCHING = {"evaluateImg": _HOOKS["evaluateImg"]}
_INHERITED_MATCHING = {"evaluateImg": ReferenceEval.evaluateImg}
