"""COCOeval against pycocotools, at zero tolerance. COCOBRIDGE_CASES sets the number of random cases.

Where annotation ids are 0 or repeat, pycocotools scores the same objects with sound ids, except under `patch`.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pycocotools.cocoeval
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from cocobridge._core.codes import CODES
from tests.scenes import reference, reference_pair, run, scenes, settings_for
from tests.support import FIXTURES, SHARED, needs_shared, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def assert_same_arrays(ours, theirs):
    assert ours.eval["counts"] == theirs.eval["counts"]
    for name in ("precision", "recall", "scores"):
        np.testing.assert_array_equal(ours.eval[name], theirs.eval[name], err_msg=name, strict=True)
    np.testing.assert_array_equal(ours.stats, theirs.stats, strict=True)


def assert_same_records(ours, theirs):
    assert len(ours.evalImgs) == len(theirs.evalImgs)
    for record, expected in zip(ours.evalImgs, theirs.evalImgs, strict=True):
        assert (record and list(record)) == (expected and list(expected))
        for key in expected or ():
            assert np.array_equal(record[key], expected[key]), (key, record, expected)
    assert ours.ious.keys() == theirs.ious.keys()
    assert all(np.array_equal(ours.ious[key], theirs.ious[key]) for key in theirs.ious)
    for name in ("_gts", "_dts"):
        ids = [
            {key: [r.get("_given_id", r["id"]) for r in group] for key, group in getattr(e, name).items() if group}
            for e in (ours, theirs)
        ]
        assert ids[0] == ids[1]


def with_sound_ids(gt):
    return gt | {"annotations": [each | {"id": number} for number, each in enumerate(gt["annotations"], 1)]}


def give_ids_back(theirs, gt):
    """Turn the ids of `with_sound_ids` in pycocotools' records into those of `gt`, with 0.5 for a match with 0."""
    ids = [None, *(each["id"] for each in gt["annotations"])]
    in_matches = np.array([0, *(key or 0.5 for key in ids[1:])])
    for record in filter(None, theirs.evalImgs):
        record["gtIds"] = [ids[key] for key in record["gtIds"]]
        record["dtMatches"] = in_matches[record["dtMatches"].astype(int)]
    for group in theirs._gts.values():
        group[:] = [each | {"id": ids[each["id"]]} for each in group]


def fill_in_missing_cap(theirs, lines):
    """Average pycocotools' own arrays where its summary gives -1 for want of a cap. Return the lines to expect."""
    params, keypoints = theirs.params, theirs.params.iouType == "keypoints"
    if (20 if keypoints else 100) in params.maxDets:
        return lines
    lines, cap = lines.splitlines(keepends=True), -1 if keypoints else 2
    cells = [(None, 0), (0.5, 0), (0.75, 0), (None, 1), (None, 2)]
    wanted = [(name, *cell) for name in ("precision", "recall") for cell in cells]
    for place, (name, iou, size) in enumerate(wanted if keypoints else wanted[:1]):
        assert theirs.stats[place] == -1
        values = theirs.eval[name][..., size, cap]
        values = values if iou is None else values[params.iouThrs == iou]
        theirs.stats[place] = value = values[values > -1].mean() if (values > -1).any() else -1
        lines[place] = f"{lines[place].partition('maxDets=')[0]}maxDets={params.maxDets[cap]:3d} ] = {value:.3f}\n"
    return "".join(lines)


def load(route, gt, results):
    if route == "pycocotools objects":
        return reference_pair(gt, results)
    with tempfile.TemporaryDirectory() as folder:
        coco = cb.COCO(write_json(Path(folder, "gt.json"), gt))
        if route == "dicts read":
            assert len(coco.imgs) == len(gt["images"])
        return coco, coco.loadRes(write_json(Path(folder, "dt.json"), results) if route == "files" else results)


CASES = int(os.environ.get("COCOBRIDGE_CASES", 160))
ROUTES = st.sampled_from(("files", "list", "dicts read", "pycocotools objects"))


@settings(max_examples=CASES)
@given(scenes(), ROUTES, st.data())
def test_random_cases_under_any_params_again_and_again(scene, route, data):
    iou_type, gt, results, sigmas = scene
    ours = cb.COCOeval(*load(route, gt, results), iou_type)
    theirs = COCOeval(*reference_pair(with_sound_ids(gt), results), iou_type)
    rounds = data.draw(st.lists(settings_for(gt), min_size=1, max_size=2))
    for number, params in enumerate(rounds, 1):
        if sigmas is not None:
            params = {**params, "kpt_oks_sigmas": sigmas}
        assert run(ours, **params) == fill_in_missing_cap(theirs, run(theirs, **params))
        event(f"{iou_type} on {'the engine' if ours._run else 'the loops of pycocotools'}")
        assert_same_arrays(ours, theirs)
        if number == len(rounds):
            give_ids_back(theirs, gt)
            assert_same_records(ours, theirs)
    assert ours.cocoGt.dataset == gt


@pytest.fixture(scope="module")
def patched_class():
    with cb.patch():
        return pycocotools.cocoeval.COCOeval


@settings(max_examples=CASES // 4)
@given(scenes(), ROUTES, st.data())
def test_patch_keeps_the_faults_too(patched_class, scene, route, data):
    iou_type, gt, results, sigmas = scene
    ours, theirs = patched_class(*load(route, gt, results), iou_type), COCOeval(*reference_pair(gt, results), iou_type)
    params = data.draw(settings_for(gt)) | ({} if sigmas is None else {"kpt_oks_sigmas": sigmas})
    assert run(ours, **params) == run(theirs, **params)
    assert_same_arrays(ours, theirs)
    assert_same_records(ours, theirs)


@settings(max_examples=60)
@given(scenes(id_traps=False))
def test_evaluate_gives_the_same_numbers(scene):
    iou_type, gt, results, sigmas = scene
    theirs = reference(gt, results, iou_type, **({} if sigmas is None else {"kpt_oks_sigmas": sigmas}))
    metrics = cb.evaluate(gt, results, iou_type=iou_type, sigmas=sigmas, allow=list(CODES)).metrics  # As they are.
    assert [-1 if value is None else value for value in metrics.values()] == theirs.stats.tolist()


@pytest.mark.parametrize(
    ("folder", "gt_name", "iou_type"),
    [
        (FIXTURES / "shapes", "gt.json", "bbox"),
        (FIXTURES / "shapes", "gt.json", "segm"),
        (FIXTURES / "poses", "gt.json", "keypoints"),
        pytest.param(SHARED / "cocoapi", "gt.json", "bbox", marks=needs_shared),
        pytest.param(SHARED / "cocoapi", "gt.json", "segm", marks=needs_shared),
        pytest.param(SHARED / "cocoapi", "keypoints_gt.json", "keypoints", marks=needs_shared),
    ],
)
def test_stored_data_sets(folder, gt_name, iou_type):
    gt_path, results_path = folder / gt_name, folder / f"{iou_type}.json"
    expected = read_json(folder / "expected.json")["stats"][iou_type]
    gt = cb.COCO(gt_path)
    ours = cb.COCOeval(gt, gt.loadRes(results_path), iou_type)
    run(ours)
    assert ours._run is not None
    assert "dataset" not in vars(gt)
    theirs = reference(read_json(gt_path), read_json(results_path), iou_type)
    assert_same_arrays(ours, theirs)
    assert_same_records(ours, theirs)
    assert list(ours.result.metrics.values()) == theirs.stats.tolist()
    assert cb.evaluate(gt_path, results_path, iou_type=iou_type).metrics == ours.result.metrics
    # The stored figures may come from another NumPy, whose sums can differ in the last bit.
    assert ours.stats.tolist() == pytest.approx(expected, abs=1e-15)
