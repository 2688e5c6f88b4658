"""Time the explorer in headless Chromium: from its start to the first view, beside `evaluate`; and then each filter."""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from commands import seconds
from playwright.sync_api import sync_playwright
from run import prepare

VIEWS = {
    "a class": "class=3",
    "a type": "type=poor_localisation",
    "a cell of the matrix": "pair=3-3",
    "a slice": "slice=size=small",
    "crops": "show=crops",
    "another threshold": "threshold=0.3",
    "a threshold of 0, which keeps all": "threshold=0",
    "a class at that threshold": "class=4",
}
SHOW = """async (view) => {
    const { showExamples } = await import("cocobridge/view.js"), start = performance.now();
    showExamples(view);
    while (document.querySelector("#tiles").ariaBusy === "true") await new Promise((next) => setTimeout(next));
    return performance.now() - start;
}"""


def explore(tab, gt, dt):
    """Return the seconds to the first view, and the milliseconds of each further one."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "cocobridge", "explore", gt, dt, "--no-browser", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            tab.goto(re.search(r"http\S+", server.stdout.readline())[0])
            tab.wait_for_selector("#tiles[aria-busy=false]", timeout=0)
            return time.perf_counter() - start, [tab.evaluate(SHOW, view) for view in VIEWS.values()]
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="val")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path(".workloads"), help="where the workloads are kept")
    args = parser.parse_args()
    gt, dt = prepare(args.workload, args.folder)
    ratios, filters = [], []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for _ in range(args.repeats):
            first, later = explore(tab, gt, dt)
            ratios.append(first / seconds("-m", "cocobridge", "evaluate", gt, dt, "--quiet"))
            filters.append(later)
    print(f"The first view takes {statistics.median(ratios):.1f} times `evaluate`.\n\n| View | ms |\n|---|---|")
    for name, times in zip(VIEWS, zip(*filters, strict=True), strict=True):
        print(f"| {name} | {statistics.median(times):.0f} |")


if __name__ == "__main__":
    main()
