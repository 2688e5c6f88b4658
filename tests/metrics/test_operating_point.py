import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as mask_api

import cocobridge as cb
from tests.checks.advice import evaluate_anyway
from tests.scenes import reference_pair, run, scenes
from tests.support import SHARED, dataset, det, needs_shared, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def count_in_loops(gt, results, iou_type, score_threshold, iou_threshold):
    """The definition, one detection at a time: TP, FP and FN by category id."""
    coco, _ = reference_pair(gt, results)

    def overlap(detection, target):
        shapes = [[r["bbox"] if iou_type == "bbox" else coco.annToRLE(r)] for r in (detection, target)]
        return mask_api.iou(*shapes, [target["iscrowd"]])[0, 0]

    counts = {}
    for category in sorted(coco.cats):
        objects = [a for a in gt["annotations"] if a["category_id"] == category]
        free, fp = [a for a in objects if not a["iscrowd"]], 0
        total = len(free)
        for found in sorted(results, key=lambda record: -record["score"]):
            if found["category_id"] != category or found["score"] < score_threshold:
                continue
            near = [a for a in objects if a["image_id"] == found["image_id"] and overlap(found, a) >= iou_threshold]
            if choices := [a for a in near if a in free]:
                free.remove(max(reversed(choices), key=lambda a, found=found: overlap(found, a)))
            elif not any(a["iscrowd"] for a in near):
                fp += 1
        counts[category] = (total - len(free), fp, len(free))
    return counts


class Slow(cb.COCOeval):
    def computeIoU(self, imgId, catId):
        return super().computeIoU(imgId, catId)


@settings(max_examples=150)
@given(
    scenes(("bbox", "segm"), id_traps=False), st.sampled_from((0, 0.1, 0.5)), st.sampled_from((0.2, 0.45, 0.5, 0.75))
)
def test_counts_equal_a_plain_loop(scene, score_threshold, iou_threshold):
    iou_type, gt, results, _ = scene
    thresholds = {"score_threshold": score_threshold, "iou_threshold": iou_threshold}
    expected = count_in_loops(gt, results, iou_type, **thresholds)
    found = [evaluate_anyway(gt, results, iou_type=iou_type, max_dets=1, **thresholds)]
    for kind in (cb.COCOeval, Slow) if all(a["area"] < 1e10 for a in gt["annotations"]) else (cb.COCOeval,):
        evaluator = kind(*reference_pair(gt, results), iou_type, **thresholds)
        run(evaluator, maxDets=[1, 2, 3])
        found.append(evaluator.result)
    for result in found:
        assert {row["id"]: (row["tp"], row["fp"], row["fn"]) for row in result.to_dict()["per_class"]} == expected
        micro = result.fixed.micro
        assert [micro.tp, micro.fp, micro.fn] == np.sum(list(expected.values()), axis=0).tolist()


@pytest.fixture
def worked():
    """Cats: 1 of 2 found, 2 false. Dogs: 1 object, no detection. Birds: no object, 1 detection. Fish: nothing."""
    gt = dataset([obj([0, 0, 10, 10]), obj([50, 0, 10, 10]), obj([0, 50, 10, 10], 2)], ("cat", "dog", "bird", "fish"))
    return gt, [det([0, 0, 10, 10], 0.5), det([99, 0, 9, 9], 0.9), det([99, 99, 9, 9], 0.6), det([0, 0, 9, 9], 0.8, 3)]


def test_rates_of_a_worked_example(worked):
    result = cb.evaluate(*worked)
    micro, macro = result.fixed.micro, result.fixed.macro
    assert (micro.objects, micro.detections, micro.tp, micro.fp, micro.fn) == (3, 4, 1, 3, 2)
    assert (micro.precision, micro.recall, micro.f1) == (1 / 4, 1 / 3, 2 / 7)
    assert (micro.miss_rate, micro.false_alarm_rate) == pytest.approx((2 / 3, 3 / 4))
    assert (macro.precision, macro.recall, macro.f1) == (1 / 6, 1 / 4, 1 / 5)
    rates = [(row["precision"], row["recall"], row["f1"], row["AP"]) for row in result.to_dict()["per_class"]]
    assert rates[1:] == [(None, 0, 0, 0), (0, None, 0, None), (None, None, None, None)]


def test_a_threshold_per_class(worked):
    micro = cb.evaluate(*worked, score_threshold={"cat": 0.7, "*": 0.85}).fixed.micro
    assert (micro.tp, micro.fp, micro.fn) == (0, 1, 3)
    with pytest.raises(cb.InputError, match="'cow'"):
        cb.evaluate(*worked, score_threshold={"cow": 0.7})
    with pytest.raises(cb.InputError, match="'dog'"):
        cb.evaluate(*worked, score_threshold={"cat": 0.7})


def test_nothing_to_find_and_nothing_found():
    result = cb.evaluate(dataset([]), [])
    assert set(result.metrics.values()) == {None}
    assert (result.fixed.micro.f1, result.fixed.macro.f1, result.fixed.micro.tp) == (None, None, 0)


def test_result_as_table_json_and_html(worked):
    worked[0]["categories"][0]["name"] = "<b>cat</b>"
    result = cb.evaluate(*worked)
    assert result.per_class.set_index("name").loc["dog", "fn"] == 1
    assert result.per_class["precision"].isna().tolist() == [False, True, False, True]
    assert '"precision": null' in result.to_json()
    assert "&lt;b&gt;cat" in result._repr_html_()
    assert "micro F1 0.286 (score >= 0.5, IoU >= 0.5; TP 1, FP 3, FN 2)" in repr(result)


@needs_shared
def test_the_sample_of_the_coco_api():
    folder = SHARED / "cocoapi"
    micro = cb.evaluate(folder / "gt.json", folder / "bbox.json", score_threshold=0.4, iou_threshold=0.45).fixed.micro
    assert (micro.tp, micro.fp, micro.fn) == (388, 51, 442)
