"""Time `cocobridge.val` beside Ultralytics' own `val`, with the same model, images and batch, in turn in one process.

    .live/bin/python tests/speed/val.py [--model yolo11n.pt --data coco128.yaml] [--device 0]

Without a model, it is YOLO11n at random weights, on cuts from the two photos that come with Ultralytics. Each time
covers loading the model, reading, inference and scoring. cocobridge also saves its results; Ultralytics does not.
"""

import argparse
import contextlib
import io
import logging
import os
import resource
import statistics
import tempfile
import time
import warnings
from importlib.resources import files
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")

import numpy as np
import torch
import ultralytics.data.utils
from PIL import Image
from ultralytics import YOLO

import cocobridge as cb

SIZES = [(640, 480), (640, 427), (480, 640), (500, 375)]
CANDIDATES = 600
"""Scores above 0.001 in an image before NMS, which then leaves about as many detections as on COCO."""


def make_data(folder, count):
    random = np.random.default_rng(0)
    photos = [Image.open(files("ultralytics") / f"assets/{name}.jpg") for name in ("bus", "zidane")]
    for part in ("images", "labels"):
        (folder / part / "val").mkdir(parents=True)
    for number in range(count):
        photo = photos[number % 2]
        cut = photo.crop((*random.integers(0, 200, 2), *photo.size)).resize(SIZES[random.integers(len(SIZES))])
        cut.save(folder / f"images/val/{number}.jpg", quality=90)
        rows = np.column_stack(
            [random.integers(0, 80, 7), random.uniform(0.3, 0.7, (7, 2)), random.uniform(0.05, 0.5, (7, 2))]
        )
        np.savetxt(folder / f"labels/val/{number}.txt", rows, "%g")
    (folder / "data.yaml").write_text(f"train: images/val\nval: images/val\nnames: {[f'c{n}' for n in range(80)]}")
    return folder / "data.yaml"


def make_model(folder, imgsz):
    """Calibrate random weights, so that they respond to the image and score about `CANDIDATES` above 0.001."""
    torch.manual_seed(0)
    network = YOLO("yolo11n.yaml").model.train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    photos = [Image.open(path).resize((imgsz, imgsz)) for path in sorted(folder.glob("images/val/*"))[:4]]
    images = torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        network(images)
        lowest = network.eval()(images)[0][:, 4:].flatten().topk(CANDIDATES * len(images)).values[-1]
        for branch in network.model[-1].cv3:
            branch[-1].bias += torch.logit(torch.tensor(0.001)) - torch.logit(lowest)
    network.names = {number: f"c{number}" for number in range(80)}
    torch.save({"model": network, "train_args": {"task": "detect"}}, folder / "model.pt")
    return folder / "model.pt"


def timed(function):
    """Return the seconds by the clock and of CPU, that of worker processes included."""

    def cpu():
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    wall, used = time.perf_counter(), cpu()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        result = function()
    return time.perf_counter() - wall, cpu() - used, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"images": 64, "imgsz": 640, "batch": 16, "repeats": 3, "device": "cpu"}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--model")
    parser.add_argument("--data")
    parser.add_argument("--threads", type=int, help="of torch")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("ultralytics").setLevel(logging.ERROR)
    ultralytics.data.utils.check_font = lambda *_: None
    if args.threads:
        ultralytics.utils.torch_utils.NUM_THREADS = args.threads
        torch.set_num_threads(args.threads)

    with tempfile.TemporaryDirectory() as folder:
        data = args.data or make_data(Path(folder, "set"), args.images)
        model = args.model or make_model(Path(folder, "set"), args.imgsz)
        same = {"data": str(data), "imgsz": args.imgsz, "batch": args.batch, "device": args.device, "project": folder}
        contenders = {
            "ultralytics": lambda: YOLO(model).val(plots=False, verbose=False, **same),
            "cocobridge": lambda: cb.val(model, rules="ultralytics", **same),
        }
        rounds = [{name: timed(run) for name, run in contenders.items()} for _ in range(args.repeats + 1)][1:]

    for column, clock in enumerate(("wall", "CPU")):
        medians = {name: statistics.median(each[name][column] for each in rounds) for name in contenders}
        ratio = statistics.median(each["cocobridge"][column] / each["ultralytics"][column] for each in rounds)
        print(f"{clock}: {', '.join(f'{name} {s:.2f} s' for name, s in medians.items())}; median ratio {ratio:.2f}")
    theirs, ours = (rounds[-1][name][2] for name in contenders)
    print(f"mAP50-95: ultralytics {theirs.box.map:.5f}, cocobridge {ours.metrics['AP']:.5f}. {ours.to_dict()['input']}")
    print("Per image:", ", ".join(f"{part} {ms:.1f}" for part, ms in ours.to_dict()["speed"].items()))


if __name__ == "__main__":
    main()
