"""Detectron2's VOC evaluator reads what `convert --to voc` writes."""

import numpy as np
import pytest
import torch
from detectron2.data import MetadataCatalog
from detectron2.evaluation import PascalVOCDetectionEvaluator
from detectron2.structures import Boxes, Instances

import cocobridge as cb
from tests.support import dataset, obj


def test_detectron2_scores_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # Detectron2 0.6 is older than NumPy 2.
    objects = [obj([10.4, 20.6, 100.3, 80.2]), obj([200.5, 9.5, 90, 90], image=2), obj([300, 300, 50.25, 60], 2)]
    gt = dataset(objects, images=2)
    gt["images"][1]["file_name"] = "my photo.jpg"
    folder = cb.convert(gt, output=tmp_path / "voc", to="voc").output
    names = (folder / "classes.txt").read_text().split()
    MetadataCatalog.get("exported").set(dirname=str(folder), split="val", year=2012, thing_classes=names)
    evaluator = PascalVOCDetectionEvaluator("exported")
    evaluator.reset()
    found = [([[10, 21, 111, 101], [300, 300, 350, 360]], [0, 1]), ([[400, 400, 450, 450]], [0])]
    for stem, (boxes, labels) in zip((folder / "ImageSets/Main/val.txt").read_text().splitlines(), found, strict=True):
        fields = {"pred_boxes": Boxes(torch.tensor(boxes)), "pred_classes": torch.tensor(labels)}
        scores = torch.full((len(labels),), len(labels) / 3)
        evaluator.process([{"image_id": stem}], [{"instances": Instances((480, 640), scores=scores, **fields)}])
    # One of two cats is found, ahead of a false one, and so is the dog.
    assert evaluator.evaluate()["bbox"]["AP50"] == pytest.approx((50 + 100) / 2)
