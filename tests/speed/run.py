"""Time whole processes in turn beside the peers, check that their AP agrees, and print Markdown tables."""

import argparse
import compileall
import json
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import psutil

HERE = Path(__file__).parent
FAST_PEERS = ("hotcoco", "ultrafast-pycocotools")
SLOW_PEERS = ("faster-coco-eval", "pycocotools")
WORKLOADS = ("val", "dense", "masks", "masks5", "keypoints", "rotated", "lvis", "boundary", "arrays", "val10")
IOU_TYPES = {"masks": "segm", "masks5": "segm", "keypoints": "keypoints", "rotated": "obb", "boundary": "boundary"}
FILES_OF = {"arrays": "val", "boundary": "masks"}
MASK_AP = "cocobridge evaluate --iou-type segm"
"""No fast peer has boundary AP, so it is set against this, whose AP is another."""
TO_ARRAY = (
    "import json, sys, numpy; records = json.load(open(sys.argv[1]));"
    "numpy.save(sys.argv[2], [[r['image_id'], *r['bbox'], r['score'], r['category_id']] for r in records])"
)


def prepare(workload, root):
    """Write the files in another process, which takes its memory with it."""
    folder = root / FILES_OF.get(workload, workload)
    files = [folder / "gt.json", folder / "dt.json"]
    if not files[1].exists():
        subprocess.run([sys.executable, HERE / "workload.py", folder.name, folder], check=True)
    if workload == "arrays":
        files.append(folder / "dt.npy")
        if not files[2].exists():
            subprocess.run([sys.executable, "-c", TO_ARRAY, *files[1:]], check=True)
    return files


def commands(workload, files, peers):
    iou_type = IOU_TYPES.get(workload, "bbox")
    ours = {
        "cocobridge evaluate": ["-m", "cocobridge", "evaluate", *files, "--iou-type", iou_type, "--json", "--quiet"]
    }
    if workload in ("dense", "rotated"):  # By default the cap on detections would be lifted, and the peers keep it.
        ours["cocobridge evaluate"] += ["--max-dets", "100"]
    if workload == "rotated":  # Only one peer scores these, and in a spelling of its own.
        return ours | {
            "hotcoco": [HERE / "contender.py", "hotcoco", "obb", *(f.with_stem(f"{f.stem}_obb") for f in files)]
        }
    command = ours["cocobridge evaluate"]
    if workload == "lvis":
        return {
            "cocobridge evaluate": [*command, "--rules", "lvis"],
            "hotcoco": [HERE / "contender.py", "hotcoco", "lvis", *files],
        }
    if workload == "boundary":
        return ours | {MASK_AP: [*command, "--iou-type", "segm"]}
    libraries = {
        "cocobridge.COCOeval" if name == "cocobridge" else name: [HERE / "contender.py", name, iou_type, *files]
        for name in ("cocobridge", *(peer for peer in peers if workload != "val10" or peer in FAST_PEERS))
    }
    return libraries if workload == "arrays" else ours | libraries


def measure(command):
    """Return seconds and AP."""
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds = time.perf_counter() - start
    report = json.loads(output if output.startswith("{") else output.splitlines()[-1])
    return report.get("seconds", seconds), report["metrics"]["AP"]


def bytes_held(process):
    """Leave out the files in memory that it has mapped, which are counted whole."""
    if sys.platform != "linux":
        return process.memory_info().rss
    kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{process.pid}/smaps_rollup").read_text()))
    return 1024 * (int(kilobytes.get("Pss", 0)) - int(kilobytes.get("Pss_Shmem", 0)))


def peak_megabytes(command):
    """Return the most memory that the process and its children hold together. Looking slows them, so it is not timed.

    Linux gives each its share of a shared page (PSS). Results on their way from a forked worker are counted too.
    """
    peak = 0
    with psutil.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                held = [bytes_held(each) for each in (process, *process.children(recursive=True))]
                files = [each for each in Path(f"/proc/{process.pid}/fd").glob("*") if "memfd:" in str(each.readlink())]
                sizes = {status.st_ino: status.st_size for status in map(Path.stat, files)}
                peak = max(peak, sum(held) + sum(sizes.values()))
    return peak / 2**20


def benchmark(workload, root, peers, repeats):
    """Return the median seconds and megabytes of each contender. The slow peers run once."""
    contenders = commands(workload, prepare(workload, root), peers)
    runs = {name: [] for name in contenders}
    for turn in range(repeats):
        for name, command in contenders.items():
            if turn == 0 or name not in SLOW_PEERS:
                runs[name].append(measure(command))
    scores = {name: measured[0][1] for name, measured in runs.items() if name != MASK_AP}
    if max(scores.values()) - min(scores.values()) > 1e-12:
        sys.exit(f"AP disagrees on {workload}: {scores}")
    return {
        name: [statistics.median(seconds for seconds, _ in measured), peak_megabytes(contenders[name])]
        for name, measured in runs.items()
    }


def print_table(results):
    names = list(dict.fromkeys(name for row in results.values() for name in row))
    print("| seconds, peak MB |", " | ".join(results), "|")
    print("|---" * (len(results) + 1) + "|")
    for name in names:
        label = f"`{name}`" if name.startswith("cocobridge") else f"{name} {version(name)}"
        cells = (f"{row[name][0]:.2f}, {row[name][1]:.0f}" if name in row else "" for row in results.values())
        print(f"| {label} |", " | ".join(cells), "|")
    ratios = []
    for row in results.values():
        ours = next(iter(row.values()))
        ratios.append(
            ", ".join(
                f"{ours[i] / min(row[peer][i] for peer in (*FAST_PEERS, MASK_AP) if peer in row):.2f}" for i in (0, 1)
            )
        )
    print("| **first row over the best peer** |", " | ".join(ratios), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="leave out pycocotools and faster-coco-eval")
    parser.add_argument("--folder", type=Path, default=Path(".workloads"), help="where the workloads are kept")
    args = parser.parse_args()
    # pip compiles the peers as it installs them, but not a checkout.
    compileall.compile_dir(Path(find_spec("cocobridge").origin).parent, quiet=2)
    peers = FAST_PEERS if args.quick else FAST_PEERS + SLOW_PEERS
    print_table({workload: benchmark(workload, args.folder, peers, args.repeats) for workload in args.workloads})


if __name__ == "__main__":
    main()
