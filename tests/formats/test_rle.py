import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as mask_api
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from cocobridge._core import compiled
from cocobridge._core.codes import STOPS
from cocobridge._core.shapes import rle
from tests.scenes import reference_pair, run
from tests.support import dataset, det, obj

RUNS = st.lists(st.sampled_from((0, 1, 15, 16, 31, 32, 511, 512, 40_000, 2**21)), min_size=1, max_size=9).filter(sum)


@pytest.fixture(autouse=True, scope="module", params=["as built", "not compiled"])
def _either_way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "is_built", compiled.is_built and request.param == "as built")
        yield


def compress(runs):
    """The format, one number at a time."""
    groups = []
    for place, length in enumerate(runs):
        number = length - (runs[place - 2] if place > 2 else 0)
        while not -16 <= number < 16:
            number, group = divmod(number, 32)
            groups.append(32 + group)
        groups.append(number % 32)
    return "".join(chr(48 + group) for group in groups)


def runs_in_loops(text):
    """The format, one character at a time; None if it is broken."""
    runs, groups = [], []
    for character in text:
        group = ord(character) - 48
        if not 0 <= group < 64 or len(groups) == 6:
            return None
        groups.append(group % 32)
        if group < 32:
            number = sum(each * 32**place for place, each in enumerate(groups)) - (group >= 16) * 32 ** len(groups)
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            groups = []
    return None if groups or not runs or min(runs) < 0 else runs


@given(st.lists(RUNS, min_size=1, max_size=6))
def test_areas_of_what_pycocotools_wrote(masks):
    texts = [mask_api.frPyObjects({"size": [sum(runs), 1], "counts": runs}, 1, 1)["counts"].decode() for runs in masks]
    assert texts == list(map(compress, masks)) == list(map(rle.from_runs, masks))
    assert rle.measure(texts, np.array(list(map(sum, masks)))).tolist() == [sum(runs[1::2]) for runs in masks]


def test_runs_that_all_take_six_characters():
    for extra in range(200):
        runs = [10**8, 10**8 + extra, 5 * 10**7, 2 * 10**7]
        assert rle.from_runs(runs) == rle.from_edges(np.cumsum(runs[:-1]), sum(runs)) == compress(runs)


@given(st.lists(st.text("012?@OP`aop/é", max_size=9), min_size=1, max_size=6))
def test_any_text_is_measured_or_refused(texts):
    decoded = [runs_in_loops(text) for text in texts]
    pixels = np.array([sum(runs or [1]) for runs in decoded])
    assert rle.measure(texts, pixels).tolist() == [-1 if runs is None else sum(runs[1::2]) for runs in decoded]
    assert (rle.measure(texts, pixels + 1) == -1).all()


GT = dataset([obj([0, 0, 5, 5], segmentation=[[0, 0, 5, 0, 5, 5, 0, 5]])], size=(10, 10))


@pytest.mark.parametrize("counts", ["", "0", "oooooooo0", "T3o", "0T3O", [50, 51], [101, -1], [], None, 7, [["a"]]])
def test_malformed_counts_are_refused(counts):
    results = [det([0, 0, 5, 5], 0.9, segmentation={"size": [10, 10], "counts": counts})]
    with pytest.raises(cb.InputError, match="record 1: the RLE counts"):
        cb.evaluate(GT, results, iou_type="segm")
    with pytest.raises(cb.InputError, match="record 1: the RLE counts"):
        cb.COCO(GT).loadRes(results)


@pytest.mark.parametrize("overriding", [False, True])
def test_cocoeval_checks_masks_that_pycocotools_loaded(overriding):
    results = [det([0, 0, 5, 5], 0.9, segmentation={"size": [10, 10], "counts": "05"})]
    evaluator = cb.COCOeval(*reference_pair(GT, results), "segm")
    if overriding:
        evaluator.computeOks = None
    with pytest.raises(cb.InputError, match="annotation with id 1"):
        run(evaluator)


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ({"size": [10**5, 10**5], "counts": "0"}, "size is 100000 x 100000"),
        ({"size": [0, 10], "counts": "0"}, "size is 0 x 10"),
        ({"size": [10**400, 10], "counts": "0"}, "size is"),
        ([[0, 0, 1e7, 0, 1e7, 1e7]], "outline"),
        ([[0, 0, float("nan"), 0, 5, 5]], "not finite"),
        ([[0, 0, 5, 0, 5]], "not a list of x, y"),
    ],
)
def test_masks_past_the_limits(segmentation, cause):
    with pytest.raises(cb.InputError, match=cause):
        cb.evaluate(GT, [det([0, 0, 5, 5], 0.9, segmentation=segmentation)], iou_type="segm")


def awkward_scene(rng):
    """Masks that are empty, whole, of another size, or cut at each column by empty runs, beside polygons and crowds."""

    def mask():
        height, (x, y), (across, down) = (
            rng.choice([12] * 9 + [11]),
            rng.integers(0, 4, 2),
            rng.choice([0, 6, 8, 12], 2),
        )
        pixels = np.zeros((height, 12), np.uint8, "F")
        pixels[y : y + down, x : x + across] = 1
        runs = runs_in_loops(mask_api.encode(pixels)["counts"].decode())
        if rng.random() < 0.3:
            runs[-1:] = [1, 0, runs[-1] - 1]
            runs[:1] = [min(runs[0], 3), 0, max(runs[0] - 3, 0)]
        return {"size": [int(height), 12], "counts": compress(runs)}

    def shape():
        return mask() if rng.random() < 0.6 else [(np.array([1, 1, 9, 1, 9, 9, 1, 9]) + rng.normal(0, 1, 8)).tolist()]

    objects = [obj([1, 1, 8, 8], segmentation=shape(), iscrowd=int(rng.random() < 0.2)) for _ in range(5)]
    found = [{"image_id": 1, "category_id": 1, "score": rng.random(), "segmentation": mask()} for _ in range(12)]
    return dataset(objects, size=(12, 12)), found


@pytest.mark.parametrize("thresholds", [[0, 0.1], [0.25, 0.5, 0.75, 1]])
def test_awkward_masks_match_as_in_pycocotools(thresholds):
    for seed in range(25):
        scene = awkward_scene(np.random.default_rng(seed))
        ours, theirs = (kind(*reference_pair(*scene), "segm") for kind in (cb.COCOeval, COCOeval))
        for evaluator in (ours, theirs):
            evaluator.params.iouThrs = np.array(thresholds, float)
            evaluator.evaluate()
            evaluator.accumulate()
        assert np.array_equal(ours.eval["precision"], theirs.eval["precision"]), seed


def test_a_file_of_many_slices(tmp_path):
    """Its masks are kept packed, and give the same as those in a list."""
    rng = np.random.default_rng(0)
    found = [record for _ in range(400) for record in awkward_scene(rng)[1] if record["segmentation"]["size"][0] == 12]
    objects = [obj([0, 0, 12, 12], segmentation=record["segmentation"]) for record in found[-40:]]
    gt, path = dataset(objects, size=(12, 12)), tmp_path / "found.json"
    path.write_text(json.dumps(found))
    run(reference := COCOeval(*reference_pair(gt, found), "segm"))
    options = {"iou_type": "segm", "rules": "coco", "allow": sorted(STOPS)}
    assert cb.evaluate(gt, path, **options).metrics["AP"] == pytest.approx(reference.stats[0], abs=1e-15)
    cb.convert(gt, path, output=tmp_path / "again.json", iou_type="segm", allow=sorted(STOPS))
    written = json.loads((tmp_path / "again.json").read_text())
    assert [record["segmentation"] for record in written] == [record["segmentation"] for record in found]
