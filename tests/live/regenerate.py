"""Rewrite `fixtures/shapes`, `poses`, `study` and `rules`, or those named. Run by `.ci/live --fixtures`."""

import importlib
import itertools
import json
import shutil
import sys
from functools import partial
from pathlib import Path

from tests import synthetic
from tests.live.frameworks import common
from tests.live.rules import write_rules

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
DATASETS = {"shapes": {"masks": True}, "poses": {"keypoints": True, "images": 8}}
# A framework that saves boxes differently when there are masks has two folders; the plain one then gets boxes only.
FOLDERS = {
    "shapes": [
        *("detectron2", "mmdet", "huggingface", "torchmetrics", "supervision"),
        *("ultralytics", "ultralytics_masks", "libreyolo", "libreyolo_masks", "sahi", "sahi_masks"),
    ],
    "poses": ["detectron2", "ultralytics", "libreyolo"],
}

STREET = {1: "car", 2: "bicycle", 3: "bus", 4: "pedestrian"}
# The most accurate model is under-confident, and the least accurate over-confident.
MODELS = {
    "detectron2": {"quality": 0.7, "gamma": 0.9},
    "ultralytics": {"quality": 0.8, "gamma": 2.4},
    "huggingface": {"quality": 0.6, "gamma": 0.4},
}
SAVED = {
    "detectron2": ["coco_instances_results.json"],
    "ultralytics": ["val/predictions.json"],
    "huggingface": ["post_process_object_detection.json", "file_names.json", "id2label.json"],
}


def driver(name):
    return importlib.import_module(f"tests.live.frameworks.{name}")


def score(dataset, folder, out):
    """Have one framework save its files in `out`, and give the contents of its `expected.json`."""
    gt, detections = synthetic.dataset(1, **DATASETS[dataset])
    if f"{folder}_masks" in FOLDERS[dataset]:
        detections = common.only(detections, "bbox")
    framework = folder.removesuffix("_masks")
    expected = driver(framework).evaluate(gt, detections, out)
    kinds = common.iou_types(detections)
    if framework == "ultralytics":
        expected["pycocotools_on_predictions_json"] = _stats(gt, _ultralytics_records(gt, out / "val"), kinds)
    if framework == "sahi":
        expected["pycocotools_on_result_json"] = _stats(gt, _sahi_records(gt, out), kinds)
    return json.loads(json.dumps(expected), parse_constant=lambda _: None)


def _stats(gt, records, kinds):
    return {kind: common.reference(gt, records, kind).stats.tolist() for kind in kinds}


def _ultralytics_records(gt, folder):
    """Its `predictions.json`, with file stems and class numbers turned back into ids."""
    images, categories = {image["file_name"]: image["id"] for image in gt["images"]}, list(common.classes(gt))
    return [
        record | {"image_id": images[record["file_name"]], "category_id": categories[record["category_id"] - 1]}
        for record in json.loads((folder / "predictions.json").read_text())
    ]


def _sahi_records(gt, folder):
    """Its `result.json` with polygons as RLE: pycocotools takes polygons only beside a box, whose area it then uses."""
    coco = common.load_coco(gt)
    records = json.loads((folder / "result.json").read_text())
    return [record | {"segmentation": record["segmentation"] and coco.annToRLE(record)} for record in records]


def write_dataset(dataset, root):
    gt, detections = synthetic.dataset(1, **DATASETS[dataset])
    kinds = ["keypoints"] if dataset == "poses" else ["bbox", "segm"]
    common.write_json(root / "gt.json", gt)
    for kind in kinds:
        common.write_json(root / f"{kind}.json", common.only(detections, kind))
    expected = common.versions("pycocotools") | {"stats": _stats(gt, detections, kinds)}
    common.write_json(root / "expected.json", expected, indent=1)
    for folder in FOLDERS[dataset]:
        common.write_json(root / folder / "expected.json", score(dataset, folder, root / folder), indent=1)


def write_study(root):
    from tests.live import training

    splits = {
        split: synthetic.ground_truth(seed, images=40, classes=STREET, first_id=1000 * seed, name=split)
        for seed, split in enumerate(["train", "val", "test"], start=1)
    }
    for split, gt in splits.items():
        common.write_json(root / f"{split}.json", gt)
    stats = {framework: {} for framework in MODELS}
    for seed, (framework, split) in enumerate(itertools.product(MODELS, ["val", "test"])):
        gt = splits[split]
        detections = synthetic.detections(gt, seed, **MODELS[framework])
        stats[framework][split] = _save_predictions(framework, gt, detections, root / framework / split)
    common.write_json(root / "expected.json", common.versions("pycocotools") | {"stats": stats}, indent=1)
    for framework in [*MODELS, "mmdet"]:
        getattr(training, f"train_{framework}")(splits["train"], root / framework)


def _save_predictions(framework, gt, detections, out):
    """Keep only the predictions of all that the framework saves. Gives pycocotools' figures for them."""
    out.mkdir(parents=True)
    with common.scratch() as folder:
        driver(framework).evaluate(gt, detections, folder)
        for name in SAVED[framework]:
            shutil.copy(folder / name, out)
    saved = _ultralytics_records(gt, out) if framework == "ultralytics" else detections
    return _stats(gt, saved, ["bbox"])["bbox"]


WRITERS = {name: partial(write_dataset, name) for name in DATASETS} | {"study": write_study, "rules": write_rules}


def main(names):
    """Each folder is replaced only once its successor is complete."""
    if unknown := set(names) - set(WRITERS):
        sys.exit(f"Cannot regenerate {', '.join(sorted(unknown))}. Choose from {', '.join(WRITERS)}.")
    for name in names:
        with common.scratch() as root:
            WRITERS[name](root)
            shutil.rmtree(FIXTURES / name, ignore_errors=True)
            shutil.copytree(root, FIXTURES / name)


if __name__ == "__main__":
    main(sys.argv[1:] or list(WRITERS))
