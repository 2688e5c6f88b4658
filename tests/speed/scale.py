"""Score 5 to 50 million detections in shards on a Dask cluster on this machine, and print time and memory.

Each shard is the `val` workload on images of its own, with its scores shaken. They take 4.3 GB of disk meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from run import prepare

SHARDS_A_MILLION = 2
WHOLE = "from cocobridge._core import limits; limits.SHARD_BYTES_AT_ONCE = 2**60; import cocobridge.__main__"


def write(gt_path, dt_path, scratch, millions):
    import msgspec
    import numpy as np

    record = msgspec.defstruct("Record", ["image_id", "category_id", "bbox", "score"])
    gt, records = json.loads(gt_path.read_text()), msgspec.json.decode(dt_path.read_bytes(), type=list[record])
    step, scores, rng = len(gt["images"]), np.array([each.score for each in records]), np.random.default_rng(0)
    for each in gt["annotations"]:
        del each["segmentation"]
    images, objects = [], []
    for shard in range(max(millions) * SHARDS_A_MILLION):
        for each, score in zip(records, (scores * rng.uniform(0.9, 1, len(scores))).round(5).tolist(), strict=True):
            each.image_id, each.score = each.image_id % step + shard * step, score
        (scratch / f"{shard}.json").write_bytes(msgspec.json.encode(records))
        ids = range(shard * step, (shard + 1) * step)
        images += [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in ids]
        first = shard * len(gt["annotations"])
        moved = (a | {"id": first + a["id"], "image_id": ids[a["image_id"] % step]} for a in gt["annotations"])
        objects.append(msgspec.Raw(msgspec.json.encode(list(moved))[1:-1]))
        if (size := (shard + 1) / SHARDS_A_MILLION) in millions:
            whole = gt | {"images": images, "annotations": objects}
            (scratch / f"gt-{size:g}.json").write_bytes(msgspec.json.encode(whole))
            (scratch / f"{size:g}").mkdir()
            for each in range(shard + 1):
                (scratch / f"{size:g}/{each}.json").symlink_to(scratch / f"{each}.json")


def measure(command, workers=()):
    """Return the result and a row's cells: seconds, CPU seconds, and peak MB of the client and the largest worker."""

    def spent():
        return sum(sum(each.cpu_times()[:2]) for each in workers)

    start, before, peak = time.perf_counter(), spent(), 0
    with tempfile.TemporaryFile() as output:
        client = subprocess.Popen([sys.executable, *command, "--json", "--quiet"], stdout=output)
        while not (ended := os.wait4(client.pid, os.WNOHANG))[0]:
            peak = max([peak, *(each.memory_info().rss for each in workers)])
            time.sleep(0.05)
        _, status, usage = ended
        if status:
            sys.exit(f"failed: {command}")
        output.seek(0)
        cpu = (usage.ru_utime + usage.ru_stime, spent() - before)
        cells = (time.perf_counter() - start, *cpu, usage.ru_maxrss / 2**10, peak / 2**20)
        return json.load(output), " | ".join(f"{cell:,.0f}" for cell in cells)


def main():
    from concurrent.futures import ProcessPoolExecutor

    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=int, default=[5, 10, 20, 50])
    parser.add_argument("--check", type=int, default=20, help="also score this size whole, and compare the results")
    parser.add_argument("--folder", type=Path, default=Path(".workloads"), help="where the workloads are kept")
    args = parser.parse_args()
    files = prepare("val", args.folder)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory(dir=args.folder.absolute()) as scratch:
        with ProcessPoolExecutor(1) as aside:  # A child's peak memory starts at its parent's.
            aside.submit(write, *files, Path(scratch), args.millions).result()
        with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **loopback) as cluster:
            with Client(cluster) as client:
                workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
            print("| Detections | Seconds | Client, CPU s | Workers, CPU s | Client, MB | Largest worker, MB |")
            print("|---" * 6 + "|")
            for size in sorted(args.millions):
                words = ["evaluate", f"{scratch}/gt-{size}.json", f"{scratch}/{size}"]
                result, cells = measure(["-m", "cocobridge", *words, "--scheduler", cluster.scheduler_address], workers)
                print(f"| {size} million | {cells} |", flush=True)
                if size == args.check:
                    whole, cells = measure(["-c", WHOLE, *words, "--workers", "1"])
                    if whole != result:
                        sys.exit(f"The results differ in {[key for key in whole if whole[key] != result[key]]}.")
                    print(f"| The same, held whole by one process | {cells} |", flush=True)


if __name__ == "__main__":
    main()
