"""Data sets of supervision and Hugging Face, as ground truth, give pycocotools' figures for the file that they hold."""

import datasets
import numpy as np
import pytest
import supervision as sv
import torch
from PIL import Image
from transformers import DetrImageProcessor, RTDetrImageProcessor

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._io.ground_truth import read_ground_truth
from tests import synthetic
from tests.live.frameworks import common
from tests.live.regenerate import driver


def check(result, gt, detections, iou_type="bbox"):
    expected = common.reference(gt, detections, iou_type, keep_boxes=True).stats[:6]
    assert [-1 if value is None else value for value in result.metrics.values()][:6] == pytest.approx(
        expected, abs=1e-6
    )
    assert not result.warnings


def outputs(gt, detections):
    found = common.outputs(gt, detections, list(common.classes(gt)))
    return [{"boxes": each.boxes, "scores": each.scores, "labels": each.labels} for each in found]


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_supervision(tmp_path, iou_type):
    gt, detections = synthetic.dataset(7, masks=iou_type == "segm")
    common.write_images(gt, tmp_path)
    common.write_json(tmp_path / "gt.json", gt)
    masks = {"force_masks": True, "mask_rasterizer": "pycocotools"} if iou_type == "segm" else {}
    data = sv.DetectionDataset.from_coco(str(tmp_path), str(tmp_path / "gt.json"), **masks)
    found = driver("supervision").live(gt, detections)
    check(cb.evaluate(data, found, iou_type=iou_type), gt, detections, iou_type)
    names = [image["file_name"] for image in gt["images"]]
    check(cb.evaluate(data, dict(zip(names, found, strict=True)), iou_type=iou_type), gt, detections, iou_type)
    targets = [annotations for _, _, annotations in data]
    check(cb.evaluate(targets, found, iou_type=iou_type, names=data.classes), gt, detections, iou_type)
    evaluator = cb.Evaluator(iou_type=iou_type, names=data.classes)
    for one, target in zip(found, targets, strict=True):
        evaluator.update(one, target)
    check(evaluator.compute(), gt, detections, iou_type)


def test_supervision_attributes():
    target = sv.Detections(
        np.array([[1.0, 1, 9, 9]]), class_id=np.array([0]), data={"pose": np.array(["left"])}, metadata={"camera": 2}
    )
    gt = read_ground_truth({"a.jpg": target}, InputOptions())
    assert (list(gt.attributes["pose"]), list(gt.images.attributes["camera"])) == (["left"], [2])


def split_of(gt, folder, *, by_object=False, corners=False):
    """The two layouts on the Hub: a dict of lists, as CPPE-5 has, and a list of dicts."""
    common.write_images(gt, folder)
    ids, rows = list(common.classes(gt)), []
    for image, records in zip(gt["images"], common.group(gt, gt["annotations"]).values(), strict=True):
        objects = [
            {
                "bbox": [x, y, x + w, y + h] if corners else [x, y, w, h],
                "category": ids.index(record["category_id"]),
                "area": record["area"],
                "iscrowd": record["iscrowd"],
                "pose": 1,
            }
            for record in records
            for x, y, w, h in [record["bbox"]]
        ]
        path = folder / image["file_name"]
        rows.append({"image_id": image["id"], "image": {"bytes": path.read_bytes(), "path": path.name}, "time": 0})
        rows[-1]["objects"] = objects
    inner = {
        "bbox": datasets.List(datasets.Value("float64"), length=4),
        "category": datasets.ClassLabel(names=list(common.classes(gt).values())),
        "area": datasets.Value("float64"),
        "iscrowd": datasets.Value("int64"),
        "pose": datasets.ClassLabel(names=["left", "right"]),
    }
    if not by_object:
        rows = [row | {"objects": {name: [each[name] for each in row["objects"]] for name in inner}} for row in rows]
    features = {
        "image_id": datasets.Value("int64"),
        "image": datasets.Image(),
        "time": datasets.ClassLabel(names=["day", "night"]),
        "objects": datasets.List(inner) if by_object else {name: datasets.List(each) for name, each in inner.items()},
    }
    return datasets.Dataset.from_list(rows, features=datasets.Features(features))


@pytest.mark.parametrize("by_object", [False, True])
def test_a_split(tmp_path, by_object):
    gt, detections = synthetic.dataset(7)
    split, found = split_of(gt, tmp_path, by_object=by_object), outputs(gt, detections)
    splits = datasets.DatasetDict(train=split.select([0]), validation=split)
    for given in (split, split.with_transform(lambda _: 1 / 0), split.with_format("torch"), splits):
        check(cb.evaluate(given, found), gt, detections)
    check(cb.evaluate(split.to_iterable_dataset(), found), gt, detections)
    check(cb.evaluate(split.select(range(11, -1, -1)), found[::-1]), gt, detections)
    read = read_ground_truth(split, InputOptions())
    assert (set(read.attributes["pose"]), set(read.images.attributes["time"])) == ({"right"}, {"day"})
    assert read.images.sizes_wh.tolist() == [[image["width"], image["height"]] for image in gt["images"]]
    assert isinstance(split[0]["image"], Image.Image)


def test_a_split_of_corners_needs_the_option(tmp_path):
    gt, detections = synthetic.dataset(7)
    split = split_of(gt, tmp_path, corners=True)
    with pytest.raises(cb.InputError, match="gt_box_format='xyxy'"):
        cb.evaluate(split, outputs(gt, detections))
    check(cb.evaluate(split, outputs(gt, detections), gt_box_format="xyxy"), gt, detections)


@pytest.mark.parametrize(
    "processor",
    [
        DetrImageProcessor(size={"shortest_edge": 400, "longest_edge": 800}),
        DetrImageProcessor(size={"shortest_edge": 400, "longest_edge": 800}, do_convert_annotations=False),
        RTDetrImageProcessor(size={"height": 128, "width": 128}),
    ],
)
def test_a_processors_labels(processor):
    gt = synthetic.ground_truth(7, crowds=0)
    detections, labels = synthetic.detections(gt, 7), []
    for image, records in zip(gt["images"], common.group(gt, gt["annotations"]).values(), strict=True):
        picture = Image.new("RGB", (image["width"], image["height"]))
        given = {"image_id": image["id"], "annotations": records}
        labels += processor(images=picture, annotations=given, return_tensors="pt")["labels"]
    ids = torch.tensor(list(common.classes(gt)))
    found = [each | {"labels": ids[each["labels"]]} for each in outputs(gt, detections)]
    check(cb.evaluate(labels, found, names=common.classes(gt)), gt, detections)
    evaluator = cb.Evaluator()
    evaluator.update(found, labels)
    check(evaluator.compute(), gt, detections)
