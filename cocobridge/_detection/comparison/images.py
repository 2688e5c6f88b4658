"""How each image fares in one run against another."""

import numpy as np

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

    fp, baseline_fp, stayed = tally(after.image), tally(before.image), tally(after.image[same])
    table = {
        "gained": tally(gt.image[run.found & ~baseline.found]),
        "lost": tally(gt.image[baseline.found & ~run.found]),
        "new_fp": fp - stayed,
        "fixed_fp": baseline_fp - stayed,
    }
    harm = table["lost"] + table["new_fp"] - table["gained"] - table["fixed_fp"]
    rows = np.argsort(-harm, kind="stable")
    rows = rows[sum(table.values(), harm * 0)[rows] > 0]
    table |= {"baseline_fp": baseline_fp, "fp": fp}
    for prefix, each in (("baseline_", baseline), ("", run)):
        table[f"{prefix}fn"] = tally(gt.image[each.verdicts.countable & ~each.found])
    return {
        "run": pick([run.name], rows * 0),
        "image_id": pick(gt.images.ids, rows),
        "file_name": pick(gt.images.file_names, rows),
        **{name: column[rows] for name, column in table.items()},
    }
