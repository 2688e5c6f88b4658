"""How runs on one ground truth differ: in their metrics, and in the objects that they find."""

import numpy as np
from numpy.typing import NDArray

from cocobridge._detection.comparison import bootstrap
from cocobridge._detection.comparison.bootstrap import FEWEST_IMAGES, METRICS, Resampler
from cocobridge._detection.errors.rows import identity_columns
from cocobridge._detection.evaluation import Evaluation
from cocobridge._model.arrays import Bools, Floats
from cocobridge._model.tables import Table, pick, stack

_ROUNDING = 1e-12


def differences(runs: list[Evaluation], resamples: int, seed: int) -> Table:
    """Set each later run against the first: a row per run, metric and label, the last label being all classes."""
    baseline, gt = runs[0], runs[0].gt
    before, *later = map(_values, runs)
    metric, label = (index.ravel() for index in np.indices(before.shape))
    bounds = np.full((len(runs) - 1, 2, *before.shape), np.nan)
    images = bootstrap.images_with_objects(baseline)
    if resamples:
        scores = bootstrap.resample([Resampler(run) for run in runs], resamples, seed)
        for run, column in np.ndindex(len(later), len(images)):
            apart = scores[run + 1, ..., column] - scores[0, ..., column]
            bounds[run, ..., column] = bootstrap.interval(apart, int(images[column]))
    few = images[label] < FEWEST_IMAGES
    tables = []
    for run, values, (low, high) in zip(runs[1:], later, bounds.reshape(len(bounds), 2, -1), strict=True):
        delta = (values - before).ravel()
        low[np.isnan(delta)] = high[np.isnan(delta)] = np.nan
        tables.append(
            {
                "run": pick([run.name] * len(label)),
                "id": pick([*gt.classes.ids, None], label),
                "name": pick([*gt.classes.names, None], label),
                "metric": pick(METRICS, metric),
                "baseline": before.ravel(),
                "value": values.ravel(),
                "delta": delta,
                "low": low,
                "high": high,
                "verdict": verdicts(delta, low, high, few),
            }
        )
    return stack(tables)


def object_counts(runs: list[Evaluation]) -> Table:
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


def changed_objects(baseline: Evaluation, run: Evaluation) -> Table:
    """List the objects that one of the two finds and the other misses: the lost first, most confidently found first."""
    gt = baseline.gt
    rows = np.flatnonzero(baseline.found != run.found)
    before, after = _match_scores(baseline), _match_scores(run)
    score = np.where(run.found, after, before)
    rows = rows[np.lexsort((-score[rows], run.found[rows]))]
    return {
        "run": pick([run.name] * len(rows)),
        "change": pick(["lost", "gained"], run.found[rows].astype(np.int64)),
        **identity_columns(gt, gt, rows),
        "baseline_score": before[rows],
        "score": after[rows],
    }


def _values(run: Evaluation) -> Floats:
    """Return `METRICS` by class and then over all classes, exactly as `evaluate` gives them."""
    scored = run.result.to_dict()
    columns = [*scored["per_class"], scored["metrics"] | scored["fixed"]["micro"]]
    return np.array([[column[metric] for column in columns] for metric in METRICS], dtype=np.float64)


def _match_scores(run: Evaluation) -> Floats:
    """Return, by object, the score of its true positive, whether or not that reaches the threshold, or NaN."""
    scores, true = np.full(len(run.gt), np.nan), run.verdicts.true
    scores[run.verdicts.object[true]] = run.predictions.score[true]
    return scores


def verdicts(delta: Floats, low: Floats, high: Floats, few_images: Bools) -> NDArray[np.object_]:
    fits = {
        "undefined": np.isnan(delta),
        "not tested": np.isnan(low),
        "same": np.abs([delta, low, high]).max(axis=0) < _ROUNDING,
        "too few images": few_images,
        "better": (low > _ROUNDING) & (delta > 0),
        "worse": (high < -_ROUNDING) & (delta < 0),
    }
    return np.select(list(fits.values()), list(fits), "no clear difference").astype(object)
