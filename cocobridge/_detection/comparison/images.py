"""How each image fares in one run against another."""

import numpy as np

from cocobridge._detection.errors.per_image import counts_by_image
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.matching import Matcher
from cocobridge._engine.regrouping import as_objects
from cocobridge._engine.verdicts import judge
from cocobridge._geometry.bbox import Boxes
from cocobridge._model.arrays import Ints
from cocobridge._model.tables import Table, pick


def changed_images(baseline: Evaluation, run: Evaluation) -> Table:
    """List the images on which anything changed, the most harmed first.

    A false positive is the same one in both runs if class and image agree and the boxes overlap by half.
    """
    gt = baseline.gt
    before, after = (each.predictions.take(each.kept & each.verdicts.false) for each in (baseline, run))
    same = judge(Matcher(as_objects(before, gt), after, Boxes()), 0.5).true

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
