"""Seeded sets of every task: sound ones with any kind of model, and the same with a fault put in.

A sound set may have 1 image, and a model that is weak, untrained or blind to all but one class.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

UNTRAINED = ("constant", "random", "smooth", "fixed", "blocks", "features", "black", "one class")
MODELS = (*UNTRAINED, "weak", "weak", "middling", "good")
ERROR = {"good": (0.02, 0.1), "middling": (0.2, 0.4), "weak": (0.5, 0.95)}


class Set(NamedTuple):
    truth: list
    predictions: list
    options: dict[str, Any]
    about: str


class Draw:
    """The choices that hold for a whole set, and the random maps that its images are made of."""

    def __init__(self, seed, model=None, images=None):
        self.random = random = np.random.default_rng(seed)
        self.model = model or self.pick(MODELS)
        self.images = images or self.pick([1, 1, 2, 2, 3, 4, 5, 8, 12, 24])
        self.error = random.uniform(*ERROR.get(self.model, (1, 1)))
        self.shape = self.pick([(16, 24), (24, 32), (32, 32), (48, 36), (48, 64)])
        self.blur = self.pick([2, 4, 8, 30])
        self.fixed = self.smooth()

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def smooth(self, blur=None):
        field = gaussian_filter(self.random.normal(size=self.shape), blur or self.blur)
        return (field - field.mean()) / field.std()

    def blocks(self, values):
        small = self.random.choice(values, (4, 4))
        return np.kron(small, np.ones(np.array(self.shape) // 4, int))

    def regions(self, count):
        """Number the pixels by the nearest of some random places."""
        places = self.random.random((count, 2, 1, 1)) * np.reshape(self.shape, (2, 1, 1))
        return np.square(np.indices(self.shape) - places).sum(axis=1).argmin(axis=0)

    def untrained_map(self, regions):
        """Return values around 0. "features" has the true edges, as a random convolution of the photo would."""
        return {
            "random": lambda: self.random.normal(size=self.shape),
            "smooth": self.smooth,
            "fixed": lambda: self.fixed + 0.02 * self.smooth(),
            "blocks": lambda: self.blocks(self.random.normal(size=50)),
            "features": lambda: self.random.normal(size=regions.max() + 1)[regions],
        }.get(self.model, lambda: np.zeros(self.shape))()

    def labeller(self, classes):
        """Return functions that draw true classes, and that predict a class for each of those."""
        shares, habits = (self.random.dirichlet(np.full(classes, self.pick([0.5, 2, 50]))) for _ in range(2))
        favourite, table = self.random.integers(classes), self.random.integers(classes, size=classes)

        def predict(true):
            guess = self.random.choice(classes, len(true), p=habits)
            if self.model in ("constant", "black", "one class"):
                return np.full(len(true), 0 if self.model == "black" else favourite)
            if self.model == "features":
                return np.where(self.random.random(len(true)) < 0.4, table[true], guess)
            return np.where(self.random.random(len(true)) < self.error, guess, true)

        return lambda count: self.random.choice(classes, count, p=shares), predict

    def names(self, classes):
        return {"names": [f"class {number}" for number in range(classes)]} if self.random.random() < 0.5 else {}

    def made(self, pairs, **options):
        return Set(*map(list, zip(*pairs, strict=True)), options, f"{self.model} model, {len(pairs)} images")


def classify(draw):
    classes = draw.pick([2, 3, 4, 5, 10, 50])
    true_classes, predict = draw.labeller(classes)
    true = true_classes(draw.images if draw.images <= 5 else 12 * draw.images)
    found = predict(true)
    if draw.random.random() < 0.3:
        return draw.made([(f"class {t}", f"class {p}") for t, p in zip(true, found, strict=True)][:10])
    return draw.made(list(zip(true.tolist(), found.tolist(), strict=True)))


def semantic(draw):
    classes = draw.pick([2, 3, 4, 5, 8, 20])
    true_classes, predict = draw.labeller(classes)
    has_void, pairs = draw.random.random() < 0.3, []
    for _ in range(draw.images):
        regions = draw.pick([draw.regions(draw.pick([2, 4, 12])), draw.blocks(16)])
        true = true_classes(16)
        found = np.roll(predict(true)[regions], draw.pick([0, 1]), axis=1)
        if draw.model in ("random", "smooth", "fixed", "blocks"):
            found = (draw.untrained_map(regions) * classes / 3 + classes / 2).astype(int).clip(0, classes - 1)
        pairs.append((np.where(has_void & (draw.smooth() > 1), 255, true[regions]), found))
    return draw.made(pairs, **draw.names(classes))


def panoptic(draw):
    true_classes, predict = draw.labeller(draw.pick([2, 3, 4, 5, 8, 20]))

    def segments(regions, labels):
        keys, areas = (each.tolist() for each in np.unique(regions, return_counts=True))
        listed = zip(keys, areas, strict=True)
        return regions + 1, [{"id": key + 1, "category_id": int(labels[key]), "area": area} for key, area in listed]

    pairs = []
    for _ in range(draw.images):
        regions, true = draw.regions(draw.pick([1, 3, 6, 12])), true_classes(16)
        others = {"smooth": draw.regions(5), "blocks": draw.blocks(16), "constant": regions * 0}
        pairs.append((segments(regions, true), segments(others.get(draw.model, regions), predict(true))))
    return draw.made(pairs)


def points(draw):
    random, classes = draw.random, draw.pick([1, 1, 2, 3, 5])
    true_classes, predict = draw.labeller(classes)
    size = np.array(draw.pick([(100, 100), (640, 480), (300, 900)]))
    most, spread, centre = draw.pick([2, 4, 10, 40]), draw.pick([0.02, 0.1, 1, 1]), random.random(2)
    fixed, pairs = random.random((draw.pick([1, 3, 10]), 2)), []
    is_static, still = random.random() < 0.1, random.random((most, 2))
    for _ in range(draw.images):
        count = random.integers(1, most + 1)
        xy = still[:count] if is_static else (centre + spread * random.uniform(-0.5, 0.5, (count, 2))) % 1
        true = true_classes(count)
        kept = random.random(count) > draw.error / 2
        found = {
            "constant": fixed,
            "fixed": fixed + random.normal(0, 0.002, fixed.shape),
            "random": random.random((random.integers(30), 2)),
            "smooth": fixed[0] + random.normal(0, 0.1, (random.integers(30), 2)),
            "blocks": random.integers(8, size=(10, 2)) / 8,
            "features": random.random((random.integers(1, 8), 2)) / size,  # A sigmoid that nothing has scaled yet.
            "black": np.zeros((random.integers(3), 2)),
            "one class": xy[true == 0],
        }.get(draw.model, xy[kept] + random.normal(0, 0.02 * draw.error, (kept.sum(), 2)))
        labels = predict(true[kept] if draw.model in ERROR else true_classes(len(found)))
        truth = {"points": xy * size, "labels": true, "orig_size": size[::-1]}
        pairs.append((truth, {"points": found * size, "labels": labels, "scores": random.random(len(found))}))
    return draw.made(pairs)


def depth(draw):
    random, scene = draw.random, draw.pick(["ramp", "hills", "objects", "objects", "texture"])
    unit, level = draw.pick([0.01, 0.3, 1, 1, 30, 1000]), draw.pick([0, 1, 3, 30])
    holes, near, pairs = draw.pick([0, 0, 0.1, 0.7]), draw.pick([0.5, 2, 5]), []
    for _ in range(draw.images):
        regions = draw.pick([draw.regions(draw.pick([4, 12, 30])), draw.blocks(16)])
        ramp = np.linspace(4, 1, draw.shape[0])[:, None] * np.ones(draw.shape)
        truth = near * ramp
        if scene != "ramp":
            detail = {"hills": draw.smooth(6), "texture": draw.smooth(1)}.get(scene, random.normal(size=30)[regions])
            truth = truth * np.exp(0.4 * detail)
        if draw.model in ERROR:
            noise = draw.smooth(3) + random.normal(size=draw.shape) + random.normal() / 2
            found = gaussian_filter(truth, 0.7) * np.exp(draw.error * noise / 2)
        else:
            found = unit * (draw.model != "black") * (level + draw.untrained_map(regions)).clip(0)
        if draw.model in UNTRAINED and random.random() < 0.2:  # A model with an output of fixed size.
            found = zoom(found, np.divide((24, 32), draw.shape), order=1)
        pairs.append((np.where(random.random(draw.shape) < holes, 0, truth), found))
    return draw.made(pairs, **draw.pick([{}, {}, {}, {"align": "median"}, {"align": "scale-shift"}]))


def restore(draw):
    random, are_floats, pairs = draw.random, draw.random.random() < 0.4, []
    gain, level = draw.pick([(0.2, 0), (0.2, 0.5), (40, 128), (10, 30), (300, 0)])
    cast = level * random.uniform(0.3, 1.7, 3)
    for _ in range(draw.images):
        regions = draw.pick([draw.regions(draw.pick([4, 12, 30])), draw.blocks(16)])
        truth = (random.uniform(60, 190, (30, 1)) + random.normal(0, 25, (30, 3)) + random.normal(0, 20, 3))[regions]
        truth = (truth + 8 * np.dstack([draw.smooth(1) for _ in range(3)])).clip(0, 255).round()
        if draw.model in ERROR:
            truth = truth * (1 if random.random() < 0.9 else draw.pick([0, 0.005, 0.1]))  # Some frames are dark.
            found = gaussian_filter(truth, (draw.error, draw.error, 0))
            found = found + truth.mean() * draw.error * 0.4 * random.normal(size=truth.shape)
        elif draw.model == "one class":  # It colours a grey image, and guesses the colours.
            found = truth.mean(axis=2, keepdims=True) + random.normal(0, 25, (30, 3))[regions]
        else:
            found = (draw.model != "black") * (cast + gain * np.dstack([draw.untrained_map(regions) for _ in range(3)]))
        pairs.append((truth.round().astype(np.uint8), found if are_floats else found.clip(0, 255).astype(np.uint8)))
    if are_floats and random.random() < 0.5:
        return draw.made([(truth / 255, found / 255) for truth, found in pairs], data_range=1)
    return draw.made(pairs)


TASKS = {each.__name__: each for each in (classify, points, semantic, panoptic, depth, restore)}


def sound(task, seed):
    return TASKS[task](Draw(seed))


def _relabelled(segmented, by):
    return segmented[0], [each | {"category_id": each["category_id"] + by} for each in segmented[1]]


FAULTS = {
    ("classify", "labels-off-by-one"): lambda found, _: found + 1,
    ("semantic", "labels-off-by-one"): lambda found, _: found + 1,
    ("semantic", "other-values"): lambda found, _: found * 30,
    ("panoptic", "labels-off-by-one"): lambda found, _: _relabelled(found, 1),
    ("points", "relative-points"): lambda found, true: found | {"points": found["points"] / true["orig_size"][::-1]},
    ("points", "points-transposed"): lambda found, _: found | {"points": found["points"][:, ::-1]},
    ("depth", "depth-inverted"): lambda found, _: 1 / found,
    ("depth", "depth-unit"): lambda found, _: 1000 * found,
    ("depth", "depth-turned"): lambda found, _: found.T,
    ("restore", "bgr"): lambda found, _: found[..., ::-1],
    ("restore", "unit-range"): lambda found, _: found / 255,
}
"""By task and code: what the fault makes of a prediction."""


def faulty(task, code, seed, images=12, model="middling"):
    """Return a set with this fault, or None if the set that the seed gives cannot have it."""
    draw = Draw(seed, model, images)
    made = TASKS[task](draw)
    is_square = draw.shape[0] == draw.shape[1]
    if isinstance(made.truth[0], str) or (code == "depth-turned" and is_square):
        return None
    found = [FAULTS[task, code](each, true) for each, true in zip(made.predictions, made.truth, strict=True)]
    return made._replace(predictions=found, options={k: v for k, v in made.options.items() if k != "align"})
