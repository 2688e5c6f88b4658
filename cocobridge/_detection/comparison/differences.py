"""How runs on one ground truth differ: in their metrics, and in the objects that they find."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cocobridge._detection.comparison.bootstrap import METRICS, Resampler, resample
from cocobridge._detection.errors.confusion import found_objects
from cocobridge._detection.result import Result
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.verdicts import Verdicts
from cocobridge._model.arrays import Bools, Floats, Ints
from cocobridge._model.columns import GroundTruth
from cocobridge._model.tables import Table, pick, stack

CONFIDENCE = 0.95
FEWEST_IMAGES = 10
"""With objects in fewer images, resamples are too much alike for their spread to support a verdict."""

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Run:
    """One scored run. `kept` marks the detections that reach their score threshold."""

    name: str
    result: Result
    matcher: Matcher
    matches: Matches
    verdicts: Verdicts
    kept: Bools

    @cached_property
    def values(self) -> Floats:
        """`METRICS` by class and then over all classes, exactly as `evaluate` gives them."""
        scored = self.result.to_dict()
        columns = [*scored["per_class"], scored["metrics"] | scored["fixed"]["micro"]]
        return np.array([[column[metric] for column in columns] for metric in METRICS], dtype=np.float64)

    @cached_property
    def match_scores(self) -> Floats:
        """By object: the score of its true positive, whether or not that reaches the threshold, or NaN."""
        scores = np.full(len(self.matcher.gt), np.nan)
        scores[self.verdicts.object[self.verdicts.true]] = self.matcher.detections.score[self.verdicts.true]
        return scores

    @cached_property
    def found(self) -> Bools:
        return found_objects(self.verdicts, self.kept)


def differences(runs: list[Run], resamples: int, seed: int) -> Table:
    """Set each later run against the first: a row per run, metric and label, the last label being all classes."""
    baseline, gt = runs[0], runs[0].matcher.gt
    metric, label = (index.ravel() for index in np.indices(baseline.values.shape))
    bounds = np.full((len(runs) - 1, 2, *baseline.values.shape), np.nan)
    if resamples:
        scores = resample([Resampler(run.matches, run.verdicts, run.kept) for run in runs], resamples, seed)
        bounds = np.array([_interval(each - scores[0]) for each in scores[1:]])
    few = _images_by_label(gt, baseline.verdicts.countable)[label] < FEWEST_IMAGES
    tables = []
    for run, (low, high) in zip(runs[1:], bounds.reshape(len(bounds), 2, -1), strict=True):
        delta = (run.values - baseline.values).ravel()
        tables.append(
            {
                "run": pick([run.name], label * 0),
                "id": pick([*gt.classes.ids, None], label),
                "name": pick([*gt.classes.names, None], label),
                "metric": pick(METRICS, metric),
                "baseline": baseline.values.ravel(),
                "value": run.values.ravel(),
                "delta": delta,
                "low": low,
                "high": high,
                "verdict": _verdicts(delta, low, high, few),
            }
        )
    return stack(tables)


def object_counts(runs: list[Run]) -> Table:
    """Count, for each later run, the objects that it and the baseline both find, only one does, or neither."""
    countable = runs[0].verdicts.countable
    cells = [np.bincount((2 * runs[0].found + run.found)[countable], minlength=4) for run in runs[1:]]
    neither, gained, lost, both = np.array(cells).T
    return {
        "run": pick([run.name for run in runs[1:]]),
        "both": both,
        "gained": gained,
        "lost": lost,
        "neither": neither,
    }


def changed_objects(baseline: Run, run: Run) -> Table:
    """List the objects that one of the two finds and the other misses: the lost first, most confidently found first."""
    gt = baseline.matcher.gt
    rows = np.flatnonzero(baseline.found != run.found)
    score = np.where(run.found, run.match_scores, baseline.match_scores)
    rows = rows[np.lexsort((-score[rows], run.found[rows]))]
    return {
        "run": pick([run.name], rows * 0),
        "change": pick(["lost", "gained"], run.found[rows].astype(np.int64)),
        "image_id": pick(gt.images.ids, gt.image[rows]),
        "file_name": pick(gt.images.file_names, gt.image[rows]),
        "class": pick(gt.classes.names, gt.label[rows]),
        **dict(zip(("x", "y", "width", "height"), gt.boxes_xywh[rows].T, strict=True)),
        "baseline_score": baseline.match_scores[rows],
        "score": run.match_scores[rows],
    }


def _interval(deltas: Floats) -> Floats:
    """Take percentiles over the resamples in which a difference is defined; NaN if there is none."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice", RuntimeWarning)
        return np.asarray(np.nanquantile(deltas, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0))


def _images_by_label(gt: GroundTruth, countable: Bools) -> Ints:
    label, image = np.unique([gt.label[countable], gt.image[countable]], axis=1)
    return np.append(np.bincount(label, minlength=len(gt.classes)), len(np.unique(image)))


def _verdicts(delta: Floats, low: Floats, high: Floats, few_images: Bools) -> NDArray[np.object_]:
    fits = {
        "undefined": np.isnan(delta),
        "not tested": np.isnan(low),
        "same": np.abs([delta, low, high]).max(axis=0) < _ROUNDING,
        "too few images": few_images,
        "better": (low > _ROUNDING) & (delta > 0),
        "worse": (high < -_ROUNDING) & (delta < 0),
    }
    return np.select(list(fits.values()), list(fits), "no clear difference").astype(object)
