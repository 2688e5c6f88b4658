"""What the frameworks' loaders keep or shift before anything is matched, against the presets."""

import shutil

import numpy as np
import pytest
import torch
from mmdet.datasets import VOCDataset
from mmdet.evaluation import VOCMetric
from mmengine.evaluator import Evaluator
from ultralytics.data.dataset import YOLODataset

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests import synthetic
from tests.live.frameworks import torchmetrics
from tests.support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

POSE = "0 {} .5 {} .2" + " .5 .5 2" * 16 + " {} .5 {}"
TRIANGLE = "0 .1 .1 .5 .1 .5 .5"


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("detect", ["0 .5 .5 0 .2"]),
        ("detect", ["0 .5 .5 1.2 .2"]),
        ("detect", [TRIANGLE, "0 .1 .1 .1 .5 .5 .5", TRIANGLE]),
        ("pose", [POSE.format(0.5, 1.2, 0.5, 2)]),
        ("pose", [POSE.format(-0.05, 0.2, 0.5, 2)]),
        *(("pose", [POSE.format(0.5, 0.2, x, shown)]) for x, shown in ((1.005, 2), (1.05, 2), (1.05, 0), (-0.05, 2))),
        ("pose", ["0 .5 .5 .2 .2" + " 0 0 0" * 17]),
    ],
)
def test_ultralytics_keeps_the_same_rows(tmp_path, task, rows):
    root = shutil.copytree(FIXTURES / "faults" / "pose-loader-rule", tmp_path / "set")
    (root / "labels/val/a1.txt").write_text("\n".join(rows))
    (root / "labels/val/a2.txt").write_text("")
    (root / "data.yaml").write_text("val: images/val\nnames: [a]\n" + ("kpt_shape: [17, 3]" if task == "pose" else ""))
    data = {"names": {0: "a"}, "kpt_shape": [17, 3], "channels": 3}
    theirs = YOLODataset(str(root / "images/val"), data=data, task=task, augment=False).labels
    iou_type = "keypoints" if task == "pose" else "bbox"
    run = load(root / "data.yaml", [], InputOptions(iou_type=iou_type), Scoring(iou_type, rules="ultralytics"))
    assert run.curves.objects[0].sum() == sum(len(image["cls"]) for image in theirs)


def test_mmdet_scores_voc_in_its_loaders_frame():
    folder = FIXTURES / "faults" / "voc-one-pixel"
    loaded = VOCDataset(
        data_root=str(folder), ann_file="VOC2007/ImageSets/Main/test.txt", data_prefix={"sub_data_root": "VOC2007/"}
    )
    samples = []
    for record in map(loaded.get_data_info, range(len(loaded))):
        boxes = torch.tensor([each["bbox"] for each in record["instances"]], dtype=torch.float32)
        truth = {"bboxes": boxes, "labels": torch.zeros(len(boxes), dtype=torch.long)}
        found = truth | {"bboxes": boxes + torch.tensor([0, 0, 0, 1]), "scores": torch.full((len(boxes),), 0.9)}
        nothing = {key: value[:0] for key, value in truth.items()}
        samples.append(record | {"gt_instances": truth, "ignored_instances": nothing, "pred_instances": found})
    metric = VOCMetric([0.5, 0.75], eval_mode="area")
    metric.dataset_meta = {"classes": ("aeroplane",)}
    theirs = Evaluator(metric).offline_evaluate(samples)
    outputs = [{"img_path": f"{each['img_id']}.jpg", "pred_instances": each["pred_instances"]} for each in samples]
    ours = cb.evaluate(folder / "VOC2007", outputs, rules="voc12").metrics
    assert np.mean([ours["AP50"], ours["AP75"]]) == pytest.approx(theirs["pascal_voc/mAP"], abs=1e-6)


def test_torchmetrics_skips_images_without_masks():
    gt, results = synthetic.dataset(2, masks=True)
    empty = gt["images"][1]["id"]
    results = [r | {"score": 0.999, "category_id": 7} if r["image_id"] == empty else r for r in results]
    for iou_type, theirs in torchmetrics.evaluate(gt, results)["unrounded"].items():
        ours = cb.evaluate(gt, results, iou_type=iou_type, rules="torchmetrics")
        assert ours.metrics["AP"] == pytest.approx(theirs["AP"], abs=1e-6)
    assert "empty-images-skipped" in set(
        cb.diff(gt, results, iou_type="segm", against="torchmetrics").waterfall["cause"]
    )
