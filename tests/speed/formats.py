"""Time `evaluate` on the same detections in each format, and `convert`, each as a whole process beside JSON."""

import argparse
import compileall
import io
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from pathlib import Path

CASES = {"json": "dt.json", "csv": "dt.csv", "yolo": "labels", "convert": "dt.json", "pth": "instances_predictions.pth"}
PER_IMAGE = 100


def write_files(folder, detections):
    """The `val` workload at another size. The `.pth` has half of the images, and ground truth of its own."""
    import workload

    workload.SHAPES["formats"] = (detections // PER_IMAGE, *workload.SHAPES["val"][1:])
    workload.main("formats", folder)
    by_image = defaultdict(list)
    for record in json.loads((folder / "dt.json").read_text()):
        by_image[record["image_id"]].append((record["category_id"] - 1, record["bbox"], record["score"]))
    (folder / "labels").mkdir(exist_ok=True)
    with (folder / "dt.csv").open("w") as table:
        table.write("image,class,xmin,ymin,xmax,ymax,score\n")
        for image, rows in by_image.items():
            lines = []
            for label, (x, y, w, h), score in rows:
                table.write(f"{image:012}.jpg,class{label + 1},{x},{y},{x + w:.3f},{y + h:.3f},{score}\n")
                across, down = workload.WIDTH, workload.HEIGHT
                box = ((x + w / 2) / across, (y + h / 2) / down, w / across, h / down)
                lines.append(f"{label} {' '.join(f'{value:g}' for value in box)} {score}\n")
            (folder / "labels" / f"{image:012}.txt").write_text("".join(lines))
    saved = [
        {
            "image_id": image,
            "instances": [{"image_id": image, "category_id": c, "bbox": box, "score": s} for c, box, s in rows],
        }
        for image, rows in list(by_image.items())[: len(by_image) // 2]
    ]
    write_half(folder)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(saved, 2))
    (folder / CASES["pth"]).write_bytes(packed.getvalue())


def write_half(folder):
    gt = json.loads((folder / "gt.json").read_text())
    gt["images"] = gt["images"][: len(gt["images"]) // 2]
    gt["annotations"] = [record for record in gt["annotations"] if record["image_id"] <= len(gt["images"])]
    (folder / "half.json").write_text(json.dumps(gt))


def measure(case, folder, scratch, checkout=None):
    """Return seconds, CPU seconds, peak megabytes and AP."""
    words = ["convert", "-o", scratch / "out.json"] if case == "convert" else ["evaluate"]
    command = [
        sys.executable,
        "-m",
        "cocobridge",
        *words,
        folder / ("half.json" if case == "pth" else "gt.json"),
        folder / CASES[case],
        "--json",
        "--quiet",
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=checkout) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {command}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, usage.ru_utime + usage.ru_stime, megabytes, json.loads(output).get("metrics", {}).get("AP", 0)


def print_table(medians, detections):
    print("| Input | Detections | Seconds | CPU seconds | Peak MB | Time over JSON | Memory over JSON |")
    print("|---" * 7 + "|")
    base = medians["json", None]
    for (case, checkout), (seconds, cpu, megabytes, _) in medians.items():
        name = f"{case}, in {checkout.name}" if checkout else case
        count = detections // 2 if case == "pth" else detections
        cells = f"{seconds:.2f} | {cpu:.2f} | {megabytes:.0f} | {seconds / base[0]:.2f} | {megabytes / base[2]:.2f}"
        print(f"| {name} | {count:,} | {cells} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of {', '.join(CASES)}")
    parser.add_argument("--detections", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="also time another version's checkout")
    parser.add_argument("--folder", type=Path, default=Path(".workloads"), help="where the workloads are kept")
    parser.add_argument("--write", action="store_true", help="only write the files")
    args = parser.parse_args()
    folder = args.folder.resolve() / f"formats-{args.detections}"
    if args.write:
        write_files(folder, args.detections)
        return
    if not (folder / CASES["pth"]).exists():  # In another process: a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, *sys.argv, "--write"], check=True)
    checkouts = [None, args.beside.resolve()] if args.beside else [None]
    for checkout in checkouts:  # As pip would have.
        compileall.compile_dir((checkout or Path()) / "cocobridge", quiet=2)
    runs = {(case, checkout): [] for case in ("json", *args.cases) for checkout in checkouts}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(args.repeats):
            for (case, checkout), measured in runs.items():
                measured.append(measure(case, folder, Path(scratch), checkout))
    medians = {key: [statistics.median(column) for column in zip(*rows, strict=True)] for key, rows in runs.items()}
    scores = {key: row[3] for key, row in medians.items() if key[0] in ("json", "csv", "yolo")}
    if max(scores.values()) - min(scores.values()) > 1e-4:  # YOLO text keeps six digits.
        sys.exit(f"AP disagrees: {scores}")
    print_table(medians, args.detections)


if __name__ == "__main__":
    main()
