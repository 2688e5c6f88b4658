"""Time tracking beside TrackEval and motrics, as whole processes, and check that the metrics are TrackEval's.

Each FOLDER is named after its rules, mot17 or mot20. It has `gt/SEQUENCE` and `trackers/tracker/data/SEQUENCE.txt`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TRACKEVAL = """
from tests.live.trackeval_metrics import by_trackeval
metrics = by_trackeval(truth, results, rules)["COMBINED_SEQ"]["pedestrian"]"""
MOTRICS = """
import os, motrics
metrics = dict.fromkeys(["IDSW", "Frag", "TP", "FP", "FN", "IDTP"], 0)
for name in sorted(os.listdir(results)):
    true = motrics.load_motchallenge_gt(f"{truth}/{name[:-4]}/gt/gt.txt")
    found = motrics.load_motchallenge(f"{results}/{name}")
    kept = motrics.preprocess_motchallenge(true, found, benchmark=rules.upper())
    scored = motrics.evaluate(motrics.Frames(*kept[:2]), motrics.Frames(*kept[2:]))
    clear = scored.clear
    counts = clear.num_switches, clear.frag, clear.num_matches, clear.num_false_positives, clear.num_misses
    for key, count in zip(metrics, (*counts, scored.identity.idtp)):
        metrics[key] += count"""


def peer(code, *arguments):
    start, end = "import json, sys; _, truth, results, rules = sys.argv", "print(json.dumps({'metrics': metrics}))"
    return ["-c", f"{start}{code}\n{end}", *arguments]


def measure(command):
    """Return seconds, CPU seconds and peak megabytes, and then the metrics. Every program runs as one process."""
    start, environment = time.perf_counter(), os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, cwd=ROOT, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    costs = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**10
    return *costs, json.loads(output)["metrics"]


def benchmark(folder, repeats):
    rules, files = folder.name, [folder / "gt", folder / "trackers/tracker/data"]
    commands = {
        "TrackEval": peer(TRACKEVAL, *files, rules),
        "motrics": peer(MOTRICS, *files, rules),
        "cocobridge": ["-m", "cocobridge", "evaluate", *files, "--task", "track", "--json", "--quiet", "--workers=1"],
    }
    runs = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(measure(command))
    medians = {name: [statistics.median(run[at] for run in own) for at in range(3)] for name, own in runs.items()}
    expected = runs["TrackEval"][0][3]
    for name, costs in medians.items():
        metrics, shares = runs[name][0][3], zip(costs, medians["TrackEval"], (2, 2, 0), strict=True)
        wrong = [key for key, value in metrics.items() if abs(value - expected[key]) > 1e-12]
        cells = [f"{own:.{decimals}f} ({own / theirs:.2f})" for own, theirs, decimals in shares]
        cells.append("; ".join(f"{key} {metrics[key]:g}, not {expected[key]:g}" for key in wrong) or "none")
        print(f"| {rules} | {name} | {' | '.join(cells)} |", flush=True)
        if wrong and name == "cocobridge":
            sys.exit("The metrics are not TrackEval's.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    # The peers were compiled when they were installed.
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "cocobridge"], check=True)
    print("| Workload | Program | Seconds | CPU seconds | Peak MB | Differences from TrackEval |\n" + "|---" * 6 + "|")
    for folder in args.folders:
        benchmark(folder.resolve(), args.repeats)


if __name__ == "__main__":
    main()
