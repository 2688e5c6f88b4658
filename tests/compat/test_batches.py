"""Evaluators that go batch by batch and join their records, as those of DETR and D-FINE do."""

import copy
import pickle
import subprocess
import sys

import faster_coco_eval
import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest

import cocobridge as cb
from tests import synthetic
from tests.scenes import reference, reference_pair, run
from tests.support import FIXTURES, ROOT, dataset, det, obj, write_json

GT, RESULTS = synthetic.dataset(4, images=16, masks=True)
IDS = [image["id"] for image in GT["images"]]
BATCHES = [IDS[:2], IDS[2:3], IDS[3:6], IDS[6:9], IDS[9:]]
"""The second has no detections."""


def by_method(evaluator):
    evaluator.evaluate()
    return evaluator.evalImgs


def by_own_loops(evaluator):
    params = evaluator.params
    evaluator._prepare()
    evaluator.ious = {(i, c): evaluator.computeIoU(i, c) for i in params.imgIds for c in params.catIds}
    cells = ((i, c, size) for c in params.catIds for size in params.areaRng for i in params.imgIds)
    return [evaluator.evaluateImg(*cell, params.maxDets[-1]) for cell in cells]


def compiled(evaluator):
    evaluator.evaluate()
    return evaluator._evalImgs_cpp


def in_batches(coco_class, evaluator, step, results=RESULTS, batches=BATCHES, joined_as="evalImgs"):
    """The records go through `pickle`, as they do between processes."""
    parts = []
    for batch in batches:
        found = copy.deepcopy([record for record in results if record["image_id"] in batch])
        evaluator.cocoDt = coco_class.loadRes(evaluator.cocoGt, found) if found else coco_class()
        evaluator.params.imgIds = list(np.unique(batch))
        parts.append(np.array(pickle.loads(pickle.dumps(step(evaluator)))).reshape(-1, 4, len(batch)))
    setattr(evaluator, joined_as, list(np.concatenate(parts, axis=2).ravel()))
    evaluator.params.imgIds = list(np.concatenate(batches))
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


def assert_whole(result, iou_type="bbox", **thresholds):
    whole = cb.evaluate(GT, RESULTS, iou_type=iou_type, **thresholds)
    assert result.fixed == whole.fixed
    assert result.metrics == pytest.approx(whole.metrics, abs=1e-12)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("step", [by_method, by_own_loops])
def test_result_counts_every_batch(step, iou_type):
    evaluator = cb.COCOeval(reference_pair(GT, RESULTS)[0], iouType=iou_type, iou_threshold=0.75)
    in_batches(cb.COCO, evaluator, step)
    assert evaluator.stats.tolist() == reference(GT, RESULTS, iou_type).stats.tolist()
    assert_whole(evaluator.result, iou_type, iou_threshold=0.75)


def test_batches_on_a_file_that_stays_in_columns(tmp_path):
    gt = cb.COCO(write_json(tmp_path / "gt.json", GT))
    evaluator = in_batches(cb.COCO, cb.COCOeval(gt, iouType="bbox"), by_method)
    assert evaluator.stats.tolist() == reference(GT, RESULTS).stats.tolist()


@pytest.mark.parametrize("step", [by_method, by_own_loops])
def test_under_patch_with_ground_truth_loaded_before(step):
    gt = reference_pair(GT, RESULTS)[0]
    with cb.patch(score_threshold=0.3) as patched:
        in_batches(pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval(gt, iouType="bbox"), step)
    assert_whole(patched.results["bbox"], score_threshold=0.3)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("batched", [True, False])
def test_patch_reaches_faster_coco_eval(batched, iou_type):
    gt, original = faster_coco_eval.COCO(copy.deepcopy(GT)), faster_coco_eval.COCOeval_faster.accumulate
    evaluator = faster_coco_eval.COCOeval_faster(
        gt, gt.loadRes(copy.deepcopy(RESULTS)), iou_type, separate_eval=batched
    )
    with cb.patch(score_threshold=0.3) as patched:
        if batched:
            in_batches(faster_coco_eval.COCO, evaluator, compiled, joined_as="_evalImgs_cpp")
        else:
            run(evaluator)
    assert_whole(patched.results[iou_type], iou_type, score_threshold=0.3)
    assert faster_coco_eval.COCOeval_faster.accumulate is original


def test_after_faster_coco_eval_has_taken_the_name_of_pycocotools():
    code = (
        "import faster_coco_eval; faster_coco_eval.init_as_pycocotools(); import cocobridge as cb, pycocotools, sys\n"
        "gt = cb.COCO(sys.argv[1]); e = cb.COCOeval(gt, gt.loadRes(sys.argv[2])); e.evaluate(); e.accumulate()\n"
        "print(cb.COCOeval.__base__.__module__, pycocotools.__name__, e.result.metrics['AP'])"
    )
    files = FIXTURES / "shapes" / "gt.json", FIXTURES / "shapes" / "segm.json"
    printed = subprocess.run([sys.executable, "-c", code, *files], cwd=ROOT, capture_output=True, text=True, check=True)
    expected = cb.evaluate(*files, iou_type="segm").metrics["AP"]
    assert printed.stdout.split() == ["pycocotools.cocoeval", "faster_coco_eval", str(expected)]


def test_the_limits_of_joined_records_are_told():
    gt = dataset([obj([0, 0, 9, 9])], images=2)
    results = [det([x, 50, 9, 9], 0.9) for x in range(101)]
    evaluator = in_batches(cb.COCO, cb.COCOeval(cb.COCO(gt), iouType="bbox"), by_method, results, [[1], [2]])
    with pytest.warns(cb.InputWarning, match="counts-capped"):
        assert evaluator.result.fixed.micro.fp == 100
    evaluator.iou_threshold = 0.45
    with pytest.raises(cb.OptionError, match=r"not at 0\.45"):
        _ = evaluator.result


@pytest.mark.parametrize("images", [1, 9])
@pytest.mark.parametrize("name", ["cat", "class_1", None])
def test_a_category_name_and_an_unknown_size_change_nothing(name, images):
    truth = dataset([obj([0, 0, 40, 40]), obj([50, 50, 40, 40], 2)], images=images, size=(-1, -1))
    records = [det([0, 0, 40, 38], 0.9, category_name=name)]
    gt, theirs = reference_pair(truth, records)
    results = cb.COCO.loadRes(gt, records)
    evaluator = cb.COCOeval(gt, results, "bbox")
    run(evaluator)
    assert evaluator.stats.tolist() == reference(truth, records).stats.tolist()
    assert results.dataset == theirs.dataset


def test_a_name_of_another_category_still_decides():
    gt = cb.COCO(dataset([obj([0, 0, 40, 40], 2)]))
    assert gt.loadRes([det([0, 0, 40, 40], 0.9, category=1, category_name="dog")]).anns[1]["category_id"] == 2
