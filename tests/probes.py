"""Three constructed data sets on which evaluators disagree. `fixtures/rules` holds what each framework made of them.

Each class of `boxes()` has an image of its own and turns on one rule, so a wrong AP names the rule. Nothing is random.
Where an IoU has to be exact, sizes and centres are multiples of 8, which YOLO's six digits hold exactly.
"""

import numpy as np
from pycocotools import mask as coco_mask

from tests.support import dataset, det, obj
from tests.synthetic import JOINTS

SIDE = 512
BOX = (64, 64, 160, 160)
PLAIN = (400, 400, 64, 64)
CAPS = (1, 10, 100, 300, 500, 1000)


def _row(index, width=160):
    return (16, 16 + 32 * index, width, 16)


def _speck(index):
    return (200 + 8 * (index % 36), 8 * (index // 36), 6, 6)


def _beside_a_found_object(box):
    return [obj(box), obj(PLAIN)], [_speck(0), PLAIN]


def _past_each_cap():
    """The last detection under each cap is right, and so is the first one past it."""
    rows = {rank: _row(index) for index, rank in enumerate(cap + step for cap in CAPS for step in (0, 1))}
    return [obj(box) for box in rows.values()], [rows.get(rank, _speck(rank)) for rank in range(1, max(rows) + 1)]


def _size_borders():
    """Objects on and beside each border, every other one found; and one whose record is smaller than its box."""
    sizes = [(32, 32), (31, 33), (25, 41), (96, 96), (95, 97), (97, 96)]
    boxes = [(8 + 100 * (index % 5), 8 + 100 * (index // 5), *size) for index, size in enumerate(sizes * 2)]
    false = [(300, 300, *size) for size in sizes]
    return [*map(obj, boxes), obj(PLAIN, area=900)], [*false, *boxes[:5], boxes[6], boxes[9], boxes[11], PLAIN]


def _box_probes():
    """By name: the objects, and the detected boxes from the best score down."""
    tens = [obj(_row(index)) for index in range(10)]
    return {
        "second_choice": ([obj(BOX), obj((80, 64, 160, 160))], [BOX, (66, 64, 160, 160)]),
        "equal_iou": ([obj(BOX), obj((96, 64, 160, 160))], [(80, 64, 160, 160), (24, 64, 160, 160)]),
        "iou_on_each_threshold": (tens, [_row(index, 152 - 8 * index) for index in range(10)]),
        "iou_under_each_threshold": (tens, [_row(index, 151.75 - 8 * index) for index in range(10)]),
        "recall_3_of_10": (tens, [_row(index) for index in range(3)]),
        "recall_7_of_10": (tens, [_row(index) for index in range(7)]),
        "rising_precision": (tens[:7], [_row(0), _speck(0), _speck(1), _row(1), _row(2), _speck(2), _row(3), BOX]),
        "plus_one_pixel": ([obj((8, 8, 8, 8)), obj((40, 8, 8, 8))], [(8, 8, 3.5, 8), (40, 8, 3.25, 8)]),
        "inside_a_crowd": ([obj(BOX, iscrowd=1), obj(PLAIN)], [(80, 80, 32, 32), PLAIN]),
        "twice_on_a_crowd": ([obj(BOX, iscrowd=1), obj(PLAIN)], [BOX, (66, 64, 160, 160), PLAIN]),
        "repeated_object": ([obj(BOX), obj(BOX), obj(PLAIN)], [BOX, PLAIN]),
        "empty_object": _beside_a_found_object((8, 8, 0, 16)),
        "thin_object": _beside_a_found_object((8, 8, 0.5, 16)),
        "slightly_too_wide": _beside_a_found_object((0, 320, SIDE + 4, 16)),
        "too_wide": _beside_a_found_object((0, 320, SIDE + 6, 16)),
        "centred_slightly_outside": _beside_a_found_object((-20, 320, 32, 16)),
        "centred_left_of_the_image": _beside_a_found_object((-22, 320, 32, 16)),
        "centred_below_the_image": _beside_a_found_object((64, SIDE - 2, 32, 16)),
        "caps": _past_each_cap(),
        "size_borders": _size_borders(),
        "no_detections": ([obj(BOX)], []),
        "no_objects": ([], [BOX]),
    }


def _scored(records):
    """Give distinct scores that float32 holds, falling from near 1 to near 0."""
    return [
        record | {"score": round((len(records) - i) / (len(records) + 1) * 4096) / 4096}
        for i, record in enumerate(records)
    ]


def boxes():
    """The classes that can lose their image have one more object in a last image, so that their AP stays defined."""
    probes = _box_probes()
    last = len(probes) + 1
    objects, results = [], []
    for number, (name, (truth, found)) in enumerate(probes.items(), 1):
        place = {"image_id": number, "category_id": number}
        objects += [record | place for record in truth]
        found = [det(box, 0, number, number) for box in found]
        if "wide" in name or "centred" in name:
            objects.append(obj(_row(number % 10), number, last))
            found.append(det(_row(number % 10), 0, number, last))
        results += _scored(found)
    results.sort(key=lambda record: (record["image_id"], -record["score"]))
    return dataset(objects, list(probes), last, (SIDE, SIDE)) | {"info": {}}, results


def masks():
    """Triangles, whose masks are a size range below their boxes. The two best detections are false."""

    def triangle(x, y, side):
        outline = [[x, y, x + side, y, x, y + side]]
        (rle,) = coco_mask.frPyObjects(outline, SIDE, SIDE)
        return (x, y, side, side), outline, rle | {"counts": rle["counts"].decode()}, float(coco_mask.area(rle))

    true = [triangle(8, 8, 40), triangle(64, 8, 120), triangle(200, 8, 200)]
    false = [triangle(8, 300, 40), triangle(64, 300, 120)]
    objects = [obj(box, segmentation=outline, area=area) for box, outline, _, area in true]
    results = _scored([det(box, 0, segmentation=rle) for box, _, rle, _ in false + true])
    return dataset(objects, ["triangle"], 1, (SIDE, SIDE)) | {"info": {}}, results


def keypoints():
    """The first image has people found ever more loosely, the second one without keypoints, the third meets the cap."""

    def joints(box, shift=0):
        along = np.column_stack([np.arange(17) % 4 + 1, np.arange(17) // 4 + 1]) / 8
        return np.column_stack([box[:2] + along * box[2:] + [shift, 0], np.full(17, 2)]).ravel().tolist()

    def person(box, image):
        return obj(box, 1, image, keypoints=joints(box), num_keypoints=17, area=0.8 * box[2] * box[3])

    def found(box, image, shift=0):
        return det(box, 0, 1, image, keypoints=joints(box, shift))

    loose = [(120 * (index % 4), 120 * (index // 4), 112, 112 - 16 * (index % 2)) for index in range(16)]
    objects = [person(box, 1) for box in loose] + [person(PLAIN, 2), person(BOX, 3), person(PLAIN, 3)]
    objects.append(obj((64, 64, 64, 64), 1, 2, keypoints=[0] * 51, num_keypoints=0))
    results = [
        found((64, 64, 64, 64), 2),
        *(found(box, 1, 1 + 0.75 * i) for i, box in enumerate(loose)),
        found(PLAIN, 2),
    ]
    results += [*(found((300 + i, 8, 40, 40), 3) for i in range(19)), found(BOX, 3), found(PLAIN, 3)]
    gt = dataset(objects, ["person"], 3, (SIDE, SIDE)) | {"info": {}}
    gt["categories"][0] |= {"keypoints": JOINTS, "skeleton": []}
    return gt, sorted(_scored(results), key=lambda record: record["image_id"])


PROBES = {"bbox": boxes, "segm": masks, "keypoints": keypoints}
