"""Hypothesis strategies for small, awkward data sets, and pycocotools' answer for them.

Boxes lie on a coarse grid and scores come from a short list, so ties in IoU and score are the rule. Sides of 32 and 96
put areas on the size borders.
"""

import contextlib
import copy
import io

import numpy as np
from hypothesis import strategies as st
from pycocotools import mask as mask_api
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cocobridge._core.shapes.masks import decode

SIDE = 160
IMAGE_IDS = (3, 1, 20, 7)
CATEGORY_IDS = (5, 2, 9)
AREAS = (0, 1023.9, 1024, 1024.1, 9216, 9216.1, 2e10)


@st.composite
def scenes(draw, iou_types=("bbox", "bbox", "segm", "keypoints"), id_traps=True):
    """Draw the IoU type, a ground truth, results, and the sigmas of its skeleton."""
    iou_type = draw(st.sampled_from(iou_types))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    image_ids = IMAGE_IDS[: draw(st.integers(1, 4))]
    if draw(st.integers(0, 5)) == 5:
        image_ids = tuple(f"im{key}" for key in image_ids)
    category_ids = CATEGORY_IDS[: draw(st.integers(1, 3))]
    joints = draw(st.sampled_from((17, 3, 9, 20)))
    jitter = draw(st.sampled_from((0, 0, 0.37, 4)))
    scores = draw(st.sampled_from(((0.5,), (0.1, 0.5, 0.9), (-1.5, -0.0, 0.0, 3), tuple(rng.random(40)))))

    def record(like=None):
        box = [*rng.choice([0, 8, 16, 32], 2), *rng.choice([0, 16, 32, 32, 48, 64, 96], 2)]
        place = {"image_id": image_ids[rng.integers(len(image_ids))], "category_id": int(rng.choice(category_ids))}
        if like and rng.random() < 0.7:
            place = {key: like[key] for key in place}
            box = like["bbox"] + rng.choice([0, 0, 0, 8], 4)
        return {**place, "bbox": (box + jitter * rng.random(4)).tolist()}

    objects = []
    for number in range(1, draw(st.integers(0, 14)) + 1):
        each = record(objects[-1] if objects else None)
        area = rng.choice(AREAS) if rng.random() < 0.3 else each["bbox"][2] * each["bbox"][3]
        each |= {"id": number, "area": float(area), "iscrowd": int(rng.random() < 0.2)}
        if iou_type == "segm":
            each["segmentation"] = _segmentation(each["bbox"], rng.choice(["polygon", "runs", "text"]))
        if iou_type == "keypoints":
            visible = rng.choice(3, joints) * (rng.random() < 0.8)
            each |= {"keypoints": _keypoints(rng, each["bbox"], visible, 0), "num_keypoints": int(np.sum(visible > 0))}
        objects.append(each)
    trap = draw(st.sampled_from((None,) * 6 + ("zero", "repeat"))) if id_traps else None
    for each in objects:
        each["id"] = each["id"] - 1 if trap == "zero" else each["id"] // 2 + 1 if trap == "repeat" else each["id"]

    results, keep_box = [], iou_type == "bbox" or draw(st.booleans())
    for _ in range(draw(st.integers(1, 30))):
        each = record(objects[rng.integers(len(objects))] if objects else None) | {"score": float(rng.choice(scores))}
        if iou_type == "segm":
            each["segmentation"] = _segmentation(each["bbox"], "text")
        if iou_type == "keypoints":
            each["keypoints"] = _keypoints(rng, each["bbox"], np.ones(joints), jitter)
        results.append({key: value for key, value in each.items() if keep_box or key != "bbox"})
    gt = {
        "images": [{"id": key, "width": SIDE, "height": SIDE} for key in image_ids],
        "categories": [{"id": key, "name": f"class {key}"} for key in category_ids],
        "annotations": objects,
    }
    return iou_type, gt, results, None if joints == 17 else rng.uniform(0.02, 0.2, joints)


def settings_for(gt):
    """A strategy for changes to `params`."""
    images, categories = ([entry["id"] for entry in gt[key]] for key in ("images", "categories"))
    threshold = st.sampled_from((0, 0.1, 0.25, 1 / 3, 0.5, 0.5, 0.6, 2 / 3, 0.75, 1))
    recall = st.sampled_from((0, 0.1, 0.25, 1 / 3, 0.5, 0.7, 1, 1.1))
    border = st.sampled_from((0, 256, 1024, 9216, 1e10))
    return st.fixed_dictionaries(
        {},
        optional={
            "imgIds": st.lists(st.sampled_from([*images, *images, images[0] * 99]), min_size=1, max_size=4),
            "catIds": st.lists(st.sampled_from([*categories, *categories, 77]), min_size=1, max_size=3),
            "useCats": st.sampled_from((0, 1)),
            "iouThrs": st.lists(threshold, min_size=1, max_size=4).map(np.array)
            | st.sampled_from((np.linspace(0.05, 0.95, 19), np.linspace(0.5, 0.95, 10, dtype=np.float32))),
            "recThrs": st.lists(recall, min_size=1, max_size=5).map(sorted).map(np.array)
            | st.sampled_from((np.linspace(0, 1, 101, dtype=np.float32), np.linspace(0, 1, 11), np.array([1, 0.2]))),
            "maxDets": st.lists(st.sampled_from((0, 1, 2, 3, 5, 20, 100)), min_size=3, max_size=4, unique=True),
            "areaRng": st.lists(st.lists(border, min_size=2, max_size=2), min_size=4, max_size=5),
        },
    )


def reference_pair(gt, results):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(gt)
        coco.createIndex()
        return coco, coco.loadRes(copy.deepcopy(results))


def run(evaluator, **params):
    """Set `params`, go through the three steps, and return the lines of the summary."""
    vars(evaluator.params).update(copy.deepcopy(params))
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator.evaluate()
        evaluator.accumulate()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        evaluator.summarize()
    return printed.getvalue()


def reference(gt, results, iou_type="bbox", **params):
    evaluator = COCOeval(*reference_pair(gt, results), iou_type)
    run(evaluator, **params)
    return evaluator


def _segmentation(box, kind):
    x, y, width, height = box
    polygons = [[x, y, x + width, y, x + width, y + height, x, y + height * 0.75]]
    if kind == "polygon":
        return polygons
    rle = mask_api.frPyObjects(polygons, SIDE, SIDE)[0]
    if kind == "text":
        return {"size": rle["size"], "counts": rle["counts"].decode()}
    edges = np.flatnonzero(np.diff(decode(rle).ravel(order="F"), prepend=0))
    return {"size": rle["size"], "counts": np.diff(edges, prepend=0, append=SIDE * SIDE).tolist()}


def _keypoints(rng, box, visible, jitter):
    along = np.linspace(0, 1, len(visible))[:, None]
    points = np.add(box[:2], along * box[2:]) + jitter * rng.random((len(visible), 2))
    return np.column_stack([points, visible]).ravel().tolist()
