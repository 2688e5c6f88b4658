"""Time the other commands on the `val` workload, each as a whole process beside `evaluate`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run import prepare

JITTER = """
import json, random, sys
random.seed(0)
records = json.load(open(sys.argv[1]))
for record in records:
    record["bbox"][0] = round(record["bbox"][0] + random.gauss(0, 1), 3)
json.dump(records, open(sys.argv[2], "w"))
"""
ROWS = "import sys, cocobridge; found = cocobridge.errors(*sys.argv[1:3]); found.detections, found.objects"
WITHOUT_CHECKS = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from cocobridge._tasks.detection import loading as inputs
from cocobridge.__main__ import run_as_process
inputs.diagnose = lambda *_: []
run_as_process()
"""


def seconds(*command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def print_table(gt, dt, scratch, repeats):
    other, page = scratch / "other.json", scratch / "report.html"
    seconds("-c", JITTER, dt, other)
    program, output = ("-m", "cocobridge"), ("--json", "--quiet")
    sites = scratch / "sites.csv"
    sites.write_text(
        "image_id,site\n" + "".join(f"{i['id']},site {i['id'] % 20}\n" for i in json.loads(gt.read_text())["images"])
    )
    slices = ("--attributes", sites, "--by", "site", "--resamples", "0")
    commands = {
        "`evaluate` without its checks": ("-c", WITHOUT_CHECKS, "evaluate", gt, dt),
        "`diff --against mmdet`": (*program, "diff", gt, dt, "--against", "mmdet"),
        "`diff --against ultralytics@8.4.36`": (*program, "diff", gt, dt, "--against", "ultralytics@8.4.36"),
        "`tune`": (*program, "tune", gt, dt),
        "`errors`": (*program, "errors", gt, dt),
        "`errors(...).detections` and `.objects`": ("-c", ROWS, gt, dt),
        "`evaluate --by`, 20 slices of images, no intervals": (*program, "evaluate", gt, dt, *slices),
        "`audit`": (*program, "audit", gt, dt),
        "`calibrate`": (*program, "calibrate", gt, dt),
        "`report`": (*program, "report", gt, dt, "-o", page),
        "`compare`, two runs, 1,000 resamples": (*program, "compare", gt, dt, other),
    }
    print("| Command | Time, as a multiple of `evaluate` |\n|---|---|")
    for name, command in commands.items():
        ratios = [seconds(*command, *output) / seconds(*program, "evaluate", gt, dt, *output) for _ in range(repeats)]
        print(f"| {name} | {statistics.median(ratios):.2f} |")
    print(f"\nThe report takes {page.stat().st_size / 1e6:.1f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--folder", type=Path, default=Path(".workloads"), help="where the workloads are kept")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(*prepare("val", args.folder), Path(scratch), args.repeats)


if __name__ == "__main__":
    main()
