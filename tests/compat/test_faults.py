"""The three faults of pycocotools: `COCOeval` corrects them on every path, and `patch` keeps them."""

import copy

import faster_coco_eval
import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from tests import synthetic
from tests.compat.test_batches import by_method, by_own_loops, compiled, in_batches
from tests.compat.test_identity import assert_same_arrays, load
from tests.scenes import reference, reference_pair, run
from tests.support import dataset, det, obj

SETS = {"bbox": synthetic.dataset(4, images=6), "segm": synthetic.dataset(4, images=6, masks=True)}
SETS["keypoints"] = synthetic.dataset(4, images=6, keypoints=True)
ZERO, REPEAT, CAP = "annotation-id-zero", "annotation-ids-repeat", "headline-cap-missing"


def with_fault(code, iou_type):
    """The id 0 goes to an object that is found. Ids repeat within images and across them."""
    gt, results = SETS[iou_type]
    if code == REPEAT:
        return gt | {"annotations": [each | {"id": each["id"] % 3 + 1} for each in gt["annotations"]]}
    records = filter(None, reference(gt, results, iou_type).evalImgs)
    found = next(
        key
        for record in records
        for key, ignored, score in zip(record["dtMatches"][0], record["dtIgnore"][0], record["dtScores"], strict=True)
        if key and not ignored and score > 0.5
    )
    return gt | {"annotations": [each | {"id": 0} if each["id"] == found else each for each in gt["annotations"]]}


def codes(findings):
    return [each.code for each in findings]


def subclass(*names):
    """Override these methods by pycocotools' own text of them, which calls none of ours."""
    return type(
        "Own", (cb.COCOeval,), {name: lambda *args, name=name: getattr(COCOeval, name)(*args) for name in names}
    )


class LooksUpIds(cb.COCOeval):
    def evaluateImg(self, imgId, catId, aRng, maxDet):
        assert all(self.cocoGt.anns[each["id"]]["bbox"] == each["bbox"] for each in self._gts[imgId, catId])
        return super().evaluateImg(imgId, catId, aRng, maxDet)


PATHS = {
    "columns": ("files", cb.COCOeval, {}),
    "dicts": ("dicts read", cb.COCOeval, {}),
    "pycocotools objects": ("pycocotools objects", cb.COCOeval, {}),
    "no categories": ("pycocotools objects", cb.COCOeval, {"useCats": 0}),
    "loops": ("files", cb.COCOeval, {"recThrs": np.array([0.1, 0.5, 0.2])}),
    "own overlap": ("pycocotools objects", subclass("computeIoU", "computeOks"), {}),
    "own matching": ("pycocotools objects", subclass("evaluateImg"), {"useCats": 0}),
    "own lookup": ("list", LooksUpIds, {}),
    "own evaluate": ("pycocotools objects", subclass("evaluate"), {}),
    "own everything": ("pycocotools objects", subclass("evaluate", "_prepare", "evaluateImg", "accumulate"), {}),
}


@pytest.mark.parametrize("code", [ZERO, REPEAT])
@pytest.mark.parametrize("iou_type", SETS)
def test_ids_mean_nothing_on_any_path(iou_type, code, capsys):
    (sound, results), gt = SETS[iou_type], with_fault(code, iou_type)
    assert reference(gt, results, iou_type).stats[0] != reference(sound, results, iou_type).stats[0]
    for path, (route, kind, params) in PATHS.items():
        truth, found = load(route, gt, results)
        before = copy.deepcopy(found.dataset) if route == "pycocotools objects" else None
        ours, theirs = kind(truth, found, iou_type), COCOeval(*reference_pair(sound, results), iou_type)
        assert run(ours, **params) == run(theirs, **params), path
        assert_same_arrays(ours, theirs)
        [line] = capsys.readouterr().err.splitlines()
        assert f"[{code}]" in line
        assert (codes(ours.result.notes), ours.result.warnings) == ([code], ())
        if "useCats" not in params:
            assert ours.result.fixed == cb.evaluate(sound, results, iou_type=iou_type).fixed
        assert (ours.cocoGt, ours.cocoDt, truth.dataset) == (truth, found, gt)
        assert before is None or before == found.dataset


@pytest.mark.parametrize("code", [ZERO, REPEAT])
@pytest.mark.parametrize("step", [by_method, by_own_loops])
def test_ids_mean_nothing_batch_by_batch(step, code):
    (sound, results), gt = SETS["segm"], with_fault(code, "segm")
    ids, truth = sorted(image["id"] for image in gt["images"]), reference_pair(gt, results)[0]
    ours = in_batches(cb.COCO, cb.COCOeval(truth, iouType="segm"), step, results, [ids[:2], ids[2:5], ids[5:]])
    assert_same_arrays(ours, reference(sound, results, "segm"))
    assert ours.result.fixed == cb.evaluate(sound, results, iou_type="segm").fixed
    assert (codes(ours.result.notes), truth.dataset) == ([code], gt)


@pytest.mark.parametrize("kind", [cb.COCOeval, subclass("evaluateImg")])
def test_the_records_have_the_ids_that_were_given(kind):
    gt = dataset([obj([0, 0, 9, 9], id=0), obj([50, 0, 9, 9], id=7), obj([99, 0, 9, 9], id=7)])
    ours = kind(*reference_pair(gt, [det([x, 0, 9, 9], 0.9) for x in (50, 200, 0, 99)]), "bbox")
    run(ours)
    assert (ours.evalImgs[0]["gtIds"], ours.evalImgs[0]["dtMatches"][0].tolist()) == ([0, 7, 7], [7, 0, 0.5, 7])


@pytest.mark.parametrize("kind", [cb.COCOeval, subclass("evaluateImg")])
@pytest.mark.parametrize(("ids", "code"), [((0, 1, 2), ZERO), ((4, 4, 4), REPEAT), ((-1, -1, -1), REPEAT)])
def test_detections_that_were_numbered_by_hand(ids, code, kind):
    gt = dataset([obj([0, 0, 9, 9]), obj([50, 0, 9, 9])])
    results = [det([0, 0, 9, 9], 0.9), det([0, 0, 9, 9], 0.8), det([50, 0, 9, 9], 0.7)]
    truth, found = reference_pair(gt, results)
    for record, key in zip(found.dataset["annotations"], ids, strict=True):
        record["id"] = key
    found.createIndex()
    ours = kind(truth, found, "bbox")
    run(ours)
    assert_same_arrays(ours, reference(gt, results))
    assert (ours.evalImgs[0]["dtIds"], codes(ours.result.notes)) == (list(ids), [code])


@pytest.mark.parametrize("path", ["columns", "own matching", "own everything"])
@pytest.mark.parametrize(("iou_type", "caps"), [("bbox", [1, 10, 300]), ("keypoints", [50])])
def test_a_missing_cap_is_that_of_the_other_aps(iou_type, caps, path, capsys):
    """No image has as many detections as either cap, so the usual caps give the same numbers."""
    route, kind, _ = PATHS[path]
    ours, theirs = kind(*load(route, *SETS[iou_type]), iou_type), COCOeval(*reference_pair(*SETS[iou_type]), iou_type)
    usual = f"maxDets={theirs.params.maxDets[-1]:3d}"
    assert run(ours, maxDets=caps) == run(theirs).replace(usual, f"maxDets={caps[-1]:3d}")
    assert_same_arrays(ours, theirs)
    [line] = capsys.readouterr().err.splitlines()
    assert f"[{CAP}]" in line
    assert (codes(ours.result.notes), ours.result.metrics["AP"], ours.params.maxDets) == ([CAP], ours.stats[0], caps)


def test_sound_input_gets_no_note(capsys):
    ours = cb.COCOeval(*load("files", *SETS["bbox"]), "bbox")
    run(ours, maxDets=[100, 300, 1000])
    assert (ours.result.notes, ours.result.warnings, capsys.readouterr().err) == ((), (), "")


@pytest.mark.parametrize("route", ["files", "pycocotools objects"])
@pytest.mark.parametrize("code", [ZERO, REPEAT, CAP])
def test_patch_gives_the_number_of_pycocotools_and_the_right_counts(code, route, capsys):
    sound, results = SETS["bbox"]
    gt, params = (sound, {"maxDets": [1, 10, 300]}) if code == CAP else (with_fault(code, "bbox"), {})
    theirs, pair = reference(gt, results, **params), load(route, gt, results)
    with cb.patch() as patched:
        ours = pycocotools.cocoeval.COCOeval(*pair, "bbox")
        with pytest.warns(cb.InputWarning, match=f"{code}.*includes? that bug"):
            run(ours, **params)
        assert capsys.readouterr().err == ""
        unpatched = cb.COCOeval(*load(route, gt, results), "bbox")
        run(unpatched, **params)
    assert_same_arrays(ours, theirs)
    assert unpatched.stats[0] == reference(sound, results).stats[0] != theirs.stats[0]
    result = patched.results["bbox"]
    assert (codes(result.warnings), result.notes, result.metrics["AP50"]) == ([code], (), theirs.stats[1])
    assert result.fixed == cb.evaluate(sound, results).fixed


@pytest.mark.parametrize("code", [ZERO, REPEAT])
def test_patch_batch_by_batch(code):
    (sound, results), gt = SETS["bbox"], with_fault(code, "bbox")
    ids, truth = sorted(image["id"] for image in gt["images"]), reference_pair(gt, results)[0]
    steps = (by_own_loops, results, [ids[:2], ids[2:]])
    theirs = in_batches(pycocotools.coco.COCO, COCOeval(copy.deepcopy(truth), iouType="bbox"), *steps)
    with cb.patch() as patched, pytest.warns(cb.InputWarning, match=code):
        ours = in_batches(pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval(truth, iouType="bbox"), *steps)
    assert_same_arrays(ours, theirs)
    result = patched.results["bbox"]
    [warning] = result.warnings
    assert (
        (result.fixed == cb.evaluate(sound, results).fixed)
        == ("joined batches" not in warning.message)
        == (code == ZERO)
    )


@pytest.mark.filterwarnings("ignore:Found annotation id 0", "ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("code", [ZERO, REPEAT, CAP])
def test_patch_gives_the_number_of_faster_coco_eval(code, batched):
    """Of the three faults, it has only the first."""
    sound, results = SETS["bbox"]
    gt = sound if code == CAP else with_fault(code, "bbox")
    ids = sorted(image["id"] for image in gt["images"])

    def stats():
        truth = faster_coco_eval.COCO(copy.deepcopy(gt))
        found = truth.loadRes(copy.deepcopy(results))
        evaluator = faster_coco_eval.COCOeval_faster(truth, found, "bbox", separate_eval=batched)
        evaluator.params.maxDets = [1, 10, 300 if code == CAP else 100]
        if batched:
            in_batches(faster_coco_eval.COCO, evaluator, compiled, results, [ids[:2], ids[2:]], "_evalImgs_cpp")
        else:
            run(evaluator)
        return evaluator.stats.tolist()

    with cb.patch() as patched:
        under = stats()
    result, right = patched.results["bbox"], cb.evaluate(sound, results)
    assert under == stats()
    assert result.metrics["AP"] == pytest.approx(under[0], abs=1e-12)
    assert (under[0] == pytest.approx(right.metrics["AP"], abs=1e-12)) == (code != ZERO)
    assert (codes(result.warnings), codes(result.notes)) == ([code] * (code == ZERO), [code] * (code == REPEAT))
    assert (result.fixed == right.fixed) != any("joined batches" in each.message for each in result.warnings)
