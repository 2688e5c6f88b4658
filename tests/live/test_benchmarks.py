"""LVIS, Open Images and CrowdHuman against Detectron2's and MMDetection's evaluators, on seeded data sets."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.evaluation import LVISEvaluator, print_csv_format
from mmdet.evaluation import CrowdHumanMetric, LVISMetric, OpenImagesMetric
from mmdet.evaluation.metrics.lvis_metric import LVISFixedAPMetric
from mmengine.evaluator import Evaluator
from mmengine.logging import MMLogger

import cocobridge as cb
from tests import federated
from tests.live.frameworks import common, detectron2, mmdet

pytestmark = [pytest.mark.filterwarnings("ignore::cocobridge.InputWarning"), pytest.mark.parametrize("seed", range(3))]


@pytest.fixture(autouse=True)
def old_numpy(monkeypatch):
    """lvis-api still uses this alias."""
    monkeypatch.setattr(np, "float", float, raising=False)


def defined(figures, scale=1):
    return {key: None if value == -scale else value / scale for key, value in figures.items()}


def assert_reports_fit(inputs, tmp_path, *reports, **options):
    for report in reports:
        if isinstance(report, str):
            (tmp_path / "log.txt").write_text(report)
        result = cb.diff(*inputs, reported=tmp_path / "log.txt" if isinstance(report, str) else report, **options)
        assert result.passed, report
        assert result.against in ("lvis", "lvis-fixed", "open-images", "crowdhuman")


def as_logged(metrics):
    """The line with which MMEngine ends a test."""
    return "mmengine - INFO - Epoch(test) [1/1]    " + "  ".join(
        f"{key}: {value:.4f}" for key, value in metrics.items()
    )


def test_lvis_by_detectron2(seed, tmp_path):
    gt, results = federated.lvis(seed, masks=True)
    with common.captured(logging.getLogger("detectron2"), detectron2.LOG_FORMAT) as console:
        evaluator = LVISEvaluator(detectron2.register(gt, tmp_path / "gt.json"), distributed=False)
        evaluator.reset()
        for image, instances in zip(gt["images"], detectron2.live(gt, results), strict=True):
            evaluator.process([{"image_id": image["id"]}], [{"instances": instances}])
        theirs = evaluator.evaluate()
        print_csv_format(theirs)
    for iou_type in ("bbox", "segm"):
        inputs = gt, common.only(results, iou_type)
        ours = cb.evaluate(*inputs, rules="lvis", iou_type=iou_type).metrics
        assert {key: ours[key] for key in theirs[iou_type]} == pytest.approx(defined(theirs[iou_type], 100), abs=1e-9)
        assert_reports_fit(inputs, tmp_path, dict(theirs), console.getvalue(), iou_type=iou_type)


@pytest.mark.parametrize("cap", [None, 7])
def test_lvis_by_mmdet(seed, cap, tmp_path):
    """With a cap, its AP-fixed. Without, it rounds to three decimals."""
    gt, results = federated.lvis(seed)
    common.write_json(tmp_path / "gt.json", gt)
    with common.captured(MMLogger.get_current_instance()):
        path = str(tmp_path / "gt.json")
        metric = LVISFixedAPMetric(path, topk=cap) if cap else LVISMetric(path)
        metric.dataset_meta = mmdet.dataset_meta(gt)
        theirs = Evaluator(metric).offline_evaluate(mmdet.live(gt, results))
    ours = cb.evaluate(gt, results, rules="lvis-fixed" if cap else "lvis", max_dets=cap).metrics
    figures = defined({key.rpartition("/")[2].removeprefix("bbox_"): value for key, value in theirs.items()})
    assert {key: ours[key] for key in figures} == pytest.approx(figures, abs=1e-9 if cap else 5.001e-4)
    assert_reports_fit((gt, results), tmp_path, theirs, as_logged(theirs), max_dets=cap)


def test_open_images_by_mmdet(seed, tmp_path):
    """It would expand the predictions too, so the hierarchy is left out."""
    files, options = federated.open_images(seed, tmp_path)
    del options["hierarchy"]
    boxes, found, labels = map(pd.read_csv, (*files, options["image_labels"]))
    number = {name: index for index, name in enumerate(sorted({*labels.LabelName, *boxes.LabelName}))}
    corners, samples = ["XMin", "YMin", "XMax", "YMax"], []
    for image, verified in labels.groupby("ImageID"):
        objects, detections = boxes[boxes.ImageID == image], found[found.ImageID == image]
        instances = [
            {"bbox": row[corners].tolist(), "bbox_label": number[row.LabelName], "is_group_of": bool(row.IsGroupOf)}
            for _, row in objects.iterrows()
        ]
        fields = {"bboxes": detections[corners], "scores": detections.Score, "labels": detections.LabelName.map(number)}
        predicted = {key: torch.tensor(values.to_numpy(float)) for key, values in fields.items()}
        predicted["labels"] = predicted["labels"].long()
        listed = verified.LabelName.map(number).to_numpy()
        samples.append({"instances": instances, "image_level_labels": listed, "pred_instances": predicted})
    with common.captured(MMLogger.get_current_instance()):
        metric = OpenImagesMetric(get_supercategory=False)
        metric.dataset_meta = {"classes": tuple(number), "RELATION_MATRIX": np.eye(len(number))}
        theirs = Evaluator(metric).offline_evaluate(samples)
    ours = cb.evaluate(*files, rules="open-images", **options).metrics["AP50"]
    assert ours == pytest.approx(theirs["openimages/mAP"], abs=1e-6)
    assert_reports_fit(files, tmp_path, theirs, as_logged(theirs), **options)


def test_crowdhuman_by_mmdet(seed, tmp_path):
    """It rounds to four decimals. Here the largest pairing is also the best, so its JI is the same."""
    files, samples = federated.crowdhuman(seed, tmp_path), []
    for record in map(json.loads, files[1].read_text().splitlines()):
        boxes, scores = (torch.tensor([each[key] for each in record["dtboxes"]]) for key in ("box", "score"))
        boxes[:, 2:] += boxes[:, :2]
        shape = record["height"], record["width"]
        samples.append(
            {"img_id": record["ID"], "ori_shape": shape, "pred_instances": {"bboxes": boxes, "scores": scores}}
        )
    with common.captured(MMLogger.get_current_instance()):
        theirs = Evaluator(CrowdHumanMetric(str(files[0]), num_ji_process=1)).offline_evaluate(samples)
    ours = cb.evaluate(*files, rules="crowdhuman").framework_metrics
    assert list(ours.values()) == pytest.approx(list(theirs.values()), abs=5.1e-5)
    assert_reports_fit(files, tmp_path, theirs, as_logged(theirs))
