import copy
import pickle

import numpy as np
import pycocotools.cocoeval
import pytest

import cocobridge as cb
from tests.compat.test_identity import assert_same_arrays, assert_same_records, load
from tests.scenes import reference, reference_pair, run
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

GT, RESULTS = (read_json(FIXTURES / "shapes" / name) for name in ("gt.json", "bbox.json"))


def evaluator(kind=cb.COCOeval, folder="shapes", iou_type="bbox"):
    gt = cb.COCO(FIXTURES / folder / "gt.json")
    return kind(gt, gt.loadRes(FIXTURES / folder / f"{iou_type}.json"), iou_type)


def test_it_is_a_subclass_that_builds_its_records_when_they_are_read():
    ours = evaluator()
    run(ours)
    assert isinstance(ours, pycocotools.cocoeval.COCOeval)
    assert not vars(ours).keys() & {"evalImgs", "ious", "_gts", "_dts"}
    ours.params.imgIds, ours.cocoDt = [], None
    assert_same_records(ours, reference(GT, RESULTS))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_go_on_from_any_step(clone):
    ours = clone(evaluator(iou_type="segm"))
    for step in ("evaluate", "accumulate", "summarize"):
        getattr(ours, step)()
        ours = clone(ours)
    theirs = reference(GT, read_json(FIXTURES / "shapes" / "segm.json"), "segm")
    assert_same_arrays(ours, theirs)
    assert_same_records(ours, theirs)
    assert ours.result.metrics["AP"] == theirs.stats[0]


class NoOverlap:
    def computeIoU(self, imgId, catId):
        return np.multiply(super().computeIoU(imgId, catId), 0.4)

    def computeOks(self, imgId, catId):
        return np.multiply(super().computeOks(imgId, catId), 0.4)


class NoDetections:
    def _prepare(self):
        super()._prepare()
        self._dts.clear()


class NoMatches:
    def evaluateImg(self, *args):
        record = super().evaluateImg(*args)
        return record and record | {key: record[key] * 0 for key in ("dtMatches", "gtMatches")}


@pytest.mark.parametrize("mixin", [NoOverlap, NoDetections, NoMatches])
@pytest.mark.parametrize(("folder", "iou_type"), [("shapes", "bbox"), ("poses", "keypoints")])
def test_overrides_reach_every_metric(mixin, folder, iou_type):
    ours, plain = (evaluator(kind, folder, iou_type) for kind in (type("Ours", (mixin, cb.COCOeval), {}), cb.COCOeval))
    pair = reference_pair(*(read_json(FIXTURES / folder / name) for name in ("gt.json", f"{iou_type}.json")))
    theirs = type("Theirs", (mixin, pycocotools.cocoeval.COCOeval), {})(*pair, iou_type)
    assert run(ours) == run(theirs) != run(plain)
    assert ours.result.fixed.micro.tp == 0 < plain.result.fixed.micro.tp
    assert ours.result.fixed.micro.objects == plain.result.fixed.micro.objects
    assert_same_arrays(ours, theirs)
    assert_same_records(ours, theirs)


def test_an_override_on_the_instance():
    ours = evaluator()
    original = ours.computeIoU
    ours.computeIoU = lambda *key: np.multiply(original(*key), 0.4)
    run(ours)
    assert (ours.stats[0], ours.result.fixed.micro.tp) == (0, 0)


def test_a_subclass_with_an_evaluate_of_its_own():
    class Own(cb.COCOeval):
        evaluate = pycocotools.cocoeval.COCOeval.evaluate

    ours, plain = evaluator(Own), evaluator()
    assert run(ours) == run(plain)
    assert (ours.result.metrics, ours.result.fixed) == (plain.result.metrics, plain.result.fixed)


def test_records_merged_by_hand_as_torchvision_does():
    ours, ids = evaluator(), sorted(image["id"] for image in GT["images"])
    parts = []
    for batch in (ids[:5], ids[5:]):
        ours.params.imgIds = batch
        ours.evaluate()
        parts.append(np.asarray(ours.evalImgs).reshape(-1, 4, len(batch)))
    ours.evalImgs, ours.params.imgIds = list(np.concatenate(parts, 2).flatten()), ids
    ours._paramsEval = copy.deepcopy(ours.params)
    ours.accumulate()
    ours.summarize()
    assert_same_arrays(ours, reference(GT, RESULTS))
    assert ours.result.fixed == cb.evaluate(GT, RESULTS).fixed


def test_params_changed_between_the_steps():
    both = evaluator(), pycocotools.cocoeval.COCOeval(*reference_pair(GT, RESULTS), "bbox")
    for each in both:
        each.evaluate()
        each.params.imgIds = each.params.imgIds[:6]
        each.accumulate()
        each.summarize()
    assert_same_arrays(*both)
    with pytest.raises(RuntimeError, match="changed after evaluate"):
        _ = both[0].result


@pytest.mark.parametrize(
    ("changes", "params", "code"),
    [
        ({"ignore": 1}, {}, "ignore-flag"),
        ({"difficult": 1}, {}, "difficult-flag"),
        ({}, {"useCats": 0, "catIds": [-1]}, "categories-lost"),
    ],
)
@pytest.mark.parametrize("route", ["files", "pycocotools objects"])
def test_the_rules_of_pycocotools_are_kept_and_warned_of(changes, params, code, route):
    gt = dataset([obj([0, 0, 9, 9], **changes), obj([50, 50, 9, 9])])
    results = [det([0, 0, 9, 9], 0.9)]
    ours = cb.COCOeval(*load(route, gt, results), "bbox")
    with pytest.warns(cb.InputWarning, match=code):
        run(ours, **params)
    assert_same_arrays(ours, reference(gt, results, **params))
    assert ([each.code for each in ours.result.warnings], ours.result.notes) == ([code], ())


@pytest.mark.parametrize("route", ["files", "list", "dicts read"])
def test_nothing_is_repaired_unasked(route):
    """Scores in percent, an image given twice, areas of 0, and two spellings of a name."""
    gt = dataset([obj([x, 0, 40, 40], 1 + x // 50 % 2, area=0) for x in range(0, 600, 50)], names=("cat", "Cat"))
    results = [det(each["bbox"], 99 - each["id"], 1) for each in gt["annotations"]] * 2
    ours = cb.COCOeval(*load(route, gt, results), "bbox")
    run(ours)
    assert_same_arrays(ours, reference(gt, results))
    assert ours.result.notes == ()


def test_what_would_stop_evaluate_is_a_warning(tmp_path):
    gt = dataset([obj([9 + x, 9, 40, 20, x / 200]) for x in range(0, 500, 10)])
    results = [det(each["bbox"], 0.9) for each in gt["annotations"]]
    coco = cb.COCO(write_json(tmp_path / "gt.json", gt), iou_type="obb")
    with pytest.warns(cb.InputWarning, match="small-angles"):
        found = coco.loadRes(results, iou_type="obb")

    class Rotated(cb.COCOeval):
        def computeIoU(self, imgId, catId):
            return np.eye(len(self._dts[imgId, catId]))

    ours = Rotated(coco, found, "bbox")
    with pytest.warns(cb.InputWarning, match="small-angles"):
        run(ours)
    assert ours.result.fixed.micro.tp == 50
    assert ([each.code for each in ours.result.warnings], ours.result.notes) == (["small-angles"], ())


def test_result_follows_the_thresholds_and_needs_the_steps():
    ours = evaluator()
    with pytest.raises(RuntimeError, match="accumulate"):
        _ = ours.result
    run(ours)
    for ours.score_threshold, ours.iou_threshold in ((0.2, 0.3), (0.8, 0.3)):
        thresholds = {"score_threshold": ours.score_threshold, "iou_threshold": ours.iou_threshold}
        assert ours.result.fixed == cb.evaluate(GT, RESULTS, **thresholds).fixed
