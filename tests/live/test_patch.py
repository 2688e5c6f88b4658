"""The frameworks' own evaluators return the same under `patch`, and the operating point comes out of that run."""

import copy
import json
import math
import subprocess
import sys

import pycocotools.cocoeval
import pytest
from detectron2.evaluation import coco_evaluation
from mmdet.evaluation import CocoMetric
from mmengine.evaluator import Evaluator

import cocobridge as cb
from tests import synthetic
from tests.live.frameworks import common, detectron2, mmdet, torchmetrics
from tests.support import ROOT

GT, RESULTS = synthetic.dataset(4, masks=True)
pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.mark.parametrize(
    ("driver", "options"),
    [
        (detectron2, {}),
        (detectron2, {"use_fast_impl": False}),
        (detectron2, {"max_dets_per_image": 300}),
        (mmdet, {}),
        (mmdet, {"proposal_nums": (1, 10, 300)}),
        (torchmetrics, {}),
        (torchmetrics, {"extended_summary": True}),
    ],
)
def test_the_numbers_are_the_unpatched_ones(driver, options):
    unpatched = driver.evaluate(GT, RESULTS, **options)
    with cb.patch(score_threshold=0.4, iou_threshold=0.45) as patched:
        assert json.dumps(driver.evaluate(GT, RESULTS, **options)) == json.dumps(unpatched)
    for iou_type in ("bbox", "segm"):
        assert (
            patched.results[iou_type].fixed
            == cb.evaluate(GT, RESULTS, iou_type=iou_type, score_threshold=0.4, iou_threshold=0.45).fixed
        )
    assert not issubclass(coco_evaluation.COCOevalMaxDets, cb.COCOeval)
    assert pycocotools.cocoeval.COCOeval is cb.COCOeval.__base__


@pytest.mark.parametrize(("driver", "options"), [(detectron2, {}), (detectron2, {"use_fast_impl": False}), (mmdet, {})])
def test_an_annotation_id_of_zero_keeps_its_fault(driver, options):
    found = cb.evaluate(GT, RESULTS).fixed
    faulty = copy.deepcopy(GT)
    best = max(RESULTS, key=lambda record: record["score"])
    rivals = [
        each for each in faulty["annotations"] if all(each[key] == best[key] for key in ("image_id", "category_id"))
    ]
    min(rivals, key=lambda each: math.dist(each["bbox"], best["bbox"]))["id"] = 0
    unpatched = driver.evaluate(faulty, RESULTS, **options)
    assert json.dumps(unpatched) != json.dumps(driver.evaluate(GT, RESULTS, **options))
    with cb.patch() as patched, pytest.warns(cb.InputWarning, match="annotation-id-zero"):
        assert json.dumps(driver.evaluate(faulty, RESULTS, **options)) == json.dumps(unpatched)
    assert patched.results["bbox"].fixed == found


@pytest.mark.parametrize("options", [{}, {"use_mp_eval": True}], ids=["one process", "processes"])
def test_repeated_ids_keep_their_fault(tmp_path, options):
    faulty = GT | {"annotations": [each | {"id": each["id"] % 7 + 1} for each in GT["annotations"]]}
    unpatched = _by_mmdet(tmp_path, faulty, RESULTS, options)
    with cb.patch() as patched, pytest.warns(cb.InputWarning, match="annotation-ids-repeat"):
        assert _by_mmdet(tmp_path, faulty, RESULTS, options) == unpatched
    assert patched.results["bbox"].fixed == cb.evaluate(GT, RESULTS).fixed


def test_a_missing_cap_keeps_its_minus_one(tmp_path):
    with cb.patch() as patched, pytest.warns(cb.InputWarning, match="headline-cap-missing"):
        assert _by_mmdet(tmp_path, GT, RESULTS, {"proposal_nums": (1, 10, 300)})["coco/bbox_mAP"] == -1
    assert patched.results["bbox"].metrics["AP"] == cb.evaluate(GT, RESULTS, max_dets=300).metrics["AP"]


def _by_mmdet(folder, gt, results, options):
    common.write_json(folder / "gt.json", gt)
    metric = CocoMetric(str(folder / "gt.json"), **options)
    metric.dataset_meta = mmdet.dataset_meta(gt)
    return Evaluator(metric).offline_evaluate(mmdet.live(gt, results))


def test_detectron2_keypoints():
    gt, results = synthetic.dataset(4, keypoints=True)
    unpatched = detectron2.evaluate(gt, results)
    with cb.patch() as patched:
        assert json.dumps(detectron2.evaluate(gt, results)) == json.dumps(unpatched)
    assert patched.results["keypoints"].fixed == cb.evaluate(gt, results, iou_type="keypoints").fixed


@pytest.mark.parametrize(
    ("results", "options"), [(RESULTS, {"use_mp_eval": True}), ([], {})], ids=["processes", "empty"]
)
def test_mmdet_in_processes_and_without_detections(tmp_path, results, options):
    unpatched = _by_mmdet(tmp_path, GT, results, options)
    with cb.patch() as patched:
        assert _by_mmdet(tmp_path, GT, results, options) == unpatched
    assert [result.fixed for result in patched.results.values()] == [cb.evaluate(GT, RESULTS).fixed] * bool(results)


BEFORE_IMPORT = """
import json, cocobridge as cb
from tests import synthetic
patched = cb.patch()
from tests.live.frameworks import detectron2, mmdet, torchmetrics
data, counts, under = synthetic.dataset(4), [], []
for driver in (detectron2, mmdet, torchmetrics):
    with cb.patch() as inner:
        under.append(json.dumps(driver.evaluate(*data)))
    counts.append(inner.results["bbox"].fixed.micro.tp)
patched.undo()
from detectron2.evaluation.fast_eval_api import COCOeval_opt
assert not issubclass(COCOeval_opt, cb.COCOeval)
assert under == [json.dumps(driver.evaluate(*data)) for driver in (detectron2, mmdet, torchmetrics)]
assert counts == [cb.evaluate(*data).fixed.micro.tp] * 3
"""


def test_a_patch_before_the_import():
    done = subprocess.run([sys.executable, "-c", BEFORE_IMPORT], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
