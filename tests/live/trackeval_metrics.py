"""Score folders of tracks with the real TrackEval. The benchmark times this, so it imports nothing else."""

import contextlib
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trackeval

HOTA = ("HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr")
CLEAR = ("MOTA", "MOTP", "IDSW", "Frag", "MT", "PT", "ML", "CLR_TP", "CLR_FP", "CLR_FN")
IDENTITY = ("IDF1", "IDP", "IDR", "IDTP", "IDFP", "IDFN")


def by_trackeval(truth, results, rules):
    """Return the metrics by sequence, with "COMBINED_SEQ" for all, and then by class."""
    truth, results, quiet = Path(truth), Path(results), {"PRINT_CONFIG": False}
    with TemporaryDirectory() as output, contextlib.redirect_stdout(io.StringIO()):
        config = quiet | {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(results.parent), "OUTPUT_FOLDER": output}
        config |= {"TRACKERS_TO_EVAL": [results.name], "TRACKER_SUB_FOLDER": ""}
        if rules == "kitti":
            dataset = trackeval.datasets.Kitti2DBox(config)
        else:
            names = dict.fromkeys(path.parent.name for path in sorted(truth.glob("*/seqinfo.ini")))
            config |= {"BENCHMARK": rules.upper(), "SKIP_SPLIT_FOL": True, "SEQ_INFO": names}
            dataset = trackeval.datasets.MotChallenge2DBox(config)
        off = ("PRINT_RESULTS", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES", "LOG_ON_ERROR")
        evaluator = trackeval.Evaluator(quiet | dict.fromkeys(off))
        metrics = [
            trackeval.metrics.HOTA(),
            trackeval.metrics.CLEAR(quiet | {}),
            trackeval.metrics.Identity(quiet | {}),
        ]
        scored = evaluator.evaluate([dataset], metrics)[0][dataset.get_name()][results.name]
    groups = {"HOTA": HOTA, "CLEAR": CLEAR, "Identity": IDENTITY}
    return {
        sequence: {
            name: {key.removeprefix("CLR_"): float(np.mean(own[kind][key])) for kind in groups for key in groups[kind]}
            for name, own in classes.items()
        }
        for sequence, classes in scored.items()
    }
