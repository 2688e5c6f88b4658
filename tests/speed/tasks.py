"""Time semantic and panoptic segmentation beside hotcoco, and restoration beside scikit-image, as whole processes."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from run import peak_megabytes

WIDTH, HEIGHT, CLASSES, THINGS, SEGMENTS = 640, 480, 133, 80, 24
PAIRS = {"semantic": 2000, "panoptic": 2000, "restore": 200}
PEERS = {
    "semantic": f"""
from hotcoco import semantic
scorer = semantic.SemanticEval({CLASSES})
scorer.update_folders(truth, found)
print(scorer.report()["metrics"]["mIoU"])""",
    "panoptic": """
from hotcoco import panoptic
print(panoptic.pq_compute(truth + ".json", found + ".json")["All"]["pq"])""",
    "restore": """
import os, numpy
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
values = []
for name in os.listdir(truth):
    pair = [numpy.asarray(Image.open(f"{folder}/{name}")) for folder in (truth, found)]
    peak_signal_noise_ratio(*pair)
    values.append(structural_similarity(*pair, channel_axis=2, gaussian_weights=True, use_sample_covariance=False))
print(numpy.mean(values))""",
}
PEER_NAMES = {"semantic": "hotcoco", "panoptic": "hotcoco", "restore": "scikit-image"}
HEADLINES = {"semantic": "mIoU", "panoptic": "PQ", "restore": "SSIM"}
WITH_PILLOW = "import runpy, sys; sys.modules['kornia_rs'] = None; runpy.run_module('cocobridge')"


def write_workload(task, pairs, folder):
    """Each image is a background under polygons. A prediction moves their corners, and gets some classes wrong."""
    import numpy as np
    from PIL import Image, ImageDraw, ImageFilter

    random, listed = np.random.default_rng(0), {"gt": [], "found": []}
    for side in listed:
        (folder / side).mkdir(parents=True, exist_ok=True)
    for number in range(pairs):
        angles = np.sort(random.uniform(0, 2 * np.pi, (SEGMENTS, 20)))
        radii = np.sort(random.uniform(15, 160, SEGMENTS))[::-1, None] * random.uniform(0.7, 1, angles.shape)
        corners = (
            random.random((SEGMENTS, 1, 2)) * (WIDTH, HEIGHT)
            + np.dstack([np.cos(angles), np.sin(angles)]) * radii[..., None]
        )
        classes, ids = random.integers(CLASSES, size=SEGMENTS + 1), random.choice(2**24 - 1, SEGMENTS + 1, False) + 1
        for side, annotations in listed.items():
            if side == "found":
                corners = corners + random.normal(0, 3, corners.shape)
                classes = np.where(random.random(len(classes)) < 0.15, random.permutation(classes), classes)
            canvas = Image.new("L", (WIDTH, HEIGHT))
            for segment, polygon in enumerate(corners, 1):
                ImageDraw.Draw(canvas).polygon(polygon.ravel().tolist(), fill=segment)
            segments = np.asarray(canvas)
            if task == "semantic":
                image = Image.fromarray(classes.astype(np.uint8)[segments])
            else:
                image = Image.fromarray((ids[:, None] >> (0, 8, 16) & 255).astype(np.uint8)[segments])
            if task == "restore":
                grain = random.normal(0, 3, (HEIGHT, WIDTH, 3))
                image = Image.fromarray((image.filter(ImageFilter.GaussianBlur(2)) + grain).clip(0, 255).astype("u1"))
            image.save(folder / side / f"{number:06}.png")
            areas = zip(ids.tolist(), classes.tolist(), np.bincount(segments.ravel()).tolist(), strict=False)
            info = [{"id": key, "category_id": c + 1, "area": area, "iscrowd": 0} for key, c, area in areas if area]
            annotations.append({"image_id": number, "file_name": f"{number:06}.png", "segments_info": info})
    images = [{"id": n, "file_name": f"{n:06}.jpg", "width": WIDTH, "height": HEIGHT} for n in range(pairs)]
    categories = [{"id": n + 1, "name": f"class{n}", "isthing": int(n < THINGS)} for n in range(CLASSES)]
    for side, annotations in listed.items() if task == "panoptic" else ():
        whole = {"images": images, "annotations": annotations, "categories": categories}
        (folder / f"{side}.json").write_text(json.dumps(whole))
    (folder / "done").touch()


def measure(command, headline):
    """Return seconds, CPU seconds and the headline figure."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {command}")
    value = json.loads(output)["metrics"][headline] if output.startswith("{") else float(output.splitlines()[-1])
    return seconds, usage.ru_utime + usage.ru_stime, value


def benchmark(task, pairs, root, repeats):
    folder = root / f"{task}-{pairs}"
    if not (folder / "done").exists():
        subprocess.run([sys.executable, __file__, task, "--pairs", str(pairs), "--folder", root, "--write"], check=True)
    files = [folder / "gt", folder / "found"]
    words = ["evaluate", *files, "--task", task, "--json", "--quiet"]
    commands = {
        PEER_NAMES[task]: ["-c", f"import sys; _, truth, found = sys.argv{PEERS[task]}", *files],
        "cocobridge": ["-m", "cocobridge", *words],
        "cocobridge with Pillow alone": ["-c", WITH_PILLOW, *words],
    }
    turns = [[measure(command, HEADLINES[task]) for command in commands.values()] for _ in range(repeats)]
    medians = [[statistics.median(column) for column in zip(*runs, strict=True)] for runs in zip(*turns, strict=True)]
    if max(row[2] for row in medians) - min(row[2] for row in medians) > 1e-9:
        sys.exit(f"{HEADLINES[task]} disagrees: {[row[2] for row in medians]}")
    for name, (seconds, cpu, _) in zip(commands, medians, strict=True):
        cells = f"{seconds:.2f} | {cpu:.2f} | {peak_megabytes(commands[name]):.0f} | {seconds / medians[0][0]:.2f}"
        print(f"| {task} | {pairs:,} | {name} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(PAIRS), help=f"any of {', '.join(PAIRS)}")
    parser.add_argument("--pairs", type=int, nargs="+", help="several sizes show how memory grows")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path(".workloads"), help="where the workloads are kept")
    parser.add_argument("--write", action="store_true", help="only write the files")
    args = parser.parse_args()
    if not args.write:
        print(
            "| Task | Pairs | Program | Seconds | CPU seconds | Peak MB | Time over the peer's |\n" + "|---" * 7 + "|"
        )
    for task in args.tasks:
        for pairs in args.pairs or [PAIRS[task]]:
            if args.write:
                write_workload(task, pairs, args.folder / f"{task}-{pairs}")
            else:
                benchmark(task, pairs, args.folder, args.repeats)


if __name__ == "__main__":
    main()
