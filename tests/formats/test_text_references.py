"""Text files that real tools wrote give the figures of pycocotools, of those tools, or of their authors."""

from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as mask_api
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from tests.formats.text_samples import write_images
from tests.support import FIXTURES, SHARED, needs_shared, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

VOC100 = SHARED / "voc100"
SETS = ["coco100", "indoor85", "cartucho85"]


@needs_shared
@pytest.mark.parametrize("layout", ["dets_xywh", "dets_xyxy", "dets_cxcywh_relative"])
@pytest.mark.parametrize("truth", ["gt_coco.json", "gt_coco_large_ids.json", "gt_cvat.xml", "gt_darknet"])
def test_voc100_agrees_in_every_form(truth, layout, tmp_path):
    images = write_images(tmp_path, read_json(VOC100 / "gt_coco.json")) if truth == "gt_darknet" else None
    result = cb.evaluate(VOC100 / truth, VOC100 / layout, names=VOC100 / "voc.names", image_dir=images)
    # Fractions have 6 decimals, which moves overlaps that lie exactly on a threshold.
    rounded = truth == "gt_darknet" and not layout.endswith("relative")
    assert result.metrics["AP"] == pytest.approx(0.346958, abs=1e-4 if rounded else 1e-6)
    assert result.metrics["AP50"] == pytest.approx(0.610030, abs=1e-6)
    assert not result.warnings


@needs_shared
@pytest.mark.parametrize(("rules", "expected"), [("voc12", 0.613875), ("voc07", 0.607511)])
def test_voc100_keeps_difficult(rules, expected):
    result = cb.evaluate(VOC100 / "gt_voc", VOC100 / "dets_xyxy", names=VOC100 / "voc.names", rules=rules)
    assert result.metrics["AP50"] == pytest.approx(expected, abs=1e-6)


@needs_shared
@pytest.mark.parametrize(("rules", "expected"), [("voc12", 0.8958), ("voc07", 0.8864)])
def test_the_toy_example(rules, expected):
    result = cb.evaluate(SHARED / "toy/gt_voc", SHARED / "toy/dets_xyxy", rules=rules)
    assert result.metrics["AP50"] == pytest.approx(expected, abs=5e-5)


@needs_shared
def test_cartuchos_own_input():
    folder = SHARED / "frameworks/cartucho85"
    pair = folder / "voc_cartucho/input/ground-truth", folder / "voc_cartucho/input/detection-results"
    by_voc = cb.evaluate(*pair, rules="voc12", class_map="*=").metrics["AP50"]
    assert by_voc == pytest.approx(read_json(folder / "voc_cartucho/expected.json")["mAP"], abs=1e-12)
    for truth in (pair[0], folder / "gt.json"):
        by_coco = cb.evaluate(truth, pair[1], class_map="*=").metrics["AP"]
        assert by_coco == pytest.approx(read_json(folder / "pycocotools/expected.json")["bbox"]["AP"], abs=1e-12)


@needs_shared
@pytest.mark.parametrize("name", SETS)
def test_ultralytics_labels_against_coco(name):
    """Unlike predictions.json, the labels are not clipped."""
    folder = SHARED / "frameworks" / name
    expected = read_json(folder / "pycocotools/expected.json")["bbox"]
    assert cb.evaluate(folder / "gt.json", folder / "ultralytics/val/labels").metrics["AP"] == pytest.approx(
        expected["AP"], abs=1e-6
    )


@needs_shared
@pytest.mark.parametrize("name", SETS)
def test_ultralytics_against_its_own_data_set(name, tmp_path):
    folder = SHARED / "frameworks" / name
    gt, run = read_json(folder / "gt.json"), folder / "ultralytics"
    options = {"image_dir": write_images(tmp_path, gt), "rules": "ultralytics"}
    by_labels = cb.evaluate(run / "dataset/data.yaml", run / "val/labels", **options).metrics["AP"]
    assert by_labels == pytest.approx(read_json(run / "expected.json")["results_dict"]["metrics/mAP50-95(B)"], abs=1e-6)

    # The JSON file is clipped after scoring, so its reference is the COCO file from which the data set was made.
    gt["annotations"] = [record for record in gt["annotations"] if not record["iscrowd"]]
    by_json = [cb.evaluate(each, run / "val/predictions.json", **options) for each in (run / "dataset/data.yaml", gt)]
    assert by_json[0].metrics["AP"] == pytest.approx(by_json[1].metrics["AP"], abs=1e-6)


RUNS = [("shapes/ultralytics", "bbox"), ("poses/ultralytics", "keypoints"), ("poses/ultralytics", "bbox")]


@pytest.mark.parametrize(("run", "iou_type"), RUNS)
def test_fixture_labels_against_coco(run, iou_type):
    folder = FIXTURES / run
    expected = read_json(folder / "expected.json")["pycocotools_on_predictions_json"][iou_type]
    result = cb.evaluate(folder.parent / "gt.json", folder / "val/labels", iou_type=iou_type)
    assert result.metrics["AP"] == pytest.approx(expected[0], abs=1e-6)


def test_fixture_polygons_score_as_in_pycocotools():
    gt, labels = COCO(FIXTURES / "shapes/gt.json"), FIXTURES / "shapes/ultralytics_masks/val/labels"
    records = []
    for image in gt.imgs.values():
        path = labels / Path(image["file_name"]).with_suffix(".txt").name
        for line in path.read_text().splitlines() if path.exists() else []:
            label, *points, score = map(float, line.split())
            polygon = (np.reshape(points, (-1, 2)) * [image["width"], image["height"]]).ravel().tolist()
            (mask,) = mask_api.frPyObjects([polygon], image["height"], image["width"])
            category = sorted(gt.cats)[int(label)]
            records.append({"image_id": image["id"], "category_id": category, "segmentation": mask, "score": score})
    reference = COCOeval(gt, gt.loadRes(records), "segm")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    result = cb.evaluate(FIXTURES / "shapes/gt.json", labels, iou_type="segm")
    assert result.metrics["AP"] == pytest.approx(reference.stats[0], abs=1e-12)
    assert "traced-masks" in [warning.code for warning in result.warnings]


@pytest.mark.parametrize(("run", "iou_type"), RUNS)
@pytest.mark.parametrize("saved", ["labels", "predictions.json"])
def test_fixtures_against_their_own_data_set(run, iou_type, saved):
    folder = FIXTURES / run
    result = cb.evaluate(folder / "dataset/data.yaml", folder / "val" / saved, iou_type=iou_type, rules="ultralytics")
    assert result.metrics["AP"] == pytest.approx(
        read_json(folder / "expected.json")["unrounded"][iou_type]["AP"], abs=1e-6
    )
