"""Samples of the formats of rotated boxes. They join the tables of `text_samples`, with boxes of angle 0."""

import pickle

import numpy as np

from tests.formats.export_samples import _if_empty, _named
from tests.formats.text_samples import (
    Row,
    by_image,
    class_names,
    ground_truth,
    per_image,
    sample,
    words,
    write,
    write_images,
)
from tests.support import write_json

OF_CORNERS = {"dota_labels", "dota_task1", "ultralytics_poly"}
"""Corners have no negative width: they merely go round the other way."""


def _corners(row):
    left, top, right, bottom = row.xyxy
    return [left, top, right, top, right, bottom, left, bottom]


def _five(box):
    x, y, width, height = box
    return [x + width / 2, y + height / 2, width, height, 0.0]


@ground_truth
def dota_labels(folder, gt):
    write_images(folder / "images", gt)
    labels = per_image(folder / "labelTxt", gt, gt["annotations"], lambda r: words(*_corners(r), r.name, 0))
    for path in labels.iterdir():
        write(path, "imagesource:GoogleEarth", "gsd:0.146", *path.read_text(encoding="utf-8").splitlines())
    return folder, _named(gt) | _if_empty(gt["annotations"], "gt_format", "dota")


@ground_truth
def detectron2_rotated_truth(folder, gt):
    records = [record | {"bbox": _five(record["bbox"])} for record in gt["annotations"]]
    return write_json(folder / "gt.json", gt | {"annotations": records}), {}


@sample
def dota_task1(folder, gt, detections):
    rows = [Row(gt, record) for record in detections]
    for name in class_names(gt):
        write(folder / f"Task1_{name}.txt", *(words(r.stem, r.score, *_corners(r)) for r in rows if r.name == name))
    return folder, {}


@sample
def detectron2_rotated(folder, gt, detections):
    return write_json(folder / "results.json", [each | {"bbox": _five(each["bbox"])} for each in detections]), {}


@sample
def ultralytics_poly(folder, gt, detections):
    records = [
        {"image_id": r.stem, "file_name": r.file, "category_id": r.index + 1, "score": r.score, "poly": _corners(r)}
        for r in (Row(gt, record) for record in detections)
    ]
    return write_json(folder / "predictions.json", records), {}


@sample
def mmrotate_pickle(folder, gt, detections):
    samples = [
        {
            "img_path": image["file_name"],
            "pred_instances": {
                "bboxes": np.array([_five(r.xywh) for r in rows]).reshape(-1, 5),
                "labels": np.array([r.index for r in rows], dtype=np.int64),
                "scores": np.array([r.score for r in rows]),
            },
        }
        for image, rows in by_image(gt, detections)
    ]
    (folder / "results.pkl").write_bytes(pickle.dumps(samples))
    return folder / "results.pkl", {}
