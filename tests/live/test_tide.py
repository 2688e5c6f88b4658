"""Error types and their costs against tidecv."""

from dataclasses import replace

import pytest
from pycocotools.coco import COCO
from tidecv import TIDE, Data

from cocobridge._core.options import InputOptions
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.errors.error_types import error_types
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests import synthetic
from tests.support import SHARED, needs_shared, read_json

TIDE_NAMES = ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss")
TIDE_RULES = replace(Rules(), recall_grid=tuple(step / 100 for step in range(101)), max_dets=None)


def run_tide(gt, results, iou_type, iou):
    coco = COCO()
    coco.dataset = gt
    coco.createIndex()
    truth, found = Data("truth", max_dets=len(results)), Data("found")
    for image in gt["images"]:
        truth.add_image(image["id"], image["file_name"])
    for each in gt["annotations"]:
        add = truth.add_ignore_region if each["iscrowd"] else truth.add_ground_truth
        add(each["image_id"], each["category_id"], each["bbox"], coco.annToRLE(each) if iou_type == "segm" else None)
    for each in results:
        found.add_detection(
            each["image_id"], each["category_id"], each["score"], each["bbox"], each.get("segmentation")
        )
    return TIDE(pos_threshold=iou).evaluate(truth, found, mode=TIDE.MASK if iou_type == "segm" else TIDE.BOX)


def aimed_at(run, on_crowd):
    """The objects that nothing found, and that tidecv gives to a wrong class or a poor localisation."""
    errors = (error for error in run.errors if error.short_name in ("Cls", "Loc") and error.match is not None)
    return {error.gt["_id"] for error in errors if (error.pred["used"] is None) == on_crowd}


def assert_same_as_tide(gt, results, iou_type, iou):
    """tidecv averages in a 0 for a class without objects, so those are left out.

    It also lists detections on crowds. Here they are no errors, and an object that only they were aimed at is missed.
    """
    present = {each["category_id"] for each in gt["annotations"] if not each["iscrowd"]}
    results = [each for each in results if each["category_id"] in present]
    matcher = load(gt, results, InputOptions(iou_type=iou_type), Scoring(iou_type, iou_threshold=iou)).matcher
    typed = error_types(matcher, iou, Rules())
    ap, costs = typed.costs(TIDE_RULES)

    run = run_tide(gt, results, iou_type, iou)
    gains = {kind.short_name: gain / 100 for kind, gain in run.fix_main_errors().items()}
    counted = [error.short_name for error in run.errors if not hasattr(error, "pred") or error.pred["used"] is not None]
    counted += ["Miss"] * len(aimed_at(run, on_crowd=True) - aimed_at(run, on_crowd=False))
    assert ap == pytest.approx(run.ap / 100, abs=1e-12)
    assert costs.tolist() == pytest.approx([gains[name] for name in TIDE_NAMES], abs=1e-12)
    assert typed.count(matcher.ranking.within(TIDE_RULES.cap)).sum(axis=1).tolist() == [
        counted.count(name) for name in TIDE_NAMES
    ]


@pytest.mark.parametrize("iou", [0.5, 0.75])
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(5))
def test_synthetic(seed, iou_type, iou):
    assert_same_as_tide(*synthetic.dataset(seed, images=60, masks=iou_type == "segm", quality=0.4), iou_type, iou)


@needs_shared
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_coco(iou_type):
    folder = SHARED / "frameworks" / "coco100"
    gt, results = read_json(folder / "gt.json"), read_json(folder / "detections.json")
    if iou_type == "segm":
        del results[470]  # Exactly half of it lies on a crowd, which is enough for pycocotools but not for tidecv.
    assert_same_as_tide(gt, results, iou_type, 0.5)
