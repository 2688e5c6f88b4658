"""What the drivers share: detections as the arrays that a network gives, and small file helpers."""

import contextlib
import copy
import io
import json
import logging
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

FIELDS = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}


@dataclass
class Output:
    """One image's detections in its own pixels. Floats are float32; masks and keypoints are None if there are none."""

    image: dict
    boxes: np.ndarray  # xyxy
    scores: np.ndarray
    labels: np.ndarray
    masks: np.ndarray | None
    keypoints: np.ndarray | None

    @property
    def shape(self):
        return self.image["height"], self.image["width"]


def outputs(gt, records, category_ids):
    """An `Output` per image of `gt`, in its order. A label is a position in `category_ids`."""
    kinds = iou_types(records)
    by_image = group(gt, records)
    result = []
    for image in gt["images"]:
        rows = by_image[image["id"]]
        boxes = np.reshape([row["bbox"] for row in rows], (-1, 4))
        boxes[:, 2:] += boxes[:, :2]
        scores = np.array([row.get("score", 1) for row in rows], np.float32)
        labels = np.array([category_ids.index(row["category_id"]) for row in rows], np.int64)
        output = Output(image, boxes.astype(np.float32), scores, labels, None, None)
        if "segm" in kinds:
            masks = [_decode(row["segmentation"], output.shape) for row in rows]
            output.masks = np.array(masks, bool).reshape(-1, *output.shape)
        if "keypoints" in kinds:
            joints = len(records[0]["keypoints"]) // 3
            output.keypoints = np.array([row["keypoints"] for row in rows], np.float32).reshape(-1, joints, 3)
        result.append(output)
    return result


def _decode(segmentation, shape):
    if isinstance(segmentation, list):
        segmentation = coco_mask.merge(coco_mask.frPyObjects(segmentation, *shape))
    elif isinstance(segmentation["counts"], list):
        segmentation = coco_mask.frPyObjects(segmentation, *shape)
    return coco_mask.decode(segmentation)


def group(gt, records):
    by_image = {image["id"]: [] for image in gt["images"]}
    for record in records:
        by_image[record["image_id"]].append(record)
    return by_image


def iou_types(records):
    return [kind for kind, field in FIELDS.items() if kind == "bbox" or (records and field in records[0])]


def box_and_mask_types(records):
    return [kind for kind in iou_types(records) if kind != "keypoints"]


def only(records, iou_type):
    """Plain COCO results for one kind of overlap, without the fields of the others."""
    return [{key: row[key] for key in ("image_id", "category_id", FIELDS[iou_type], "score")} for row in records]


def classes(gt):
    """Category names by id, in id order."""
    return dict(sorted((category["id"], category["name"]) for category in gt["categories"]))


def versions(*packages):
    return {package: version(package) for package in packages}


def metrics(ap, ap50, ap75, per_class):
    """The figures that all drivers give in one form: from 0 to 1, without the classes that have no AP."""
    defined = {name: float(value) for name, value in per_class.items() if value >= 0}
    return {"AP": float(ap), "AP50": float(ap50), "AP75": float(ap75), "per_class": defined}


def cocoeval_figures(evaluation, gt):
    """`figures` of a finished COCOeval; per class at its largest cap, as the frameworks' class tables have it."""
    names = classes(gt)
    means = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    per_class = {names[id_]: mean for id_, mean in zip(evaluation.params.catIds, means, strict=True)}
    return metrics(*evaluation.stats[:3], per_class)


def load_coco(gt):
    coco = COCO()
    coco.dataset = copy.deepcopy(gt)
    with captured():
        coco.createIndex()
    return coco


def reference(gt, records, iou_type, keep_boxes=False):
    """The finished COCOeval of stock pycocotools on `only(records, iou_type)`, or on the whole records."""
    records = records if keep_boxes else only(records, iou_type)
    coco = load_coco(gt)
    with captured():
        evaluation = COCOeval(coco, coco.loadRes(copy.deepcopy(records)), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


@contextlib.contextmanager
def captured(logger=None, formatter=None):
    """Collect what is printed, and what `logger` logs, in the order in which a terminal would show it."""
    console = io.StringIO()
    with contextlib.redirect_stdout(console), contextlib.ExitStack() as stack:
        if logger:
            handler = logging.StreamHandler(console)
            handler.setFormatter(formatter or (logger.handlers[0].formatter if logger.handlers else None))
            stack.callback(setattr, logger, "handlers", logger.handlers)
            stack.callback(logger.setLevel, logger.level)
            logger.handlers = [handler]
            logger.setLevel(logging.INFO)
        yield console


@contextlib.contextmanager
def recorded(module, name):
    """Keep the instances made of a module's class, to read figures that a framework would round."""
    original, made = getattr(module, name), []

    def make(*args, **kwargs):
        made.append(original(*args, **kwargs))
        return made[-1]

    with mock.patch.object(module, name, make):
        yield made


@contextlib.contextmanager
def scratch(out=None):
    """Work in a temporary folder, so that saved paths are relative. Yields `out` made absolute, or a folder in it."""
    out = out and Path(out).resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        out = out or Path(folder, "unwanted")
        out.mkdir(parents=True, exist_ok=True)
        yield out


def write_json(path, value, indent=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value, indent=indent) + "\n")


def write_images(gt, folder):
    """Plain grey pictures of the right sizes, for loaders that open them."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for image in gt["images"]:
        Image.new("RGB", (image["width"], image["height"]), "grey").save(Path(folder, image["file_name"]))
