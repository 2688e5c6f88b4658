"""Seeded truth and predictions for each task. `RandomState` promises the same numbers in every NumPy."""

import numpy as np

IMAGES = 12
NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]
THINGS = [0, 1, 2]


def blocks(random, values, shape=(4, 6), side=4):
    return np.kron(random.choice(values, shape), np.ones((side, side), int))


def semantic(random, harm):
    """Class 5 is only predicted, and 6 and 7 are absent."""
    truth = blocks(random, [0, 1, 2, 3, 4, 255])
    found = np.where(random.rand(*truth.shape) < harm, blocks(random, range(6)), np.roll(truth, 1, axis=1))
    return truth.astype(np.uint8), np.where(found == 255, 0, found).astype(np.uint8)


def panoptic(random, harm):
    """Segments 1 and 2 are crowds of one class, and 0 is void."""
    truth = blocks(random, range(9))
    found = np.where(blocks(random, [0, 1, 1, 1, 1]), np.roll(truth, 1, axis=0), blocks(random, range(9)))
    categories = [0, 0, 0, *random.randint(5, size=6).tolist()]
    given = [int(random.randint(6)) if random.rand() < harm else each for each in categories]

    def info(ids, of, crowds):
        keys, areas = (each.tolist() for each in np.unique(ids[ids > 0], return_counts=True))
        listed = zip(keys, areas, strict=True)
        return [{"id": k, "category_id": of[k], "area": area, "iscrowd": int(k in crowds)} for k, area in listed]

    return (truth, info(truth, categories, (1, 2))), (found, info(found, given, ()))


def depth(random, harm):
    truth = np.linspace(1, 6, 24)[:, None] + random.rand(24, 32)
    found = (truth * np.exp(harm * random.randn(24, 32)) * 1.1 + 0.2).astype(np.float32)
    return np.where(random.rand(24, 32) < 0.1, 0, truth).astype(np.float32), found


def restore(random, harm):
    truth = np.dstack([blocks(random, range(256), (6, 8)) for _ in range(3)])
    noise = random.randn(*truth.shape) * harm * random.randint(20, 150)
    return truth.astype(np.uint8), (truth + noise).clip(0, 255).astype(np.uint8)


def classify(random, harm):
    """Classes 6 and 7 are never true."""
    label = random.randint(6)
    return label, random.rand(8) + np.eye(8)[label] * (0.8 - 2 * harm)


def points(random, harm):
    """In fractions, and so crowded that points compete for their partners."""
    xy, labels = 0.3 + 0.3 * random.rand(8, 2), random.randint(3, size=8)
    rows = random.randint(8, size=random.randint(14))
    found = xy[rows] + random.randn(len(rows), 2) * harm / 20
    return {"points": xy, "labels": labels}, {"points": found, "labels": labels[rows], "scores": random.rand(len(rows))}


MAKERS = {each.__name__: each for each in (semantic, panoptic, depth, restore, classify, points)}
OPTIONS = {"semantic": {"names": NAMES}, "classify": {"names": NAMES}, "panoptic": {"things": THINGS}}


def scene(task, harm=0.3, images=None):
    """Return the truth and the predictions, as dicts by name. The truth does not depend on the `harm` done."""
    count = images or IMAGES * (5 if task == "classify" else 1)
    pairs = {f"{number:03}": MAKERS[task](np.random.RandomState(number), harm) for number in range(count)}
    return tuple({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))


def tolerance(key):
    """LibreYOLO computes SSIM in float32."""
    return 1e-4 if key == "restore libreyolo" else 1e-6
