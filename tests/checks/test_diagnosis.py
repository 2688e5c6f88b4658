"""Each kind of fault is named, its fix gives pycocotools' value for the clean input, and sound input stays quiet."""

import copy
import os
import re

import numpy as np
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from cocobridge._core.shapes.masks import decode
from tests import synthetic
from tests.checks.advice import evaluate_anyway
from tests.scenes import reference
from tests.support import SHARED, dataset, det, needs_shared, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def codes(result):
    return [each.code for each in (*result.notes, *result.warnings)]


def assert_fixed(gt, results, code, expected, **options):
    (warning,) = evaluate_anyway(gt, results, **options).warnings
    assert warning.code == code
    fixed = evaluate_anyway(gt, results, **options | warning.fix)
    assert fixed.metrics["AP"] == pytest.approx(expected, abs=1e-9)
    assert not fixed.warnings
    return warning


def with_boxes(gt, records, change):
    sizes = {image["id"]: (image["width"], image["height"]) for image in gt["images"]}
    return [{**record, "bbox": list(change(*record["bbox"], *sizes[record["image_id"]]))} for record in records]


def letterbox(size, centred):
    def change(x, y, w, h, width, height):
        scale = size / max(width, height)
        left, top = ((size - side * scale) / 2 * centred for side in (width, height))
        return x * scale + left, y * scale + top, w * scale, h * scale

    return change


LAYOUTS = {
    "xyxy": lambda x, y, w, h, *_: (x, y, x + w, y + h),
    "cxcywh": lambda x, y, w, h, *_: (x + w / 2, y + h / 2, w, h),
    "yxyx": lambda x, y, w, h, *_: (y, x, y + h, x + w),
}


def fractions(x, y, w, h, width, height):
    return x / width, y / height, w / width, h / height


@pytest.fixture(params=[(3, 0.8), (4, 0.5)], ids=["good", "middling"])
def clean(request):
    seed, quality = request.param
    gt, results = synthetic.dataset(seed, images=30, quality=quality)
    return gt, results, reference(gt, results).stats[0]


@pytest.mark.parametrize(
    ("code", "change"),
    [
        *(("box-format", change) for change in LAYOUTS.values()),
        ("relative-boxes", fractions),
        ("relative-boxes", lambda *box: LAYOUTS["cxcywh"](*fractions(*box))),
        ("relative-boxes", lambda *box: LAYOUTS["yxyx"](*fractions(*box))),
        ("resized-frame", lambda *box: np.multiply(fractions(*box), 640)),
        ("resized-frame", lambda *box: np.multiply(fractions(*box), [512, 384, 512, 384])),
        ("resized-frame", lambda *box: np.multiply(fractions(*box), 128)),
        ("resized-frame", letterbox(640, centred=True)),
        ("resized-frame", letterbox(416, centred=False)),
        ("resized-frame", lambda *box: np.multiply(box[:4], min(800 / min(box[4:]), 1333 / max(box[4:])))),
    ],
)
def test_predicted_boxes(clean, code, change):
    gt, results, expected = clean
    warning = assert_fixed(gt, with_boxes(gt, results, change), code, expected)
    assert "With that corrected, they find" in warning.message


@pytest.mark.parametrize("wrong", [{"box_format": "cxcywh"}, {"relative": True}, {"input_size": "640x640"}])
def test_an_option_that_does_not_suit_the_file(clean, wrong):
    gt, results, expected = clean
    assert_fixed(gt, results, codes(evaluate_anyway(gt, results, **wrong))[0], expected, **wrong)


@pytest.mark.parametrize(
    ("change", "both"),
    [
        (LAYOUTS["xyxy"], False),
        (LAYOUTS["cxcywh"], False),
        (fractions, False),
        (LAYOUTS["xyxy"], True),
        (fractions, True),
    ],
)
def test_boxes_of_the_ground_truth(clean, change, both):
    gt, results, expected = clean
    faulty = {**gt, "annotations": with_boxes(gt, gt["annotations"], change)}
    assert_fixed(faulty, with_boxes(gt, results, change) if both else results, "ground-truth-boxes", expected)


def test_corners_in_a_set_of_two_objects():
    gt = dataset([obj([100, 100, 50, 40]), obj([300, 200, 80, 60])])
    assert_fixed(gt, [det([100, 100, 150, 140], 0.9), det([300, 200, 380, 260], 0.8)], "box-format", 1)


def relabel(records, labels):
    return [{**record, "category_id": labels[record["category_id"]]} for record in records]


def renumber(gt, results, ids):
    new = dict(zip(sorted(synthetic.SHAPES), ids, strict=True))
    categories = [{**category, "id": new[category["id"]]} for category in gt["categories"]]
    return {**gt, "categories": categories, "annotations": relabel(gt["annotations"], new)}, relabel(results, new)


@pytest.mark.parametrize(
    ("ids", "written", "code"),
    [
        ((1, 2, 3, 4, 5), (0, 1, 2, 3, 4), "class-numbering"),
        ((0, 1, 2, 3, 4), (1, 2, 3, 4, 5), "class-numbering"),
        ((2, 4, 7, 9, 12), (0, 1, 2, 3, 4), "class-numbering"),
        ((1, 2, 4, 5, 8), (1, 2, 3, 4, 5), "class-numbering"),
        ((2, 4, 7, 9, 12), (1, 3, 0, 4, 2), "class-numbering"),
        ((1, 2, 3, 4, 5), (3, 5, 1, 4, 2), "class-mapping"),
        ((1, 2, 3, 4, 5), (2, 1, 3, 4, 5), "class-mapping"),
        ((0, 1, 2, 3, 4), (2, 4, 7, 9, 12), "class-mapping"),
    ],
)
def test_classes(clean, ids, written, code):
    gt, results = renumber(*clean[:2], ids)
    assert_fixed(gt, relabel(results, dict(zip(ids, written, strict=True))), code, clean[2])


def test_one_class_after_an_unused_one():
    boxes = [[40 * i, 10, 30, 30] for i in range(12)]
    gt = dataset([obj(box, 2) for box in boxes], ("supercategory", "cell"))
    assert_fixed(gt, [det(box, 0.9 - i / 100, 1) for i, box in enumerate(boxes)], "class-numbering", 1)


def test_two_faults_at_once(clean):
    gt, results = renumber(*clean[:2], range(1, 6))
    faulty = relabel(with_boxes(gt, results, LAYOUTS["xyxy"]), {i: i - 1 for i in range(1, 6)})
    first, second = evaluate_anyway(gt, faulty).warnings
    assert evaluate_anyway(gt, faulty, **first.fix, **second.fix).metrics["AP"] == pytest.approx(clean[2], abs=1e-9)


def test_percentages_and_logits(clean):
    gt, results, expected = clean
    percent = [{**record, "score": record["score"] * 100} for record in results]
    result = cb.evaluate(gt, percent)
    assert (codes(result), result.metrics["AP"]) == (["percent-scores"], pytest.approx(expected, abs=1e-9))
    assert result.fixed == cb.evaluate(gt, results).fixed
    assert codes(evaluate_anyway(gt, [{**r, "score": r["score"] * 9 - 4} for r in results])) == ["scores-out-of-range"]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_images_repeated_by_a_sampler(iou_type):
    gt, results = synthetic.dataset(5, masks=iou_type == "segm", keypoints=iou_type == "keypoints")
    padded = results + [record for record in results if record["image_id"] == results[0]["image_id"]]
    result = cb.evaluate(gt, padded, iou_type=iou_type)
    assert (codes(result), result.metrics["AP"]) == (["repeated-detections"], reference(gt, results, iou_type).stats[0])
    kept = evaluate_anyway(gt, padded, iou_type=iou_type, drop_duplicates=False)
    assert (kept.notes, kept.metrics["AP"]) == ((), reference(gt, padded, iou_type).stats[0])


@pytest.mark.parametrize("part", [slice(0, 20), slice(0, 54), slice(1, None, 2), slice(30, None)])
def test_part_of_the_images(part):
    gt, results = synthetic.dataset(6, images=60)
    kept = [r for r in results if r["image_id"] in [image["id"] for image in gt["images"][part]]]
    expected = reference(gt, kept, imgIds=[record["image_id"] for record in kept]).stats[0]
    assert_fixed(gt, kept, "partial-predictions", expected)


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_masks_at_twice_the_size():
    gt, results = synthetic.dataset(7, masks=True)
    doubled = copy.deepcopy(results)
    for record in doubled:
        mask = decode(record["segmentation"]).repeat(2, axis=0).repeat(2, axis=1)
        record["segmentation"] = mask_api.encode(np.asfortranarray(mask))
    assert_fixed(gt, doubled, "mask-size", reference(gt, results, "segm").stats[0], iou_type="segm")


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        ([], "no-objects"),
        ([obj([0, 0, 90, 90], area=1)], "wrong-areas"),
        ([obj([0, 0, 90, 90]), obj([5, 5, 0, 9])], "empty-boxes"),
        ([obj([0, 0, 90, 90]), obj([5, 5, 9, 9], image=9)], "unlisted-image"),
        ([obj([0, 0, 90, 90]), obj([5, 5, 9, 9], 2), obj([5, 5, 9, 9], category=9)], "unlisted-category"),
        ([obj([0, 0, 90, 90]), obj([5, 5, 9, 9], category=0)], "mismatched-ids"),
        ([obj([0, 0, 90, 90], difficult=1)], "difficult-flag"),
    ],
)
def test_odd_ground_truth(objects, code):
    assert codes(evaluate_anyway(dataset(objects), [det([0, 0, 90, 90], 0.9)])) == [code]


def sound_set(seed):
    """Anything from one image to a hundred, mostly empty or full, with a model from perfect to pure noise."""
    rng = np.random.default_rng(seed)
    images, classes = rng.choice([1, 2, 3, 5, 10, 30, 100]), rng.choice([1, 2, 3, 10])
    occupied, per_image, side = rng.choice([0.1, 0.5, 1]), rng.choice([0, 1, 6]), rng.choice([20, 80, 250])
    recall, noise = rng.choice([0, 0.1, 0.5, 0.95]), rng.choice([0.01, 0.1, 0.3])
    confusion, false_alarms = rng.choice([0, 0.2, 1]), rng.choice([0, 0.5, 3, 20])

    def box(typical):
        size = np.minimum(rng.lognormal(np.log(typical), 0.5, 2), [630, 470])
        return np.r_[rng.random(2) * ([640, 480] - size), size]

    objects, results, guessed_side = [], [], rng.choice([20, 80, 250])
    for image in range(1, images + 1):
        for _ in range((1 + rng.poisson(per_image)) * (image == 1 or rng.random() < occupied)):
            truth, label = box(side), int(rng.integers(classes)) + 1
            objects.append(obj(truth.tolist(), label, image))
            if rng.random() < recall:
                found = np.maximum(truth + rng.normal(0, noise, 4) * np.tile(truth[2:], 2), 1)
                label = int(rng.integers(classes)) + 1 if rng.random() < confusion else label
                results.append(det(found.tolist(), rng.beta(4, 2), label, image))
        for _ in range(rng.poisson(false_alarms) + (image == 1)):
            results.append(det(box(guessed_side).tolist(), rng.beta(2, 3), int(rng.integers(classes)) + 1, image))
    return dataset(objects, [f"class {i}" for i in range(classes)], images), results


def test_sound_sets_stay_quiet():
    seeds = [*range(int(os.environ.get("COCOBRIDGE_CASES", 200))), 1331, 2723]  # Some frame fits their one object.
    assert {
        seed: found for seed in seeds if (found := {*codes(evaluate_anyway(*sound_set(seed)))} - {"at-chance"})
    } == {}


@needs_shared
@pytest.mark.parametrize(
    ("gt", "predictions", "iou_type"),
    [
        ("cocoapi/gt.json", "cocoapi/bbox.json", "bbox"),
        ("cocoapi/gt.json", "cocoapi/segm.json", "segm"),
        ("cocoapi/keypoints_gt.json", "cocoapi/keypoints.json", "keypoints"),
        ("frameworks/indoor85/gt.json", "frameworks/indoor85/detections.json", "bbox"),
        ("frameworks/cartucho85/gt.json", "frameworks/cartucho85/detections.json", "bbox"),
        ("frameworks/coco100/gt.json", "frameworks/coco100/detections.json", "bbox"),
        ("frameworks/coco100/gt.json", "frameworks/coco100/detections.json", "segm"),
    ],
)
def test_public_data_stays_quiet(gt, predictions, iou_type):
    found = codes(evaluate_anyway(SHARED / gt, SHARED / predictions, iou_type=iou_type))
    assert found == (["cap-cuts-detections"] if "coco100" in gt else [])


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("shift", [1, 17])
def test_images_numbered_by_another_export(shift, iou_type):
    gt, results = synthetic.dataset(3, images=40, masks=iou_type == "segm")
    ids = [image["id"] for image in gt["images"]]
    for image in gt["images"]:
        image.update(width=320, height=320)
    gt["annotations"] = [record for record in gt["annotations"] if not record["iscrowd"]]
    for record in results if iou_type == "segm" else ():
        record["segmentation"] = mask_api.frPyObjects(np.array([record["bbox"]]), 320, 320)[0]
    moved = dict(zip(ids, ids[shift:] + ids[:shift], strict=True))
    assert codes(evaluate_anyway(gt, results, iou_type=iou_type)) == []
    (warning,) = evaluate_anyway(
        gt, [r | {"image_id": moved[r["image_id"]]} for r in results], iou_type=iou_type
    ).warnings
    said, meant = map(int, re.findall(r"image (\d+)", warning.message))
    assert (warning.code, moved[meant]) == ("image-numbering", said)


def test_a_percentage_as_the_threshold():
    gt, weak = dataset([obj([0, 0, 9, 9])]), [det([0, 0, 9, 9], 0.2)]
    assert [codes(evaluate_anyway(gt, weak, score_threshold=each)) for each in (0.9, 50)] == [
        [],
        ["threshold-above-scores"],
    ]
    with pytest.raises(cb.InputError, match="finite number"):
        evaluate_anyway(gt, weak, score_threshold="tuned.json")
