"""Small seeded COCO data sets, and the detections of an imaginary model on them.

Boxes, outlines and keypoints lie on a grid of 1/64 pixel and scores on one of 2**-16, so float32 holds them exactly.
"""

import numpy as np
from pycocotools import mask as coco_mask

from cocobridge._core.shapes.masks import decode

# Ids have gaps and are not listed in order, so a label means different classes in different frameworks.
SHAPES = {7: "triangle", 2: "circle", 12: "star", 4: "diamond", 9: "hexagon"}
PEOPLE = {1: "person"}
JOINTS = ["nose"] + [
    f"{side}_{joint}"
    for joint in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
IMAGE_SIZES = [(320, 256), (256, 320), (320, 224), (288, 288)]
CORNERS = {"triangle": 3, "diamond": 4, "hexagon": 6, "star": 10}


def dataset(seed, *, images=12, masks=False, keypoints=False, quality=0.7):
    """A ground truth and detections on it: five classes of shapes, or people if `keypoints`."""
    gt = ground_truth(seed, images=images, masks=masks, keypoints=keypoints)
    return gt, detections(gt, seed, quality=quality)


def ground_truth(seed, *, images=12, masks=False, keypoints=False, classes=None, crowds=2, first_id=101, name="img"):
    """A COCO dict whose second image has no objects. `classes` maps ids to names; of the default, hexagon has none.

    With `masks`, objects are polygons, crowds are uncompressed RLE and `area` is the mask's.
    """
    rng = np.random.default_rng([seed, 0])
    listed = classes or (PEOPLE if keypoints else SHAPES)
    drawn = list(listed)[:-1] if listed is SHAPES else list(listed)
    gt = {
        "info": {"description": "Synthetic test data"},
        "images": [],
        "annotations": [],
        "categories": [
            {"id": id_, "name": label} | ({"keypoints": JOINTS, "skeleton": []} if keypoints else {})
            for id_, label in listed.items()
        ],
    }
    for index in range(images):
        width, height = IMAGE_SIZES[rng.integers(len(IMAGE_SIZES))]
        image = {"id": first_id + 3 * index, "file_name": f"{name}_{index:03}.jpg", "width": width, "height": height}
        gt["images"].append(image)
        objects = 0 if index == 1 else int(rng.integers(2, 7))
        for crowd in [0] * objects + [1] * (3 <= index < 3 + crowds):
            category = int(rng.choice(drawn))
            box = _random_box(rng, image, smallest=100 if crowd else 40 if keypoints else 14)
            record = {"id": len(gt["annotations"]) + 1, "image_id": image["id"], "category_id": category}
            record |= {"bbox": box, "area": box[2] * box[3], "iscrowd": crowd}
            if masks:
                record |= _object_mask(_outline(listed[category], box), image, crowd)
            if keypoints:
                record |= _object_joints(rng, box, crowd)
            gt["annotations"].append(record)
    return gt


def detections(gt, seed, *, quality=0.7, gamma=1.0):
    """COCO results with misses, duplicates, wrong classes, hits on crowds and false alarms; none on the third image.

    `quality` runs from 0 to 1. Scores are raised to the power `gamma`, so above 1 the model is under-confident.
    They are all distinct, and the best comes first within an image. Every record has a `bbox`, and `segmentation`
    (RLE) or `keypoints` if the ground truth has them.
    """
    rng = np.random.default_rng([seed, 1])
    names = {category["id"]: category["name"] for category in gt["categories"]}
    kinds = {key for record in gt["annotations"] for key in record}
    results, taken = [], set()
    for image in gt["images"][:2] + gt["images"][3:]:
        objects = [record for record in gt["annotations"] if record["image_id"] == image["id"]]
        found = []
        for category, box, score, source in _guesses(rng, image, objects, list(names), quality):
            step = int(np.clip(score**gamma, 0.02, 0.995) * 2**16)
            while step in taken:
                step -= 1
            taken.add(step)
            record = {"image_id": image["id"], "category_id": category, "bbox": box, "score": step / 2**16}
            if "segmentation" in kinds:
                rle = _encode(_outline(names[category], box), image)
                record["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
            if "keypoints" in kinds:
                record["keypoints"] = _predicted_joints(rng, box, source, quality)
            found.append(record)
        results += sorted(found, key=lambda record: -record["score"])
    return results


def _guesses(rng, image, objects, categories, quality):
    """Yield the class, box and score of each detection on one image, and the object it stems from, if any."""
    flaw = 1 - quality
    for record in objects:
        if record["iscrowd"]:
            x, y, w, h = record["bbox"]
            inside = _snap([x + w * rng.uniform(0.25, 0.35), y + h * rng.uniform(0.3, 0.4), w / 3, h / 3])
            yield record["category_id"], inside, rng.uniform(0.4, 0.9), None
        elif rng.random() > 0.4 * flaw:
            category = record["category_id"] if rng.random() > 0.25 * flaw else int(rng.choice(categories))
            box = _jitter(rng, record["bbox"], image, rng.uniform(0.2, 1) * (0.02 + 0.25 * flaw))
            yield category, box, rng.beta(2 + 4 * quality, 2), record
            if rng.random() < 0.6 * flaw:
                yield category, _jitter(rng, record["bbox"], image, 0.12), rng.beta(2, 3), record
    for _ in range(rng.poisson(5 * flaw) + (not objects)):
        yield int(rng.choice(categories)), _random_box(rng, image, smallest=14), rng.beta(1.5, 3.5), None


def _snap(values):
    return (np.round(np.asarray(values, dtype=float) * 64) / 64).ravel().tolist()


def _random_box(rng, image, smallest):
    frame = np.array([image["width"], image["height"]])
    size = np.exp(rng.uniform(np.log(smallest), np.log(160))) * rng.uniform(0.8, 1.25, 2)
    return _snap([rng.uniform(1, frame - size - 1), size])


def _jitter(rng, box, image, spread):
    """Move each edge by about `parallel_map` of the box's size, staying inside the image."""
    frame = np.array([image["width"], image["height"]])
    corner, size = np.reshape(box, (2, 2))
    low = np.clip(_snap(corner + size * rng.normal(0, spread, 2)), 0, frame - 4)
    high = np.clip(_snap(corner + size + size * rng.normal(0, spread, 2)), low + 4, frame)
    return _snap([low, high - low])


def _outline(name, box):
    """The polygon of the named shape, stretched to fill the box."""
    steps = np.arange(CORNERS.get(name, 12))
    angles = 2 * np.pi * steps / len(steps)
    radii = np.where(steps % 2, 0.6, 1.0) if name == "star" else 1.0
    points = (radii * np.array([np.sin(angles), -np.cos(angles)])).T
    return _snap(box[:2] + (points - points.min(axis=0)) / np.ptp(points, axis=0) * box[2:])


def _encode(outline, image):
    return coco_mask.frPyObjects([outline], image["height"], image["width"])[0]


def _object_mask(outline, image, crowd):
    rle = _encode(outline, image)
    segmentation = [outline]
    if crowd:
        pixels = decode(rle).ravel(order="F")
        edges = np.flatnonzero(np.diff(pixels, prepend=0))
        segmentation = {"size": rle["size"], "counts": np.diff([0, *edges, pixels.size]).tolist()}
    return {"segmentation": segmentation, "area": float(coco_mask.area(rle))}


def _random_joints(rng, box):
    return box[:2] + rng.uniform(0.05, 0.95, (len(JOINTS), 2)) * box[2:]


def _object_joints(rng, box, crowd):
    """As in COCO, crowds and a few people have no labelled joint."""
    labelled = not crowd and rng.random() > 0.08
    visibility = rng.choice(3, (len(JOINTS), 1), p=[0.15, 0.15, 0.7]) * labelled
    points = np.reshape(_snap(_random_joints(rng, box) * (visibility > 0)), (-1, 2)).tolist()
    triples = [value for point, flag in zip(points, visibility.tolist(), strict=True) for value in point + flag]
    return {"keypoints": triples, "num_keypoints": int(np.count_nonzero(visibility))}


def _predicted_joints(rng, box, source, quality):
    points = _random_joints(rng, box)
    if source:
        truth = np.reshape(source["keypoints"], (-1, 3))
        spread = rng.uniform(0.2, 1) * (0.02 + 0.25 * (1 - quality)) * np.sqrt(source["area"])
        points = np.where(truth[:, 2:] > 0, truth[:, :2] + rng.normal(0, spread, points.shape), points)
    return _snap(np.column_stack([points, rng.uniform(0.5, 1, len(points))]))
