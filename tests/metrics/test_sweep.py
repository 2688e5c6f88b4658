import numpy as np
import pytest

import cocobridge as cb
from cocobridge._engine.sweep import Sweep
from cocobridge._tasks.detection.tuning.goal import Goal, bin_edges, score_bins
from tests import synthetic
from tests.scenes import reference

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

# Four objects; from the highest score down the detections are TP, FP, TP, TP, then two FP with one score.
WORKED = Sweep(np.array([1.0, 0.8, 0.7, 0.3, 0.1]), np.array([1, 1, 2, 3, 3]), np.array([0, 1, 1, 1, 3]), 4)


def pycocotools_counts(gt, results, threshold, iou):
    """TP, FP and FN by category id, from pycocotools' matches of the detections that reach the threshold."""
    evaluator = reference(gt, [each for each in results if each["score"] >= threshold], iouThrs=np.array([iou]))
    counts = {category["id"]: np.zeros(3, dtype=int) for category in gt["categories"]}
    for entry in evaluator.evalImgs:
        if entry and entry["aRng"] == evaluator.params.areaRng[0]:
            matched = entry["dtMatches"][0][~entry["dtIgnore"][0].astype(bool)] > 0
            objects = np.count_nonzero(entry["gtIgnore"] == 0)
            counts[entry["category_id"]] += (matched.sum(), (~matched).sum(), objects - matched.sum())
    return counts


@pytest.mark.parametrize("iou", [0.45, 0.75])
def test_every_row_is_what_pycocotools_matches_at_that_score(iou):
    gt, results = synthetic.dataset(3)
    results = [each | {"score": round(each["score"], 1)} for each in results]
    tuned = cb.tune(gt, results, iou_threshold=iou)
    scores = sorted({each["score"] for each in results}, reverse=True)
    assert tuned.sweep["score"].tolist() == scores
    expected = {score: pycocotools_counts(gt, results, score, iou) for score in scores}
    for row in tuned.sweep.itertuples():
        assert [row.tp, row.fp, row.fn] == sum(expected[row.score].values()).tolist()
    assert len(tuned.class_sweep) == len({(each["category_id"], each["score"]) for each in results})
    for row in tuned.class_sweep.itertuples():
        assert [row.tp, row.fp, row.fn] == expected[row.score][row.id].tolist()


def test_rates():
    assert WORKED.precision == pytest.approx([1, 1 / 2, 2 / 3, 3 / 4, 1 / 2])
    assert WORKED.recall == pytest.approx([1 / 4, 1 / 4, 1 / 2, 3 / 4, 3 / 4])
    assert WORKED.f1 == pytest.approx([2 / 5, 1 / 3, 4 / 7, 3 / 4, 3 / 5])


@pytest.mark.parametrize(("threshold", "counts"), [(2, (0, 0)), (0.8, (1, 1)), (0.75, (1, 1)), (0, (3, 3))])
def test_any_threshold_can_be_read(threshold, counts):
    assert (WORKED.at(threshold).tp, WORKED.at(threshold).fp) == counts


@pytest.mark.parametrize(
    ("goal", "row", "threshold"),
    [
        (Goal(), 3, 0.3),
        (Goal(min_precision=0.75), 3, 0.3),
        (Goal(min_precision=0.76), 0, 1.0),
        (Goal(min_recall=0.8), None, 0.3),
        (Goal(min_precision=1, min_recall=0.3), None, 1.0),
    ],
)
def test_the_choice_under_minimums(goal, row, threshold):
    assert (goal.best(WORKED), goal.threshold(WORKED)) == (row, threshold)


def test_of_equal_f1_the_highest_score_wins():
    assert Sweep(np.array([0.9, 0.2]), np.array([1, 2]), np.array([0, 2]), 2).best() == 0


def test_a_score_on_an_edge_is_in_the_bin_above_it():
    bins = score_bins(WORKED, bin_edges(WORKED.score))
    assert bins["low"].tolist() == [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0]
    assert bins["tp"].tolist() == [1, 0, 1, 0, 0, 0, 1, 0, 0, 0]
    assert bins["fp"].tolist() == [0, 1, 0, 0, 0, 0, 0, 0, 2, 0]
    assert bins["cumulative_recall"][[0, 2, 9]].tolist() == [1 / 4, 1 / 2, 3 / 4]
    assert bins["cumulative_precision"][[0, 2, 9]].tolist() == [1, 2 / 3, 1 / 2]


def test_bins_widen_to_hold_every_score():
    logits = Sweep(np.array([7.3, -2.1]), np.array([1, 1]), np.array([0, 1]), 1)
    bins = score_bins(logits, bin_edges(logits.score))
    assert (bins["tp"][0], bins["fp"][-1]) == (1, 1)
