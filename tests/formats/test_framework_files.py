"""Files that the real frameworks wrote give the AP that pycocotools gives for the same detections."""

import pytest

import cocobridge
from tests.formats.reading import Read
from tests.support import FIXTURES, SHARED, needs_shared, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

PUBLIC = SHARED / "frameworks"
UNROUNDED = {
    "detectron2/coco_instances_results.json": "coco",
    "detectron2/instances_predictions.pth": "detectron2",
    "mmdet/results.bbox.json": "coco",
    "mmdet/results.pkl": "mmdet",
    "mmdet/inferencer": "mmdet",
    "mmdet/inferencer/preds": "mmdet",
    "sahi/result.json": "sahi",
}


def check(gt, path, expected, format_name, **options):
    """`expected` starts with AP, AP50 and AP75. Reading must have nothing to warn of."""
    metrics = cocobridge.evaluate(gt, path, **options).metrics
    assert [metrics["AP"], metrics["AP50"], metrics["AP75"]] == pytest.approx(list(expected)[:3], abs=1e-6)
    found = Read(gt, path, **{"iou_type": "bbox"} | options)
    assert (found.detections.format, found.codes) == (format_name, [])
    return found.mapping


def public_figures(dataset, key="bbox"):
    return read_json(PUBLIC / dataset / "pycocotools/expected.json")[key].values()


def fixture_figures(dataset, iou_type):
    return read_json(FIXTURES / dataset / "expected.json")["stats"][iou_type]


@needs_shared
@pytest.mark.parametrize("dataset", ["coco100", "indoor85", "cartucho85"])
@pytest.mark.parametrize("file", UNROUNDED)
def test_public_boxes(dataset, file):
    check(PUBLIC / dataset / "gt.json", PUBLIC / dataset / file, public_figures(dataset), UNROUNDED[file])


@needs_shared
@pytest.mark.parametrize("file", ["detectron2/instances_predictions.pth", "mmdet/results.pkl", "mmdet/inferencer"])
def test_public_masks(file):
    expected = public_figures("coco100", "segm_bbox_key_removed")
    check(PUBLIC / "coco100/gt.json", PUBLIC / "coco100" / file, expected, UNROUNDED[file], iou_type="segm")


@needs_shared
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("dataset", "run", "rule"),
    [
        ("coco100", "val", "index from 1"),
        ("coco100", "val_as_coco", "category id"),
        ("indoor85", "val", "index from 1"),
        ("cartucho85", "val", "index from 1"),
    ],
)
def test_public_ultralytics(dataset, run, rule, named):
    folder = PUBLIC / dataset / "ultralytics"
    expected = read_json(folder / "expected.json")["pycocotools_on_predictions_json"].values()
    options = {"names": folder / "dataset/data.yaml"} if named else {}
    mapping = check(folder.parent / "gt.json", folder / run / "predictions.json", expected, "ultralytics", **options)
    assert f"images by file name, classes by {'name' if named else rule}" in mapping


@needs_shared
@pytest.mark.parametrize("named", [False, True])
def test_public_hugging_face(named):
    folder = PUBLIC / "indoor85/huggingface"
    options = {"image_list": folder / "file_names.json"} | ({"names": folder / "id2label.json"} if named else {})
    path = folder / "post_process_object_detection.json"
    check(folder.parent / "gt.json", path, public_figures("indoor85"), "huggingface", **options)


@needs_shared
@pytest.mark.parametrize("chosen", [None, "libreyolo"])
def test_public_libreyolo(chosen):
    path = PUBLIC / "cartucho85/libreyolo/predictions.json"
    check(PUBLIC / "cartucho85/gt.json", path, public_figures("cartucho85"), chosen or "coco", format=chosen)


@pytest.mark.parametrize(
    ("dataset", "file", "iou_type"),
    [("shapes", file, "bbox") for file in UNROUNDED]
    + [("shapes", file, "segm") for file in UNROUNDED if "bbox" not in file and "sahi" not in file]
    + [("poses", file, "keypoints") for file in UNROUNDED if "detectron2" in file],
)
def test_fixtures(dataset, file, iou_type):
    expected = fixture_figures(dataset, iou_type)
    check(FIXTURES / dataset / "gt.json", FIXTURES / dataset / file, expected, UNROUNDED[file], iou_type=iou_type)


@pytest.mark.parametrize(
    ("dataset", "file", "iou_type"),
    [
        ("shapes", "libreyolo/predictions.json", "bbox"),
        ("shapes", "libreyolo_masks/predictions_masks.json", "segm"),
        ("poses", "libreyolo/predictions.json", "keypoints"),
    ],
)
def test_libreyolo_fixtures(dataset, file, iou_type):
    folder, expected = FIXTURES / dataset, fixture_figures(dataset, iou_type)
    check(folder / "gt.json", folder / file, expected, "libreyolo", iou_type=iou_type, format="libreyolo")


@pytest.mark.parametrize(
    ("dataset", "run", "iou_type"),
    [
        ("shapes", "ultralytics", "bbox"),
        ("shapes", "ultralytics_masks", "segm"),
        ("poses", "ultralytics", "keypoints"),
    ],
)
def test_ultralytics_fixtures(dataset, run, iou_type):
    folder = FIXTURES / dataset / run
    expected = read_json(folder / "expected.json")["pycocotools_on_predictions_json"][iou_type]
    check(folder.parent / "gt.json", folder / "val/predictions.json", expected, "ultralytics", iou_type=iou_type)


def test_sahi_polygons():
    folder = FIXTURES / "shapes/sahi_masks"
    expected = read_json(folder / "expected.json")["pycocotools_on_result_json"]["segm"]
    check(folder.parent / "gt.json", folder / "result.json", expected, "sahi", iou_type="segm")


def test_hugging_face_fixture():
    folder = FIXTURES / "shapes/huggingface"
    options = {"image_list": folder / "file_names.json", "names": folder / "id2label.json"}
    path = folder / "post_process_object_detection.json"
    check(folder.parent / "gt.json", path, fixture_figures("shapes", "bbox"), "huggingface", **options)
