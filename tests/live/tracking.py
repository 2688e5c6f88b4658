"""Score generated tracks with the real TrackEval and py-motmetrics, under our names for the metrics.

`python -m tests.live.tracking` rewrites fixtures/tracking.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import motmetrics
import numpy as np

from tests.live.trackeval_metrics import by_trackeval
from tests.tasks.tracks import REFERENCES, STORED_SEEDS, save_kitti, save_mot

MOTMETRICS = {
    **{name: name.lower() for name in ("MOTA", "MOTP", "IDF1", "IDP", "IDR")},
    "IDSW": "num_switches",
    "Frag": "num_fragmentations",
    "MT": "mostly_tracked",
    "PT": "partially_tracked",
    "ML": "mostly_lost",
    "FP": "num_false_positives",
    "FN": "num_misses",
}


def by_motmetrics(truth, results, *, cleaned=False):
    """Return the combined metrics of its `eval_motchallenge` program, or of `CLEAR_MOT_M`."""
    vars(np).setdefault("asfarray", lambda values: np.asarray(values, float))  # NumPy 2 has removed it.
    accumulators = []
    for path in sorted(Path(truth).glob("*/gt/gt.txt")):
        found = motmetrics.io.loadtxt(Path(results, f"{path.parts[-3]}.txt"))
        if cleaned:
            info = str(path.parents[1] / "seqinfo.ini")
            accumulators.append(motmetrics.utils.CLEAR_MOT_M(motmetrics.io.loadtxt(path), found, info)[0])
        else:
            true = motmetrics.io.loadtxt(path, min_confidence=1)
            accumulators.append(motmetrics.utils.compare_to_groundtruth(true, found))
    table = motmetrics.metrics.create().compute_many(accumulators, list(MOTMETRICS.values()), generate_overall=True)
    return {name: float(table.loc["OVERALL", key]) for name, key in MOTMETRICS.items()}


def references(folder, seeds, harm=0.3):
    """Score generated tracks by all rules. py-motmetrics gets them without ties, which its solver would decide."""
    ours, plain = save_mot(folder / "mot", seeds, harm), save_mot(folder / "untied", seeds, harm, jitter=0.01)
    return {
        **{rules: by_trackeval(*ours, rules) for rules in ("mot15", "mot17", "mot20")},
        "kitti": by_trackeval(*save_kitti(folder / "kitti", seeds, harm), "kitti"),
        "motmetrics": by_motmetrics(*plain),
        "motmetrics-cleaned": by_motmetrics(*plain, cleaned=True),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        figures = references(Path(temporary), STORED_SEEDS)
    save_mot(REFERENCES.parent, STORED_SEEDS[:2])
    lines = ",\n".join(f"{json.dumps(rules)}: {json.dumps(each)}" for rules, each in figures.items())
    REFERENCES.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
