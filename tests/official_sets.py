"""Seeded data sets in the files of KITTI, VisDrone, BDD100K, CrowdPose and Cityscapes.

Each writer takes a seed for every image, so a seed that is listed twice gives what a resample of the images would.
`noise` says how far the predictions are off. A writer returns the ground truth and the predictions.
"""

import numpy as np

from tests.support import write_json
from tests.tasks.files import save, write

SIZE = (320, 240)
INSTANCE_LABELS = (24, 25, 26, 27, 28, 31, 32, 33)
SCORED_LABELS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, *INSTANCE_LABELS)
"""By trainId."""


def scene(seed, noise, names):
    """Return objects as (name, box) and detections as (name, box, score), in whole pixels and with equal scores."""
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.integers(1, 160, (9, 2)), rng.integers(20, 70, (9, 2))])
    objects = [(names[rng.integers(len(names))], box) for box in boxes.tolist()]
    found = []
    for name, box in objects + objects[:4]:
        moved = np.maximum(np.round(box + rng.normal(0, noise, 4)), 1).astype(int).tolist()
        found.append((name if rng.random() < 0.85 else names[0], moved, round(rng.uniform(0.05, 1), 2)))
    return rng, objects, found


def kitti_line(name, box, *, occluded=0, truncated=0, score=""):
    x, y, width, height = box
    return f"{name} {truncated} {occluded} 0 {x} {y} {x + width} {y + height} 1 1 1 0 0 9 0 {score}\n"


def kitti(folder, seeds, noise=2):
    for number, seed in enumerate(seeds):
        rng, objects, found = scene(seed, noise, ("Car", "Car", "Car", "Pedestrian", "Cyclist", "Van", "Truck"))
        lines = [kitti_line(*each, occluded=rng.integers(3), truncated=rng.choice([0, 0, 0.4])) for each in objects]
        write(folder / f"label_2/{number:06}.txt", "".join(lines) + kitti_line("DontCare", (0, 0, 90, 90)))
        write(folder / f"data/{number:06}.txt", "".join(kitti_line(*each[:2], score=each[2]) for each in found))
    return folder / "label_2", folder / "data"


def write_visdrone(folder, name, objects, found, size=SIZE):
    """Rows are a box, a flag or a score, and a category."""
    save(folder / "val/images", {name: np.zeros((size[1], size[0], 3), np.uint8)}, ".jpg")
    for inner, rows, rest in (("val/annotations", objects, "0,0"), ("results", found, "-1,-1")):
        lines = [f"{','.join(map(str, box))},{number},{category},{rest}\n" for box, number, category in rows]
        write(folder / inner / f"{name}.txt", "".join(lines))
    return folder / "val", folder / "results"


def visdrone(folder, seeds, noise=2):
    for number, seed in enumerate(seeds):
        rng, objects, found = scene(seed, noise, (4, 4, 4, 4, 1, 1, 2, 10))
        rows = [(box, int(rng.random() < 0.9), category) for category, box in objects]
        rows += [((1, 1, 70, 70), 0, 0), ((150, 150, 60, 60), 0, 11)]
        scored = [(box, round(score - rng.random() / 100, 6), category) for category, box, score in found]
        files = write_visdrone(folder, f"image{number:03}", rows, scored)
    return files


def bdd_label(name, box, **more):
    x, y, width, height = box
    return {"category": name, "box2d": {"x1": x, "y1": y, "x2": x + width, "y2": y + height}, **more}


def bdd100k(folder, seeds, noise=2):
    sides = [], []
    for number, seed in enumerate(seeds):
        rng, objects, found = scene(seed, noise, ("car", "car", "pedestrian", "person", "bike", "other vehicle"))
        usual = {"person": "pedestrian", "other vehicle": "car"}
        scored = [bdd_label(usual.get(name, name), box, score=score - rng.random() / 100) for name, box, score in found]
        for side, labels in zip(sides, ([bdd_label(*each) for each in objects], scored), strict=True):
            side.append({"name": f"frame{number:03}.jpg", "labels": labels})
    return write(folder / "det_val.json", sides[0]), write(folder / "found.json", sides[1])


def crowdpose(folder, seeds, noise=2):
    images, people, poses = [], [], []
    for number, seed in enumerate(seeds, 1):
        rng, objects, _ = scene(seed, noise, ("person",))
        images.append({"id": number, "file_name": f"{number}.jpg", "width": SIZE[0], "height": SIZE[1]})
        images[-1]["crowdIndex"] = [0.0, 0.2, 0.5, 0.8][seed % 4]
        for _, box in objects[:4]:
            points, ids = box[:2] + rng.random((14, 2)) * box[2:], {"image_id": number, "category_id": 1}
            true, found = (np.c_[each, np.full(14, 2)].ravel().tolist() for each in (points, rng.normal(points, noise)))
            people.append(
                {"id": len(people) + 1, "bbox": box, "iscrowd": 0, "num_keypoints": 14, "keypoints": true} | ids
            )
            poses.append({"keypoints": found, "score": rng.random()} | ids)
    folder.mkdir(parents=True, exist_ok=True)
    truth = {"images": images, "annotations": people, "categories": [{"id": 1, "name": "person"}]}
    return write_json(folder / "test.json", truth), write_json(folder / "poses.json", poses)


def city_image(number):
    return f"ulm_{number:06}_000019"


def write_city_truth(folder, number, instances):
    instances, name = np.asarray(instances, np.uint16), f"ulm/{city_image(number)}_gtFine"
    labels = np.where(instances < 1000, instances, instances // 1000).astype(np.uint8)
    return save(folder / "gtFine/val", {f"{name}_instanceIds": instances, f"{name}_labelIds": labels})


def write_city_masks(folder, number, rows):
    """Rows are a mask, a labelId and a score."""
    masks = {f"masks/{city_image(number)}_{row}": each[0].astype(np.uint8) * 255 for row, each in enumerate(rows)}
    lines = [f"{name}.png {label} {score}\n" for name, (_, label, score) in zip(masks, rows, strict=True)]
    write(save(folder / "results", masks) / f"{city_image(number)}_leftImg8bit_pred.txt", "".join(lines))
    return folder / "results"


def rectangle(x, y, width, height, shape=(48, 96)):
    mask = np.zeros(shape, bool)
    mask[max(y, 0) : y + height, max(x, 0) : x + width] = True
    return mask


def city_scene(seed, noise):
    """Return the map of instances, with void, groups, caravans and small instances; and masks near each of those."""
    rng = np.random.default_rng(seed)
    instances, masks = np.repeat(rng.choice(SCORED_LABELS[:11], 4), 12)[:, None].repeat(96, axis=1), []
    for number in range(12):
        label = int(rng.choice([24, 24, 26, 26, 26, 25, 33, 29, 30, 4]))
        box = np.array([rng.integers(80), rng.integers(36), *rng.integers(5, 24, 2)])
        instances[rectangle(*box)] = label if label == 4 or rng.random() < 0.25 else label * 1000 + number
        for _ in range(rng.integers(3)):
            moved = np.round(box + rng.normal(0, noise / 2, 4)).astype(int)
            masks.append((rectangle(*moved), label if label in INSTANCE_LABELS else 26, round(rng.uniform(0.1, 1), 1)))
    return instances, masks


def cityscapes(folder, seeds, noise=2):
    for number, seed in enumerate(seeds):
        instances, masks = city_scene(seed, noise)
        files = write_city_truth(folder, number, instances), write_city_masks(folder, number, masks)
    return files


def city_labels(seed, noise):
    """Predict labelIds: the truth shifted either way, with blots of any label, void ones too."""
    rng, instances = np.random.default_rng([seed, 1]), city_scene(seed, noise)[0]
    labels = np.roll(
        np.where(instances < 1000, instances, instances // 1000), noise * (-1) ** (seed % 2), seed // 2 % 2
    )
    for label in (29, *rng.integers(34, size=noise)):
        labels[rectangle(rng.integers(80), rng.integers(36), 12, 9)] = label
    return labels.astype(np.uint8)


def cityscapes_semantic(folder, seeds, noise=2):
    for number, seed in enumerate(seeds):
        truth = write_city_truth(folder, number, city_scene(seed, noise)[0])
        save(folder / "results", {f"{city_image(number)}_leftImg8bit": city_labels(seed, noise)})
    return truth, folder / "results"
