"""The drivers hand detections over unchanged, and the stored fixtures are what the frameworks write today."""

import json
from pathlib import Path

import pytest

from tests import synthetic
from tests.live import regenerate
from tests.live.frameworks import common

PUBLIC = Path(__file__).resolve().parents[3] / "shared/data/frameworks"
STORED = [(dataset, folder) for dataset, folders in regenerate.FOLDERS.items() for folder in folders]
DATA = {"bbox": {}, "segm": {"masks": True}, "keypoints": {"keypoints": True}}


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("framework", "iou_type"),
    [(name, "bbox") for name in ("detectron2", "mmdet", "libreyolo", "supervision", "sahi", "huggingface")]
    + [(name, "segm") for name in ("detectron2", "mmdet", "libreyolo", "supervision")]
    + [(name, "keypoints") for name in ("detectron2", "libreyolo")],
)
def test_frameworks_with_coco_rules_equal_pycocotools(framework, iou_type):
    gt, detections = synthetic.dataset(5, **DATA[iou_type])
    expected = common.cocoeval_figures(common.reference(gt, detections, iou_type), gt)
    figures = regenerate.driver(framework).evaluate(gt, detections)["unrounded"][iou_type]
    assert figures.pop("per_class") == pytest.approx(expected.pop("per_class"), abs=1e-7)
    assert figures == pytest.approx(expected, abs=1e-7)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="needs the public reference data")
@pytest.mark.parametrize("dataset", ["cartucho85", "indoor85", "coco100"])
def test_ultralytics_gives_its_recorded_figures(dataset):
    gt, detections = read(PUBLIC / dataset / "gt.json"), read(PUBLIC / dataset / "detections.json")
    expected = read(PUBLIC / dataset / "ultralytics/expected.json")
    result = regenerate.driver("ultralytics").evaluate(gt, common.only(detections, "bbox"))
    assert result["metrics"] == pytest.approx(expected["results_dict"], abs=1e-9)
    assert result["pr_confidence"] == expected["pr_confidence"]


@pytest.mark.parametrize(("dataset", "folder"), STORED)
def test_stored_figures_are_current(dataset, folder, tmp_path):
    stored = read(regenerate.FIXTURES / dataset / folder / "expected.json")["unrounded"]
    fresh = regenerate.score(dataset, folder, tmp_path)["unrounded"]
    assert fresh.keys() == stored.keys()
    for iou_type, figures in fresh.items():
        assert figures.pop("per_class") == pytest.approx(stored[iou_type].pop("per_class"), abs=1e-9)
        assert figures == pytest.approx(stored[iou_type], abs=1e-9)
