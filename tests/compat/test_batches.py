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


DENSE = dataset([obj([x, 0, 4, 4]) for x in range(0, 600, 5)], images=2)
DENSE_RESULTS = [det([x, 9 * (x % 3 == 0), 4, 4], 0.9 - x / 2000) for x in range(0, 600, 5)]
"""120 detections above 0.6. Every third misses its object."""


def dense(kind, step, results=DENSE_RESULTS, **thresholds):
    return in_batches(cb.COCO, kind(cb.COCO(DENSE), iouType="bbox", **thresholds), step, results, [[1], [2]])


class OwnOverlap(cb.COCOeval):
    def computeIoU(self, imgId, catId):
        return super().computeIoU(imgId, catId)


class OwnMatching(cb.COCOeval):
    evaluateImg = pycocotools.cocoeval.COCOeval.evaluateImg


@pytest.mark.parametrize(
    ("kind", "step"),
    [(cb.COCOeval, by_method), (cb.COCOeval, by_own_loops), (OwnOverlap, by_own_loops), (OwnMatching, by_method)],
)
def test_joined_records_count_the_detections_past_the_cap(kind, step):
    evaluator = dense(kind, step)
    assert evaluator.stats.tolist() == reference(DENSE, DENSE_RESULTS).stats.tolist()
    micro = evaluator.result.fixed.micro
    assert (micro.tp, micro.fp, micro.fn) == (80, 40, 40)
    micro = dense(kind, step, DENSE_RESULTS[:100]).result.fixed.micro
    assert (micro.tp, micro.fp, micro.fn) == (66, 34, 54)


def test_counts_that_the_cap_has_cut_do_not_come_out():
    lowered = dense(cb.COCOeval, by_own_loops, score_threshold=0.7)
    assert lowered.result.fixed.micro.detections == sum(each["score"] >= 0.7 for each in DENSE_RESULTS)
    lowered.score_threshold = 0.5
    for evaluator in (lowered, dense(OwnMatching, by_own_loops)):
        assert evaluator.stats.tolist() == reference(DENSE, DENSE_RESULTS).stats.tolist()
        with pytest.raises(cb.InputError, match=r"params\.maxDets") as stop:
            _ = evaluator.result
        assert (stop.value.code, stop.value.fix) == ("counts-capped", {"maxDets": ...})


def test_faster_coco_eval_keeps_its_ap_where_the_counts_are_cut():
    def results_under(caps):
        gt = faster_coco_eval.COCO(copy.deepcopy(DENSE))
        evaluator = faster_coco_eval.COCOeval_faster(gt, iouType="bbox", separate_eval=True)
        evaluator.params.maxDets = caps
        with cb.patch() as patched:
            in_batches(faster_coco_eval.COCO, evaluator, compiled, DENSE_RESULTS, [[1], [2]], "_evalImgs_cpp")
        return evaluator.stats, patched

    stats, patched = results_under([1, 10, 100])
    assert stats[0] == pytest.approx(reference(DENSE, DENSE_RESULTS).stats[0], abs=1e-12)
    with pytest.raises(cb.InputError, match="counts-capped"):
        _ = patched.results
    stats, patched = results_under([1, 10, 100, 300])
    assert (patched.results["bbox"].fixed.micro.tp, patched.results["bbox"].metrics["AP"]) == (80, stats[0])


def test_an_override_that_cannot_go_past_the_cap_still_gives_its_ap():
    class Cached(cb.COCOeval):
        def computeIoU(self, imgId, catId):
            return super().computeIoU(imgId, catId)[:100]

    evaluator = dense(Cached, by_method)
    assert evaluator.stats.tolist() == reference(DENSE, DENSE_RESULTS).stats.tolist()
    with pytest.raises(cb.InputError, match="counts-capped"):
        _ = evaluator.result


def test_joined_records_have_only_the_iou_thresholds_of_params():
    with pytest.raises(cb.OptionError, match=r"not at 0\.45"):
        _ = dense(cb.COCOeval, by_method, iou_threshold=0.45).result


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
