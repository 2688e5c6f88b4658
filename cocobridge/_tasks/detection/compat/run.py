"""One call of `COCOeval.evaluate` on the engine."""

from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.errors import InputError
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._tasks.detection.compat.arrays import geometry_of, rules_of, shape_of
from cocobridge._tasks.detection.compat.ids import as_matches
from cocobridge._tasks.detection.compat.records import Ids, match_records
from cocobridge._tasks.detection.compat.selection import UnfitError, select


class EngineRun:
    """An evaluation on our engine. It raises `UnfitError` for any input that it would not reproduce exactly."""

    def __init__(self, evaluator: Any) -> None:
        self.params = params = evaluator.params
        self._coco_gt, self._keeps_faults = evaluator.cocoGt, bool(evaluator._kept_faults)
        if not _is_ordinary(params):
            raise UnfitError
        self.selection = chosen = select(evaluator)
        geometry = geometry_of(params)
        geometry.check(chosen.gt, chosen.detections, "set params.kpt_oks_sigmas")
        self.matcher = Matcher(chosen.gt, chosen.detections, geometry)
        try:
            self.matches = self.matcher.match(rules_of(params))
        except InputError as error:
            raise UnfitError from error

    def matches_as_counted(self) -> Matches:
        """Return the matches. Under `patch`, a match with the id 0 does not count, unless that object is ignored."""
        matches, ids = self.matches, self.selection.object_ids
        if not self._keeps_faults or ids is None or {0, "0"}.isdisjoint(ids):
            return matches
        zero = np.array([key in (0, "0") for key in ids])[matches.gt.record] & matches.countable
        return replace(matches, matched=matches.matched & ~zero[:, None, matches.pairs.object])

    def records(self) -> list[Any]:
        chosen = self.selection
        object_ids, detection_ids = chosen.object_ids, chosen.detection_ids
        if object_ids is None:
            object_ids = [annotation["id"] for annotation in self._coco_gt.dataset["annotations"]]
        last = int(chosen.detections.record.max(initial=0)) + 1
        found_ids = range(1, last + 1) if detection_ids is None else detection_ids
        objects, found = (
            Ids(ids, np.array(ids, dtype=np.float64) if self._keeps_faults else as_matches(ids))
            for ids in (object_ids, found_ids)
        )
        return match_records(self.matches, self.params, objects, found)


def _is_ordinary(params: Any) -> bool:
    thresholds, grid = np.asarray(params.iouThrs), np.asarray(params.recThrs)
    lists = (params.imgIds, params.catIds, thresholds, grid, params.areaRng, params.maxDets)
    return bool(
        all(len(each) for each in lists)
        and shape_of(params)
        and params.useCats in (0, 1)
        # Without categories, pycocotools finds no keypoint pairs, and takes a repeated category's objects twice.
        and (params.useCats or (shape_of(params) != "keypoints" and len(set(params.catIds)) == len(params.catIds)))
        and all(isinstance(cap, int | np.integer) and cap >= 0 for cap in params.maxDets)
        and np.isfinite(thresholds).all()
        and (thresholds.dtype == np.float64 or thresholds.max() < 1)
        and (np.diff(grid, prepend=-1e6, append=1e6) >= 0).all()
        and not np.isnan(np.asarray(params.areaRng, dtype=np.float64)).any()
        and len(getattr(params, "kpt_oks_sigmas", ())) != 1
    )
