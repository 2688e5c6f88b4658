"""How well `audit` ranks the images whose labels were spoilt, beside cleanlab's scores for object detection.

In a fifth of the images one label is dropped, renamed or shifted. The figure is the average precision of the ranking
of images, as the mean over ten seeds. It needs the public reference data beside the checkout.
"""

import copy
import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cleanlab.object_detection.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score

import cocobridge as cb

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
SETS = {
    "voc100": ("voc100/gt_coco.json", "voc100/dets_xyxy", {"names": DATA / "voc100/voc.names"}),
    "cocoapi": ("cocoapi/gt.json", "cocoapi/bbox.json", {}),
}


def spoilt(gt, seed):
    """Return the ground truth with one label spoilt in a fifth of its images, and those images."""
    rng, gt = np.random.default_rng(seed), copy.deepcopy(gt)
    by_image = {}
    for label in gt["annotations"]:
        if not label.get("iscrowd"):
            by_image.setdefault(label["image_id"], []).append(label)
    chosen = rng.choice(sorted(by_image), len(gt["images"]) // 5, replace=False).tolist()
    for image in chosen:
        label, fault = rng.choice(by_image[image]), rng.integers(3)
        if fault == 0:
            gt["annotations"].remove(label)
        elif fault == 1:
            others = [each["id"] for each in gt["categories"] if each["id"] != label["category_id"]]
            label["category_id"] = int(rng.choice(others))
        else:
            x, y, width, height = label["bbox"]
            across, down = rng.uniform(0.2, 0.6, 2) * rng.choice([-1, 1], 2)
            label["bbox"] = [x + across * width, y + down * height, width, height]
    return gt, set(chosen)


def by_cocobridge(gt, results):
    """Labels that a shift has pushed off the image are left out of it, as cleanlab does not look for those."""
    suspects = cb.audit(gt, results).suspects.query("kind != 'off_image'")
    strongest = suspects.groupby("image_id")["suspicion"].max()
    return [strongest.get(image["id"], 0) for image in gt["images"]]


def by_cleanlab(gt, results):
    classes = sorted(each["id"] for each in gt["categories"])

    def corners(rows, *more):
        table = [[*row["bbox"][:2], *np.add(row["bbox"][:2], row["bbox"][2:]), *map(row.get, more)] for row in rows]
        return np.array(table, dtype=np.float32).reshape(-1, 4 + len(more))

    labels, predictions = [], []
    for image in gt["images"]:
        own = [each for each in gt["annotations"] if each["image_id"] == image["id"]]
        found = [each for each in results if each["image_id"] == image["id"]]
        indices = np.array([classes.index(each["category_id"]) for each in own], dtype=int)
        labels.append({"bboxes": corners(own), "labels": indices})
        predictions.append(np.empty(len(classes), dtype=object))
        for index, key in enumerate(classes):
            predictions[-1][index] = corners([each for each in found if each["category_id"] == key], "score")
    return 1 - get_label_quality_scores(labels, predictions, verbose=False)


def main(first_seed=0):
    warnings.simplefilter("ignore")
    print("| Average precision | cocobridge | cleanlab | Ratio |\n|---|---|---|---|")
    for name, (truth, predictions, options) in SETS.items():
        gt = json.loads((DATA / truth).read_text())
        with TemporaryDirectory() as folder:
            saved = cb.convert(DATA / truth, DATA / predictions, output=Path(folder, "found.json"), **options)
            results = json.loads(saved.output.read_text())
        figures = []
        for seed in range(first_seed, first_seed + 10):
            changed, images = spoilt(gt, seed)
            wrong = [image["id"] in images for image in gt["images"]]
            figures.append(
                [average_precision_score(wrong, rank(changed, results)) for rank in (by_cocobridge, by_cleanlab)]
            )
        ours, theirs = np.mean(figures, axis=0)
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
