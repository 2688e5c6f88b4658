"""Write a seeded, synthetic COCO workload: OUT/gt.json and OUT/dt.json.

usage: python -m tests.speed.workload {val,val10,dense,masks,masks5,keypoints,rotated,lvis} OUT

val        5,000 images, 80 classes, about 36k objects, 500k box detections
val10      ten times val
dense      500 images, 2 classes, about 150 small objects and 300 detections an image
masks      1,000 images, 80 classes, polygons against 100k run-length masks
masks5     five times masks, the size of COCO's validation set
keypoints  5,000 images, about 11k people against 100k poses of 17 keypoints
rotated    500 images, 15 classes, about 30k objects, 100k rotated boxes; *_obb.json spell them as hotcoco does
lvis       5,000 images, 1,203 classes, about 60k objects, 1.5M box detections, with LVIS's fields
"""

import json
import sys
from pathlib import Path

import numpy as np

# images, classes, mean objects per image, detections per image, mean box side
SHAPES = {
    "val": (5_000, 80, 7.3, 100, 60),
    "val10": (50_000, 80, 7.3, 100, 60),
    "dense": (500, 2, 150, 300, 16),
    "masks": (1_000, 80, 7.3, 100, 60),
    "masks5": (5_000, 80, 7.3, 100, 60),
    "keypoints": (5_000, 1, 2.2, 20, 90),
    "rotated": (500, 15, 60, 200, 16),
    "lvis": (5_000, 1_203, 12, 300, 60),
}
WIDTH, HEIGHT = 640, 480
ANGLES = np.linspace(0, 2 * np.pi, 20, endpoint=False)


def random_boxes(rng, count, side):
    size = np.minimum(rng.lognormal(np.log(side), 0.8, (count, 2)) + 2, [WIDTH - 1, HEIGHT - 1])
    return np.hstack([rng.random((count, 2)) * ([WIDTH, HEIGHT] - size), size])


def ellipse(box):
    x, y, w, h = box
    points = np.stack([x + w * (1 + np.cos(ANGLES)) / 2, y + h * (1 + np.sin(ANGLES)) / 2], 1)
    return [points.round(2).ravel().tolist()]


def run_length_mask(box):
    from pycocotools import mask

    rle = mask.frPyObjects(ellipse(box), HEIGHT, WIDTH)[0]
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def add_poses(rng, objects, detections):
    """Put one skeleton in every box, so that a detection's keypoints are as good as its box."""
    skeleton = rng.random((17, 2))

    def pose(box, third):
        points = box[:2] + (skeleton + rng.normal(0, 0.01, skeleton.shape)) * box[2:]
        return np.column_stack([points.round(2), third]).ravel().tolist()

    for record in objects:
        labelled = (rng.random(17) < 0.7) * (rng.random() < 0.6)
        record.update(keypoints=pose(record["bbox"], 2 * labelled), num_keypoints=int(labelled.sum()))
    for record in detections:
        record["keypoints"] = pose(record.pop("bbox"), rng.random(17).round(3))


def add_angles(rng, objects, detections):
    """Give Detectron2's five numbers. The angle drifts across each image, so that neighbours point alike."""
    heading = rng.uniform(0, 180, objects[-1]["image_id"] + 1)
    for record, error in zip(objects + detections, rng.normal(0, 3, len(objects) + len(detections)), strict=True):
        left, top, width, height = record["bbox"]
        angle = (heading[record["image_id"]] + left / 10 + error) % 180 - 90
        record["bbox"] = np.round([left + width / 2, top + height / 2, width, height, angle], 3).tolist()
        if record.pop("segmentation", None):
            record["iscrowd"] = 0


def in_radians(records):
    """Move each box to `obb`, turning clockwise."""
    moved = [dict(record) for record in records]
    for record in moved:
        box = record.pop("bbox")
        record["obb"] = [*box[:4], round(-box[4] * np.pi / 180, 9)]
    return moved


def add_lvis_fields(rng, images, objects, categories):
    present = [set() for _ in images]
    for record in objects:
        present[record["image_id"] - 1].add(record["category_id"])
        record.pop("iscrowd")
    for image, ids in zip(images, present, strict=True):
        checked = rng.integers(1, len(categories) + 1, 8).tolist()
        image["neg_category_ids"] = sorted({*checked} - ids)
        image["not_exhaustive_category_ids"] = [key for key in sorted(ids) if rng.random() < 0.1]
    for category, frequency in zip(categories, np.repeat([*"fcr"], len(categories) // 3).tolist(), strict=True):
        category["frequency"] = frequency


def main(name, out):
    n_images, n_classes, mean_objects, n_dets, side = SHAPES[name]
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, n_classes + 1)
    frequency /= frequency.sum()
    images, objects, detections = [], [], []
    for image_id in range(1, n_images + 1):
        images.append({"id": image_id, "file_name": f"{image_id:012}.jpg", "width": WIDTH, "height": HEIGHT})
        count = rng.poisson(mean_objects) if name == "dense" else rng.geometric(1 / mean_objects)
        boxes = random_boxes(rng, count, side).round(2)
        labels = rng.choice(rng.choice(n_classes, 4, p=frequency), count) + 1
        for box, label in zip(boxes.tolist(), labels.tolist(), strict=True):
            objects.append(
                {
                    "id": len(objects) + 1,
                    "image_id": image_id,
                    "category_id": label,
                    "bbox": box,
                    "area": round(box[2] * box[3] * 0.78, 2),
                    "iscrowd": int(rng.random() < 0.012),
                    "segmentation": ellipse(box),
                }
            )
        near = rng.integers(0, count, min(count * 4, n_dets * 3 // 4))
        noise = rng.uniform(0.02, 0.3, len(near))
        hits = boxes[near] + rng.normal(size=(len(near), 4)) * noise[:, None] * np.tile(boxes[near, 2:], 2)
        hits[:, 2:] = np.maximum(hits[:, 2:], 1)
        misses = n_dets - len(near)
        found = np.vstack([hits, random_boxes(rng, misses, side)]).round(3)
        confused = rng.random(len(near)) < 0.1
        found_labels = np.r_[
            np.where(confused, rng.integers(1, n_classes + 1, len(near)), labels[near]),
            rng.choice(n_classes, misses, p=frequency) + 1,
        ]
        scores = np.r_[
            np.clip(np.exp(-8 * noise) + rng.normal(0, 0.1, len(near)), 0.001, 0.999), rng.beta(1, 14, misses)
        ]
        for box, label, score in zip(found.tolist(), found_labels.tolist(), scores.round(5).tolist(), strict=True):
            shape = {"segmentation": run_length_mask(box)} if name.startswith("masks") else {"bbox": box}
            detections.append({"image_id": image_id, "category_id": label, **shape, "score": score})
    if name == "keypoints":
        add_poses(rng, objects, detections)
    categories = [{"id": k, "name": f"class{k}"} for k in range(1, n_classes + 1)]
    out.mkdir(parents=True, exist_ok=True)
    truth = {"info": {}, "images": images, "annotations": objects, "categories": categories}
    if name == "lvis":
        add_lvis_fields(rng, images, objects, categories)
    if name == "rotated":
        add_angles(rng, objects, detections)
        (out / "gt_obb.json").write_text(json.dumps(truth | {"annotations": in_radians(objects)}))
        (out / "dt_obb.json").write_text(json.dumps(in_radians(detections)))
    (out / "gt.json").write_text(json.dumps(truth))
    (out / "dt.json").write_text(json.dumps(detections))


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in SHAPES:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
