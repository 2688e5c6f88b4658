"""Time one validation epoch of an `Evaluator` beside torchmetrics on faster-coco-eval, in CPU seconds.

It needs the environment of `.ci/live`. Each image is 640 x 480, with 100 detections and 7 objects of 80 classes.
"""

import argparse
import gc
import statistics
import sys
import time
import warnings

import numpy as np
import torch
from torchmetrics.detection import MeanAveragePrecision

import cocobridge as cb

HEIGHT, WIDTH, BATCH = 480, 640, 4
IMAGES = {"bbox": 2_000, "segm": 80}
DISTINCT_WITH_MASKS = 8


def image(rng, iou_type):
    """Return the detections, and the first of them as the objects."""
    centres, radii = rng.uniform(40, (WIDTH - 40, HEIGHT - 40), (100, 2)), 8 * 19 ** rng.random((100, 2))
    found = {
        "boxes": np.hstack([centres - radii, centres + radii]).astype(np.float32),
        "labels": rng.integers(0, 80, 100),
    }
    if iou_type == "segm":
        across, down = (
            ((np.arange(n) - centres[:, [axis]]) / radii[:, [axis]]) ** 2 for axis, n in enumerate((WIDTH, HEIGHT))
        )
        found["masks"] = across[:, None] < 1 - down[:, :, None]
    truth = {key: torch.tensor(value[:7]) for key, value in found.items()}
    found["scores"] = rng.random(100, np.float32)
    return {key: torch.from_numpy(value) for key, value in found.items()}, truth


def epoch(metric, images):
    """Return the seconds of all updates and of `compute`, and the result."""
    gc.collect()  # Otherwise each library would pay for the garbage that the other left.
    start = time.process_time()
    for first in range(0, len(images), BATCH):
        found, truths = zip(*images[first : first + BATCH], strict=True)
        metric.update(list(found), [truth | {"image_id": number} for number, truth in enumerate(truths, first)])
    updated = time.process_time()
    result = metric.compute()
    return (updated - start, time.process_time() - updated), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| CPU seconds: `update`, `compute` | Images | cocobridge | torchmetrics | Ratio |\n|---|---|---|---|---|")
    for iou_type, count in IMAGES.items():
        rng, distinct = np.random.default_rng(0), DISTINCT_WITH_MASKS if iou_type == "segm" else count
        images, runs = [image(rng, iou_type) for _ in range(distinct)] * (count // distinct), []
        for _ in range(repeats):
            ours, result = epoch(cb.Evaluator(iou_type=iou_type), images)
            theirs, reference = epoch(MeanAveragePrecision(iou_type=iou_type, backend="faster_coco_eval"), images)
            if abs(result.metrics["AP"] - float(reference["map"])) > 1e-5:
                sys.exit(f"AP disagrees on {iou_type}: {result.metrics['AP']} and {reference['map']}")
            runs.append((*ours, *theirs, sum(ours) / sum(theirs)))
        cells = "{:.2f}, {:.2f} | {:.2f}, {:.2f} | {:.3f}".format(*map(statistics.median, zip(*runs, strict=True)))
        print(f"| {iou_type} | {count:,} | {cells} |")


if __name__ == "__main__":
    main()
