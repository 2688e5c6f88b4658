"""A FiftyOne data set or view, as ground truth, gives the figures of pycocotools and of FiftyOne's own evaluation."""

import copy

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._io.ground_truth import read_ground_truth
from tests import synthetic
from tests.support import write_json


@pytest.fixture(scope="module")
def fo(tmp_path_factory):
    """FiftyOne starts its database as it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIFTYONE_DATABASE_DIR", str(tmp_path_factory.mktemp("database")))
        patch.setenv("FIFTYONE_DO_NOT_TRACK", "true")
        import fiftyone

        yield fiftyone


def imported(fo, gt, folder, **options):
    for image in gt["images"]:
        Image.new("RGB", (image["width"], image["height"])).save(folder / image["file_name"])
    where = {"data_path": str(folder), "labels_path": str(write_json(folder / "gt.json", gt))}
    return fo.Dataset.from_dir(dataset_type=fo.types.COCODetectionDataset, include_id=True, **where, **options)


def reference(folder, detections, iou_type, images=None):
    coco = COCO(folder / "gt.json")
    evaluation = COCOeval(coco, coco.loadRes(copy.deepcopy(detections)), iou_type)
    evaluation.params.imgIds = images or evaluation.params.imgIds
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return pytest.approx(evaluation.stats[:3], abs=1e-9)


def figures(*given, **options):
    result = cb.evaluate(*given, **options)
    assert not result.warnings
    return [result.metrics[key] for key in ("AP", "AP50", "AP75")]


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_a_coco_import_and_a_view_of_it(fo, tmp_path, iou_type):
    gt, detections = synthetic.dataset(7, masks=True)
    data = imported(fo, gt, tmp_path)
    assert figures(data, detections, iou_type=iou_type) == reference(tmp_path, detections, iou_type)
    ids = [image["id"] for image in gt["images"][3:9]]
    some = [record for record in detections if record["image_id"] in ids]
    view = data.match(fo.ViewField("coco_id").is_in(ids))
    assert figures(view, some, iou_type=iou_type) == reference(tmp_path, some, iou_type, ids)


def test_polylines(fo, tmp_path):
    gt = synthetic.ground_truth(7, masks=True, crowds=0)
    detections = synthetic.detections(gt, 7)
    data = imported(fo, gt, tmp_path, label_types="segmentations", use_polylines=True)
    assert figures(data, detections, iou_type="segm") == reference(tmp_path, detections, "segm")


def test_fields_attributes_and_filtered_labels(fo, tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    cat = fo.Detection(label="cat", bounding_box=[0.1, 0.2, 0.5, 0.4], pose="left", tags=["hard"], mask=np.eye(2) > 0)
    dog = fo.Detection(label="dog", bounding_box=[0.5, 0.5, 0.1, 0.1], iscrowd=True)
    sample = fo.Sample(
        str(tmp_path / "a.jpg"),
        tags=["night"],
        weather=fo.Classification(label="rain"),
        mine=fo.Detections(detections=[cat, dog]),
        theirs=fo.Detections(),
    )
    data = fo.Dataset()
    data.add_sample(sample)
    with pytest.raises(cb.InputError, match=r"select_fields\('mine'\)"):
        cb.evaluate(data, [])
    gt = read_ground_truth(data.exclude_fields("theirs"), InputOptions())
    np.testing.assert_allclose(gt.boxes_xywh, [[20, 20, 100, 40], [100, 50, 20, 10]])
    assert (gt.classes.names, gt.crowd.tolist(), gt.masks.areas[0]) == (("cat", "dog"), [False, True], 2000)
    assert (list(gt.attributes["pose"]), list(gt.attributes["tags"])) == (["left", None], [["hard"], []])
    assert (list(gt.images.attributes["weather"]), list(gt.images.attributes["tags"])) == (["rain"], [["night"]])
    view = data.select_fields("mine").filter_labels("mine", fo.ViewField("label") == "dog")
    assert len(read_ground_truth(view, InputOptions())) == 1
