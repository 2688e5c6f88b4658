import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as mask_api

import cocobridge as cb
from cocobridge._core.shapes import rle
from tests.scenes import reference_pair, run
from tests.support import dataset, det, obj

RUNS = st.lists(st.sampled_from((0, 1, 15, 16, 31, 32, 511, 512, 40_000, 2**21)), min_size=1, max_size=9).filter(sum)


def compress(runs):
    return mask_api.frPyObjects({"size": [sum(runs), 1], "counts": runs}, sum(runs), 1)["counts"].decode()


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
    areas = rle.measure([compress(runs) for runs in masks], np.array([sum(runs) for runs in masks]))
    assert areas.tolist() == [sum(runs[1::2]) for runs in masks]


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
