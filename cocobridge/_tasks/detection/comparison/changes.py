"""The objects and the images on which runs on one ground truth differ."""

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.tables import Table, pick, stack
from cocobridge._geometry.bbox import Boxes
from cocobridge._tasks.detection.drift.pairing import closest
from cocobridge._tasks.detection.errors.rows import identity_columns
from cocobridge._tasks.detection.errors.weak_slices import counts_by_image
from cocobridge._tasks.detection.evaluation import Evaluation


def changes(runs: list[Evaluation]) -> dict[str, Table]:
    """Return the tables that detection adds to a comparison."""
    baseline, *later = runs
    return {
        "objects": object_counts(runs),
        "changed_objects": stack([changed_objects(baseline, run) for run in later]),
        "per_image": stack([changed_images(baseline, run) for run in later]),
    }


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


def changed_images(baseline: Evaluation, run: Evaluation) -> Table:
    """List the images on which anything changed, the most harmed first.

    A false positive is the same one in both runs if class and image agree and the boxes overlap by half.
    """
    gt = baseline.gt
    before, after = (each.predictions.take(each.kept & each.verdicts.false) for each in (baseline, run))
    same = closest(gt, before, after, Boxes(), 0.5, any_class=False).new

    def tally(image: Ints) -> Ints:
        return np.bincount(image, minlength=len(gt.images))

    (objects, baseline_tp, baseline_fp), (_, tp, fp) = counts_by_image(baseline), counts_by_image(run)
    gained, lost = tally(gt.image[run.found & ~baseline.found]), tally(gt.image[baseline.found & ~run.found])
    stayed = tally(after.image[same])
    new_fp, fixed_fp = fp - stayed, baseline_fp - stayed
    table = {
        "run": pick([run.name] * len(gt.images)),
        "image_id": pick(gt.images.ids),
        "file_name": pick(gt.images.file_names),
        "gained": gained,
        "lost": lost,
        "new_fp": new_fp,
        "fixed_fp": fixed_fp,
        "baseline_fp": baseline_fp,
        "fp": fp,
        "baseline_fn": objects - baseline_tp,
        "fn": objects - tp,
    }
    rows = np.argsort(gained + fixed_fp - lost - new_fp, kind="stable")
    rows = rows[(gained + fixed_fp + lost + new_fp)[rows] > 0]
    return {name: column[rows] for name, column in table.items()}


def _match_scores(run: Evaluation) -> Floats:
    """Return, by object, the score of its true positive, whether or not that reaches the threshold, or NaN."""
    scores, true = np.full(len(run.gt), np.nan), run.verdicts.true
    scores[run.verdicts.object[true]] = run.predictions.score[true]
    return scores
