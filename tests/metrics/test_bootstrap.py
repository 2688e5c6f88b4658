"""Weighted matches against the naive way: copy the images that were drawn, and run pycocotools on the copy."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests import synthetic
from tests.scenes import reference
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning", "ignore:Mean of empty slice")
METRICS = ("AP", "AP50", "AP75", "precision", "recall", "f1")


def drawn_copy(gt, results, drawn):
    ids = [gt["images"][index]["id"] for index in drawn]

    def copies(records):
        return [
            each | {"image_id": new} for new, old in enumerate(ids, 1) for each in records if each["image_id"] == old
        ]

    copy = gt | {
        "images": [gt["images"][index] | {"id": new} for new, index in enumerate(drawn, 1)],
        "annotations": [each | {"id": new} for new, each in enumerate(copies(gt["annotations"]), 1)],
    }
    return copy, copies(results)


def naive(gt, results, drawn, iou_type="bbox", cap=100):
    """`METRICS` by class and then over all classes, at a score of 0.5."""
    copy, copied = drawn_copy(gt, results, drawn)
    caps = [cap] if iou_type == "keypoints" else [1, cap, 100]
    evaluator = reference(copy, copied, iou_type, maxDets=caps)
    precision = evaluator.eval["precision"][..., 0, evaluator.params.maxDets.index(cap)]
    by_threshold = np.where(precision < 0, np.nan, precision).mean(axis=1)
    ap = np.array([by_threshold.mean(axis=0), by_threshold[0], by_threshold[5]])
    counts = np.zeros((3, len(gt["categories"])))
    for entry in evaluator.evalImgs:
        if entry and entry["aRng"] == evaluator.params.areaRng[0]:
            kept = (np.array(entry["dtScores"]) >= 0.5) & ~entry["dtIgnore"][0].astype(bool)
            found = (np.count_nonzero(entry["dtMatches"][0][kept]), kept.sum(), np.sum(entry["gtIgnore"] == 0))
            counts[:, evaluator.params.catIds.index(entry["category_id"])] += found
    tp, detections, objects = np.column_stack([counts, counts.sum(axis=1)])
    with np.errstate(invalid="ignore"):
        rates = [tp / detections, tp / objects, 2 * tp / (detections + objects)]
    return np.vstack([np.column_stack([ap, np.nanmean(ap, axis=1)]), *rates])


def weighted(gt, results, draws, iou_type="bbox", cap=100, rules="coco"):
    run = load(gt, results, InputOptions(iou_type=iou_type), Scoring(iou_type, max_dets=cap, rules=rules))
    overall, per_class = run.resampler()([np.bincount(drawn, minlength=len(gt["images"])) for drawn in draws])
    blank = np.full((len(draws), len(gt["categories"]) + 1), np.nan)
    each = [np.column_stack([per_class[name], overall[name]]) if name in overall else blank for name in METRICS]
    return np.stack(each, axis=1)


@pytest.mark.parametrize(("iou_type", "cap"), [("bbox", 100), ("bbox", 2), ("segm", 100), ("keypoints", 20)])
def test_a_resample_scores_as_its_copy_does(iou_type, cap):
    gt, results = synthetic.dataset(5, images=8, masks=iou_type == "segm", keypoints=iou_type == "keypoints")
    draws = [*np.random.default_rng(0).integers(8, size=(9, 8)), [3] * 8, [1, 1, 1], [0] * 10]
    expected = [naive(gt, results, drawn, iou_type, cap) for drawn in draws]
    np.testing.assert_allclose(weighted(gt, results, draws, iou_type, cap), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("rules", ["voc07", "voc12", "torchmetrics", "mmdet", "ultralytics", "ultralytics@8.4.36"])
def test_a_resample_follows_the_rules(rules):
    """`evaluate`, which the frameworks' own figures pin, scores the copy. One image passes MMDetection's first cap."""
    gt, results = synthetic.dataset(5, images=8)
    results += [results[0] | {"bbox": [0, 0, 1, 1], "score": 1.5 + i / 1000} for i in range(100)]
    results = [each | {"score": each["score"] - i * 1e-9} for i, each in enumerate(results)]
    draws = [*np.random.default_rng(0).integers(8, size=(4, 8)), [1, 1, 1], range(8)]
    for drawn, scores in zip(draws, weighted(gt, results, draws, cap=None, rules=rules), strict=True):
        result = cb.evaluate(*drawn_copy(gt, results, drawn), rules=rules)
        for row, metric in enumerate(METRICS[:3]):
            if result.metrics[metric] is not None:
                expected = [*result.per_class[metric], result.metrics[metric]]
                np.testing.assert_allclose(scores[row], expected, rtol=0, atol=1e-12)


def test_every_recall_falls_on_the_side_of_the_grid_that_pycocotools_puts_it():
    boxes = [(20 * i, 0, 10, 10) for i in range(25)]
    gt = dataset([obj(box) for box in boxes], size=(600, 100))
    results = [det(box, 1 - i / 25) for i, box in enumerate(boxes)]
    results += [det((0, 50, 10, 10), 0.99 - i / 25) for i in range(25)]
    draws = [[0] * copies for copies in (1, 2, 4)]
    expected = [naive(gt, results, drawn) for drawn in draws]
    np.testing.assert_allclose(weighted(gt, results, draws), expected, rtol=0, atol=1e-12)


def test_sizes_beyond_the_largest_range_count_as_in_pycocotools():
    huge, far = (0, 0, 2e5, 2e5), (3e5, 0, 2e5, 2e5)
    gt = dataset([obj(huge, area=900), obj((0, 0, 9, 9), image=2), obj((50, 0, 9, 9), image=2, area=2e10)], images=2)
    results = [det(far, 0.9), det((50, 0, 9, 9), 0.8, image=2), det((0, 50, 9, 9), 0.7), det(huge, 0.6)]
    draws = [[0, 1], [0, 0, 1], [0, 1, 1]]
    expected = [naive(gt, results, drawn)[:3] for drawn in draws]
    np.testing.assert_allclose(weighted(gt, results, draws)[:, :3], expected, rtol=0, atol=1e-12)


def test_the_intervals_are_the_expanded_percentiles_of_naive_differences():
    gt = synthetic.ground_truth(2, images=5, classes={1: "cat", 2: "dog"}, crowds=1)
    first, second = synthetic.detections(gt, 1, quality=0.5), synthetic.detections(gt, 2, quality=0.8)
    rng = np.random.default_rng(7)
    draws = [rng.integers(5, size=5) for _ in range(100)]
    delta = cache(lambda drawn: naive(gt, second, drawn) - naive(gt, first, drawn))
    deltas = [delta(tuple(sorted(drawn))) for drawn in draws]
    holding = [
        len({each["image_id"] for each in gt["annotations"] if not each["iscrowd"] and each["category_id"] in classes})
        for classes in ([1], [2], [1, 2])
    ]
    tails = [stats.norm.cdf(np.sqrt(n / (n - 1)) * stats.t.ppf(0.025, n - 1)) for n in holding]
    ends = [np.nanquantile(deltas, [tail, 1 - tail], axis=0, method="weibull")[..., i] for i, tail in enumerate(tails)]
    expected = np.stack(ends, axis=-1)

    compared = cb.compare(gt, [first, second], resamples=100, seed=7)
    assert compared.differences["metric"].tolist() == [*METRICS, "MAE", "RMSE", "bias"]
    overall, per_class = (each[each["metric"].isin(METRICS)] for each in (compared.differences, compared.per_class))
    np.testing.assert_allclose(overall[["low", "high"]].T, expected[..., -1], atol=1e-12)
    np.testing.assert_allclose(per_class[["low", "high"]].T, expected[..., :-1].reshape(2, -1), atol=1e-12)
