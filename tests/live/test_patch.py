"""The frameworks' own evaluators return the same under `patch`, and the operating point comes out of that run."""

import json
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
    common.write_json(tmp_path / "gt.json", GT)

    def evaluate():
        metric = CocoMetric(str(tmp_path / "gt.json"), **options)
        metric.dataset_meta = mmdet.dataset_meta(GT)
        return Evaluator(metric).offline_evaluate(mmdet.live(GT, results))

    unpatched = evaluate()
    with cb.patch() as patched:
        assert evaluate() == unpatched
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
