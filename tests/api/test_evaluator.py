import pickle

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._core.shapes.masks import decode
from tests import synthetic
from tests.scenes import reference, reference_pair
from tests.support import dataset, det, obj

NAMES = synthetic.SHAPES


def per_image(gt, records):
    """One dict of arrays per image, as a model or a data loader gives them."""
    coco, _ = reference_pair(gt, [{"image_id": gt["images"][0]["id"], "bbox": [0, 0, 1, 1], "category_id": 0}])
    for image in gt["images"]:
        rows = [record for record in records if record["image_id"] == image["id"]]
        boxes = np.reshape([row["bbox"] for row in rows], (-1, 4))
        arrays = {"boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])}
        keys = {
            "labels": "category_id",
            "scores": "score",
            "iscrowd": "iscrowd",
            "area": "area",
            "keypoints": "keypoints",
        }
        arrays |= {name: np.array([row[key] for row in rows]) for name, key in keys.items() if key in records[0]}
        if "segmentation" in records[0]:
            arrays["masks"] = np.array([decode(coco.annToRLE(row)) for row in rows], dtype=bool)
        yield arrays


def epoch(iou_type="bbox"):
    """Scores have one decimal, so that the order of images matters."""
    gt, results = synthetic.dataset(2, masks=iou_type == "segm", keypoints=iou_type == "keypoints")
    results = [record | {"score": round(record["score"], 1)} for record in results]
    ids = [image["id"] for image in gt["images"]]
    return gt, results, list(zip(per_image(gt, results), per_image(gt, gt["annotations"]), ids, strict=True))


def fed(evaluator, samples, *, targets=True, ids=True, size=5):
    for start in range(0, len(samples), size):
        found, truth, keys = map(list, zip(*samples[start : start + size], strict=True))
        evaluator.update(found, truth if targets else None, image_ids=keys if ids else None)
    return evaluator


def figures(result):
    return {key: result.to_dict()[key] for key in ("metrics", "fixed", "per_class")}


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("way", ["targets", "targets without ids", "ground truth once"])
def test_it_equals_the_file_route(iou_type, way):
    gt, results, samples = epoch(iou_type)
    names = {category["id"]: category["name"] for category in gt["categories"]}
    once = way == "ground truth once"
    evaluator = cb.Evaluator(gt, iou_type=iou_type) if once else cb.Evaluator(iou_type=iou_type, names=names)
    result = fed(evaluator, samples, targets=not once, ids="without" not in way).compute()
    assert figures(result) == figures(cb.evaluate(gt, results, iou_type=iou_type))
    assert result.metrics["AP"] == reference(gt, results, iou_type).stats[0]
    assert not result.warnings


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("shards", [[[0, 2, 4, 6, 8, 10, 1], [1, 3, 5, 7, 9, 11]], [[], range(11, -1, -1), [0, 0]]])
def test_any_sharding_with_repeats(once, shards):
    gt, results, samples = epoch()
    parts = [
        pickle.loads(
            pickle.dumps(
                fed(
                    cb.Evaluator(gt) if once else cb.Evaluator(names=NAMES),
                    [samples[i] for i in shard],
                    targets=not once,
                    size=2,
                )
            )
        )
        for shard in shards
    ]
    parts[0].merge(*parts[1:])
    assert figures(parts[0].compute()) == figures(cb.evaluate(gt, results))


def test_the_state_is_compact_and_its_own():
    _, _, samples = epoch("segm")
    evaluator = fed(cb.Evaluator(iou_type="segm"), samples)
    before = figures(evaluator.compute())
    assert len(pickle.dumps(evaluator)) < sum(found["masks"].size for found, _, _ in samples) / 50
    for found, truth, _ in samples:
        for array in (*found.values(), *truth.values()):
            array[...] = 0
    assert figures(evaluator.compute()) == before


def test_reset_and_an_image_that_changes():
    _, _, samples = epoch()
    evaluator = fed(cb.Evaluator(), samples)
    evaluator.update([samples[3][0]], [samples[3][1] | {"image_id": samples[0][2]}])
    with pytest.raises(cb.InputError, match="image-changed"):
        evaluator.compute()
    evaluator.reset()
    with pytest.raises(cb.InputError, match="update"):
        evaluator.compute()


@pytest.mark.parametrize("names", [None, ["dog", "cat"]])
def test_class_names_as_labels(names):
    evaluator = cb.Evaluator(names=names, box_format="xywh", gt_box_format="xywh")
    found = {"boxes": [[9, 9, 5, 5], [0, 0, 4, 4]], "scores": [0.9, 0.8], "labels": ["cat", "dog"]}
    evaluator.update([found, []], [{"boxes": [[9, 9, 5, 5]], "labels": ["cat"]}, {"boxes": [], "labels": []}])
    evaluator.update([[]], [{"boxes": [[9, 9, 5, 5]], "labels": ["cat"]}])
    table = evaluator.compute().per_class.set_index("name")
    assert table.loc[["cat", "dog"], ["tp", "fp", "fn"]].to_numpy().tolist() == [[1, 0, 1], [0, 1, 0]]


def test_misuse_is_named():
    gt, _, ((found, truth, _), *_) = epoch()
    for evaluator, arguments, cause in [
        (cb.Evaluator(), ([found],), "targets in every"),
        (cb.Evaluator(gt), ([found], [truth]), "either once"),
        (cb.Evaluator(gt), ([found],), "image_ids"),
        (cb.Evaluator(), ([found], [truth, truth]), "1 image, but 2 targets"),
        (cb.Evaluator(), ([found], [truth | {"area": [1]}]), "1 of 'area'"),
        (cb.Evaluator(), ([found], [{"boxes": truth["boxes"]}]), "labels"),
    ]:
        with pytest.raises(cb.InputError, match=cause):
            evaluator.update(*arguments)
    with pytest.raises(cb.InputError, match="differ in iou_type"):
        cb.Evaluator().merge(cb.Evaluator(iou_type="segm"))


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_masks_at_the_networks_resolution_are_noticed_against_targets():
    truth = np.zeros((1, 60, 80), dtype=bool)
    truth[0, 10:40, 20:60] = True

    def compute(**options):
        evaluator = cb.Evaluator(iou_type="segm", **options)
        evaluator.update(
            [{"masks": truth[:, ::2, ::2], "scores": [0.9], "labels": [0]}], [{"masks": truth, "labels": [0]}]
        )
        return evaluator.compute()

    with pytest.raises(cb.InputError) as stop:
        compute()
    assert (stop.value.code, compute(**stop.value.fix).metrics["AP"]) == ("mask-size", pytest.approx(1))


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("side", ["predictions", "targets"])
def test_the_fix_for_one_sides_layout_leaves_the_other_alone(side):
    xywh = [[10 + i, 20 + i, 40 + 3 * i, 45 + 2 * i] for i in range(20)]
    xyxy = [[x, y, x + w, y + h] for x, y, w, h in xywh]

    def compute(**options):
        evaluator = cb.Evaluator(**options)
        for found, truth in zip(*((xywh, xyxy) if side == "predictions" else (xyxy, xywh)), strict=True):
            evaluator.update(
                [{"boxes": [found], "scores": [found[0] / 99], "labels": [0]}], [{"boxes": [truth], "labels": [0]}]
            )
        return evaluator.compute()

    with pytest.raises(cb.InputError) as stop:
        compute()
    assert compute(**stop.value.fix).metrics["AP"] == pytest.approx(1)


TWO = {"boxes": [[10, 10, 50, 50], [60, 60, 100, 120]], "labels": [0, 1]}
FOUND = TWO | {"scores": [0.9, 0.8]}


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize(("class_map", "counts"), [({"a": "b"}, (1, 1)), ({"a": None}, (1, 0)), ({0: "b"}, (1, 1))])
def test_class_map_applies_beside_targets(class_map, counts):
    evaluator = cb.Evaluator(names=["a", "b"], class_map=class_map)
    evaluator.update([FOUND], [TWO], image_ids=3)
    micro = evaluator.compute().fixed.micro
    assert (micro.tp, micro.fp) == counts


def test_what_would_pair_or_name_things_wrongly_is_refused():
    with pytest.raises(cb.InputError, match="same order"):
        cb.Evaluator().update([FOUND | {"image_id": i} for i in (1, 2)], [TWO | {"image_id": i} for i in (2, 1)])
    with pytest.raises(cb.InputError, match="differ in names"):
        cb.Evaluator(names=["a", "b"]).merge(cb.Evaluator(names=["b", "a"]))
    with pytest.raises(cb.InputError, match="Pass names"):
        cb.Evaluator(labels="index")


def test_a_shuffled_epoch_meets_its_baseline():
    def result(order):
        evaluator = cb.Evaluator()
        for image in order:
            boxes = {"boxes": np.add(TWO["boxes"], image)}
            evaluator.update([FOUND | boxes], [TWO | boxes | {"image_id": image}])
        return evaluator.compute()

    cb.assert_matches_baseline(result([3, 1, 2]), result([1, 2, 3]).to_dict())


@pytest.mark.parametrize(("side", "field"), [("predictions", "scores"), ("predictions", "boxes"), ("targets", "boxes")])
def test_a_nan_is_refused_in_update_with_its_image(side, field):
    evaluator, batch = cb.Evaluator(), {"predictions": [FOUND, dict(FOUND)], "targets": [TWO, dict(TWO)]}
    batch[side][1][field] = np.array(batch[side][1][field], dtype=float)
    batch[side][1][field][1] = np.nan
    with pytest.raises(cb.InputError, match=rf"The {side} for image 'b\.jpg', row 2: .*NaN"):
        evaluator.update(**batch, image_ids=["a.jpg", "b.jpg"])
    with pytest.raises(cb.InputError, match="nothing to score"):
        evaluator.compute()


def test_a_baseline_without_names_holds_when_a_new_label_is_predicted():
    def result(label, score, box=(10, 10, 50, 50)):
        evaluator = cb.Evaluator()
        found = {"boxes": [[10, 10, 50, 50], [70, 70, 90, 90]], "scores": [0.9, score], "labels": [5, label]}
        evaluator.update([found], [{"boxes": [box], "labels": [5]}])
        return evaluator.compute()

    baseline = result(7, 0.1).to_dict()
    cb.assert_matches_baseline(result(2, 0.1), baseline)
    with pytest.raises(AssertionError, match="class '2': fp 0 -> 1"):
        cb.assert_matches_baseline(result(2, 0.8), baseline)
    with pytest.raises(cb.InputError, match="other ground truth"):
        cb.assert_matches_baseline(result(7, 0.1, (10, 10, 50, 51)), baseline)


def both_ways(found, targets, **options):
    evaluator = cb.Evaluator(**options)
    for output, target in [*zip(found, targets, strict=True), (found[0], targets[0])]:  # The sampler repeats one.
        evaluator.update([output], [target])
    return [((pickle.loads(pickle.dumps(evaluator)),), {}), ((targets, found), options)]


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_other_keys_of_targets_become_attributes():
    boxes = [[0, 0, 10, 10], [20, 20, 30, 30]]
    found = [{"boxes": boxes[:count], "scores": [0.9] * count, "labels": [0] * count} for count in (1, 2)]
    objects = {"boxes": boxes, "labels": [0, 0], "occluded": np.array([0, 1])}
    targets = [
        objects | {"image_id": 9, "weather": "night", "camera": np.array(1)},
        objects | {"image_id": 4, "weather": "day", "camera": 2},
    ]
    recalls = {"weather=night": 0.5, "camera=1": 0.5, "camera=2": 1, "occluded=1": 0.5, "occluded=0": 1}
    for inputs, options in both_ways(found, targets):
        assert {key: cb.evaluate(*inputs, where=key, **options).fixed.micro.recall for key in recalls} == recalls


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize(("unfinished", "absent", "expected"), [([0], [], 1), ([], [], 1 / 2), ([], [0], 1 / 3)])
def test_targets_hold_the_class_lists_of_lvis(unfinished, absent, expected):
    box, stray = [0, 0, 10, 10], [50, 50, 60, 60]
    found = [
        {"boxes": [stray, box], "scores": [0.9, 0.8], "labels": [0, 0]},
        {"boxes": [stray], "scores": [0.9], "labels": [0]},
    ]
    targets = [
        {"image_id": 1, "boxes": [box], "labels": [0], "not_exhaustive_category_ids": np.array(unfinished)},
        {"image_id": 2, "boxes": [], "labels": [], "neg_category_ids": absent},
    ]
    for inputs, options in both_ways(found, targets, rules="lvis"):
        assert cb.evaluate(*inputs, **options).metrics["AP"] == pytest.approx(expected)


@pytest.mark.parametrize("ids", [[2], 2, np.array([2])])
def test_an_image_with_an_empty_list_of_records_still_counts(ids):
    evaluator = cb.Evaluator(dataset([obj([0, 0, 9, 9], image=key) for key in (1, 2, 3)], images=3), images="predicted")
    evaluator.update([det([0, 0, 9, 9], 0.9)], image_ids=[1])
    evaluator.update([], image_ids=ids)
    evaluator.update([], image_ids=[])
    assert evaluator.compute().fixed.micro.recall == 0.5
