"""Write COCO detections in every structured layout, with plain stand-ins for the frameworks' objects.

`SAMPLES[name](folder, gt, detections)` returns the source and the options with which `evaluate` reads it.
"""

import pickle
import zipfile
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.support import write_json

SAMPLES = {}


class Output(NamedTuple):
    image: dict
    records: list
    boxes: np.ndarray  # xyxy
    scores: np.ndarray
    labels: np.ndarray


def sample(function):
    SAMPLES[function.__name__] = function
    return function


def sorted_ids(gt):
    return sorted(category["id"] for category in gt["categories"])


def listed_ids(gt):
    return [category["id"] for category in gt["categories"]]


def names_by_id(gt):
    return dict(sorted((category["id"], category["name"]) for category in gt["categories"]))


def file_names(gt):
    return [image["file_name"] for image in gt["images"]]


def outputs(gt, detections, ids=None):
    """One `Output` per image. A label is a position in `ids`, or without them the category id."""
    for image in gt["images"]:
        records = [record for record in detections if record["image_id"] == image["id"]]
        boxes = np.array([record["bbox"] for record in records], dtype=float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = [ids.index(record["category_id"]) if ids else record["category_id"] for record in records]
        scores = np.array([record["score"] for record in records], dtype=float)
        yield Output(image, records, boxes, scores, np.array(labels, dtype=np.int64))


def write_pickle(path, value, protocol=2):
    path.write_bytes(pickle.dumps(value, protocol))
    return path


def write_torch_zip(path, pickled, storages=(), compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("archive/data.pkl", pickled)
        for key, data in enumerate(storages):
            archive.writestr(f"archive/data/{key}", data)
    return path


@sample
def detectron2_pth(folder, gt, detections):
    saved = [
        {
            "image_id": output.image["id"],
            "instances": [
                record | {"category_id": label}
                for record, label in zip(output.records, output.labels.tolist(), strict=True)
            ],
        }
        for output in outputs(gt, detections, sorted_ids(gt))
    ]
    return write_torch_zip(folder / "instances_predictions.pth", pickle.dumps(saved, 2)), {}


def instances(output):
    return SimpleNamespace(
        image_size=(output.image["height"], output.image["width"]),
        pred_boxes=SimpleNamespace(tensor=output.boxes),
        scores=output.scores,
        pred_classes=output.labels,
    )


@sample
def detectron2_instances_by_id(folder, gt, detections):
    return {output.image["id"]: instances(output) for output in outputs(gt, detections, sorted_ids(gt))}, {}


@sample
def detectron2_model_output(folder, gt, detections):
    found = [{"instances": instances(output)} for output in outputs(gt, detections, sorted_ids(gt))]
    return found, {"image_list": file_names(gt)}


def mmdet_dicts(gt, detections):
    return [
        {
            "img_id": output.image["id"],
            "img_path": f"data/val/{output.image['file_name']}",
            "pred_instances": {"bboxes": output.boxes, "scores": output.scores, "labels": output.labels},
        }
        for output in outputs(gt, detections, listed_ids(gt))
    ]


@sample
def mmdet_pickle(folder, gt, detections):
    return write_pickle(folder / "results.pkl", mmdet_dicts(gt, detections)), {}


@sample
def mmdet_data_samples(folder, gt, detections):
    return [
        SimpleNamespace(**each | {"pred_instances": SimpleNamespace(**each["pred_instances"])})
        for each in mmdet_dicts(gt, detections)
    ], {}


def inferencer_dicts(gt, detections):
    return [
        {key: values.tolist() for key, values in each["pred_instances"].items()} for each in mmdet_dicts(gt, detections)
    ]


@sample
def mmdet_inferencer_folder(folder, gt, detections):
    (folder / "outputs/preds").mkdir(parents=True)
    for name, found in zip(file_names(gt), inferencer_dicts(gt, detections), strict=True):
        write_json(folder / "outputs/preds" / f"{PurePosixPath(name).stem}.json", found)
    return folder / "outputs", {}


@sample
def mmdet_inferencer_dict(folder, gt, detections):
    return {"predictions": inferencer_dicts(gt, detections), "visualization": []}, {"image_list": file_names(gt)}


@sample
def mmdet2_arrays(folder, gt, detections):
    found = [
        [np.c_[output.boxes, output.scores][output.labels == label] for label in range(len(gt["categories"]))]
        for output in outputs(gt, detections, listed_ids(gt))
    ]
    return found, {"image_list": [image["id"] for image in gt["images"]]}


@sample
def mmdet2_pickle(folder, gt, detections):
    found, options = mmdet2_arrays(folder, gt, detections)
    return write_pickle(folder / "results.pkl", found), options


def ultralytics_records(gt, detections, first=1):
    """Classes count from `first`; with None they keep their ids."""
    names = {image["id"]: PurePosixPath(image["file_name"]) for image in gt["images"]}
    ids = sorted_ids(gt)
    return [
        {
            "image_id": int(name.stem) if name.stem.isdigit() else name.stem,
            "file_name": name.name,
            "category_id": record["category_id"] if first is None else ids.index(record["category_id"]) + first,
            "bbox": record["bbox"],
            "score": record["score"],
        }
        for record in detections
        for name in [names[record["image_id"]]]
    ]


@sample
def ultralytics_json(folder, gt, detections):
    return write_json(folder / "predictions.json", ultralytics_records(gt, detections)), {}


@sample
def ultralytics_results(folder, gt, detections):
    return [
        SimpleNamespace(
            path=f"/data/val/{output.image['file_name']}",
            orig_shape=(output.image["height"], output.image["width"]),
            names=dict(enumerate(names_by_id(gt).values())),
            boxes=SimpleNamespace(xyxy=output.boxes, conf=output.scores, cls=output.labels.astype(np.float32)),
            masks=None,
            keypoints=None,
        )
        for output in outputs(gt, detections, sorted_ids(gt))
    ], {}


@sample
def libreyolo_json(folder, gt, detections):
    return write_json(folder / "predictions.json", detections), {"format": "libreyolo"}


@sample
def libreyolo_dicts(folder, gt, detections):
    return {
        output.image["id"]: {"boxes": output.boxes, "scores": output.scores, "classes": output.labels}
        for output in outputs(gt, detections, sorted_ids(gt))
    }, {}


@sample
def huggingface_json(folder, gt, detections):
    saved = [
        {"scores": output.scores.tolist(), "labels": output.labels.tolist(), "boxes": output.boxes.tolist()}
        for output in outputs(gt, detections, sorted_ids(gt))
    ]
    return write_json(folder / "post_process.json", saved), {
        "image_list": write_json(folder / "file_names.json", file_names(gt)),
        "names": write_json(folder / "id2label.json", dict(enumerate(names_by_id(gt).values()))),
    }


@sample
def torchvision_dicts_by_name(folder, gt, detections):
    return {
        output.image["file_name"]: {"boxes": output.boxes, "labels": output.labels, "scores": output.scores}
        for output in outputs(gt, detections)
    }, {}


@sample
def supervision_detections(folder, gt, detections):
    names = np.array(list(names_by_id(gt).values()))
    return {
        output.image["file_name"]: SimpleNamespace(
            xyxy=output.boxes,
            confidence=output.scores,
            class_id=output.labels,
            mask=None,
            data={"class_name": names[output.labels]},
        )
        for output in outputs(gt, detections, sorted_ids(gt))
    }, {}


@sample
def sahi_json(folder, gt, detections):
    names = names_by_id(gt)
    extra = {"segmentation": [], "iscrowd": 0}
    records = [record | {"category_name": names[record["category_id"]]} | extra for record in detections]
    return write_json(folder / "result.json", records), {}


@sample
def sahi_predictions(folder, gt, detections):
    names = names_by_id(gt)
    return {
        output.image["id"]: SimpleNamespace(
            object_prediction_list=[
                SimpleNamespace(
                    bbox=SimpleNamespace(**dict(zip(("minx", "miny", "maxx", "maxy"), box, strict=True))),
                    score=SimpleNamespace(value=score),
                    category=SimpleNamespace(id=label, name=names[label]),
                    mask=None,
                )
                for box, score, label in zip(output.boxes.tolist(), output.scores, output.labels.tolist(), strict=True)
            ]
        )
        for output in outputs(gt, detections)
    }, {}


@sample
def shard_folder(folder, gt, detections):
    (folder / "shards").mkdir()
    for rank in range(2):
        ids = {image["id"] for image in gt["images"][rank::2]}
        write_json(folder / f"shards/rank{rank}.json", [record for record in detections if record["image_id"] in ids])
    return folder / "shards", {}
