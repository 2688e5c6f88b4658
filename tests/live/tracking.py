"""Score folders of tracks with the real TrackEval and py-motmetrics, under our names for the metrics."""

import contextlib
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HOTA = ("HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr")
CLEAR = ("MOTA", "MOTP", "IDSW", "Frag", "MT", "PT", "ML", "CLR_TP", "CLR_FP", "CLR_FN")
IDENTITY = ("IDF1", "IDP", "IDR", "IDTP", "IDFP", "IDFN")
MOTMETRICS = {
    **{name: name.lower() for name in ("MOTA", "MOTP", *IDENTITY)},
    "IDSW": "num_switches",
    "Frag": "num_fragmentations",
    "MT": "mostly_tracked",
    "PT": "partially_tracked",
    "ML": "mostly_lost",
    "TP": "num_detections",
    "FP": "num_false_positives",
    "FN": "num_misses",
}


def by_trackeval(truth, results, rules, module="trackeval"):
    """Return the metrics by sequence, with "COMBINED_SEQ" for all, and then by class."""
    trackeval, truth, results = __import__(module, fromlist=["datasets"]), Path(truth), Path(results)
    quiet = {"PRINT_CONFIG": False}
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


def by_motmetrics(truth, results, *, cleaned=False):
    """Return the combined metrics of its `eval_motchallenge` program, or of `CLEAR_MOT_M`."""
    import motmetrics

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
