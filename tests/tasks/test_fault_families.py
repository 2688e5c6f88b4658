"""Whole families of faults are noticed in every task that they can befall, with a middling model.

COCOBRIDGE_CASES sets the number of sets, and `-s` prints the shares.
"""

import os
from collections import Counter

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates, shift, zoom

import cocobridge as cb

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning", "error::RuntimeWarning")
CASES = int(os.environ.get("COCOBRIDGE_CASES", 50)) // 25
SHAPE = (48, 64)
MAPS, WITH_CLASSES = ("semantic", "panoptic", "depth", "restore"), ("classify", "points", "semantic", "panoptic")


def field(random, blur):
    values = gaussian_filter(random.normal(size=SHAPE), blur)
    return values / values.std()


def confused(random, labels, classes, error):
    return np.where(random.random(len(labels)) < error, random.integers(classes, size=len(labels)), labels)


def sample(random, task, classes, error):
    """Return a truth and its prediction. Each is a map or points, and the classes of its regions or points."""
    labels = random.integers(classes, size=1 if task == "classify" else 10)
    predicted = confused(random, labels, classes, error)
    if task in ("classify", "points"):
        xy = random.uniform(0.1, 0.9, (len(labels), 2))
        found = np.where(random.random((len(xy), 1)) < error, random.random(xy.shape), xy)
        return (xy, labels), (found + random.normal(0, 0.003, xy.shape), predicted)
    grid = np.indices(SHAPE)
    regions = np.square(grid - random.random((10, 2, 1, 1)) * np.reshape(SHAPE, (2, 1, 1))).sum(axis=1).argmin(axis=0)
    if task in WITH_CLASSES:
        wobble = grid + 2 * error * np.array([field(random, 2), field(random, 2)])
        return (regions, labels), (map_coordinates(regions, wobble, order=0, mode="nearest"), predicted)
    truth = random.normal(size=10)[regions] + 0.5 * field(random, 1.5) + np.linspace(1, -1, SHAPE[0])[:, None]
    return (truth, labels), (gaussian_filter(truth, 0.6) + error * (field(random, 4) + field(random, 0.5) / 2), labels)


def as_input(task, shapes, labels):
    if task == "classify":
        return int(labels[0])
    if task == "points":
        return {"points": shapes, "labels": labels, "scores": np.ones(len(labels))}
    if task == "panoptic":
        return shapes + 1, [{"id": key + 1, "category_id": int(labels[key])} for key in np.unique(shapes).tolist()]
    if task == "depth":
        return 4 * np.exp(0.3 * shapes)
    return labels[shapes] if task == "semantic" else np.dstack([128 + 45 * shapes] * 3).clip(0, 255).astype(np.uint8)


def made(seed, task, fault=None):
    random = np.random.default_rng(seed)
    classes, error = int(random.choice([3, 5, 8])), random.uniform(0.1, 0.35)
    images = int(random.choice([8, 12, 24])) * (12 if task == "classify" else 1)
    sides = [list(side) for side in zip(*(sample(random, task, classes, error) for _ in range(images)), strict=True)]
    if fault in FAULTS:
        sides = FAULTS[fault][1](random, task, *sides, classes)
    truth, found = ([as_input(task, *each) for each in side] for side in sides)
    if fault in OF_VALUES:
        truth, found = zip(*(OF_VALUES[fault][1](*pair) for pair in zip(truth, found, strict=True)), strict=True)
    return [{f"frame{row}": each for row, each in enumerate(side)} for side in (truth, found)]


def outcome(seed, task, fault=None):
    """Return "stop", "warning" or "nothing", and the codes."""
    try:
        result = cb.evaluate(*made(seed, task, fault), task=task, workers=1)
    except cb.InputError as error:
        return "stop", {error.code}
    codes = {each.code for each in result.warnings} - {"outside-image"}
    return "warning" if codes else "nothing", codes


def permuting(length=None, start=0.0):
    def fault(random, _, truth, found, classes):
        order, chosen = np.arange(classes), random.permutation(classes)[:length]
        order[chosen] = np.roll(chosen, 1)
        first = int(start * len(found))
        return truth, found[:first] + [(shapes, order[labels]) for shapes, labels in found[first:]]

    return fault


def reordering(order):
    return lambda random, _, truth, found, __: (truth, [found[row] for row in order(random, len(found))])


def moving(of_map, of_points, amounts=(None,)):
    def fault(random, task, truth, found, _):
        move, amount = of_points if task == "points" else of_map, amounts[random.integers(len(amounts))]
        return truth, [(move(shapes, amount), labels) for shapes, labels in found]

    return fault


def shifted(values, by):
    return shift(values, by, order=0, mode="nearest")


def scaled(values, by):
    return map_coordinates(values, np.indices(SHAPE) / by, order=0, mode="nearest")


EVERY, PLACED = ("classify", "points", *MAPS), ("points", *MAPS)
FAULTS = {
    "all classes permuted": (WITH_CLASSES, permuting()),
    "two classes exchanged": (WITH_CLASSES, permuting(2)),
    "classes permuted in part": (WITH_CLASSES, permuting(start=0.5)),
    "neighbouring image": (EVERY, reordering(lambda r, count: np.roll(range(count), r.choice([1, -1, 2])))),
    "shuffled images": (EVERY, reordering(lambda r, count: r.permutation(count))),
    "shifted by a pixel or two": (
        PLACED,
        moving(shifted, lambda xy, by: xy + np.divide(by, 250), [(1, 1), (0, 2), (-1, 0), (2, -2)]),
    ),
    "shifted far": (PLACED, moving(shifted, lambda xy, by: xy + np.divide(by, 64), [(6, 0), (-5, 7), (0, -10)])),
    "scaled": (PLACED, moving(scaled, np.multiply, [0.5, 0.8, 0.9, 1.15])),
    "mirrored": (PLACED, moving(lambda values, _: values[:, ::-1], lambda xy, _: xy * (-1, 1) + (1, 0))),
    "turned by a quarter": (
        PLACED,
        moving(
            lambda values, _: zoom(np.rot90(values), (48 / 64, 64 / 48), order=0),
            lambda xy, _: xy[:, ::-1] * (1, -1) + (0, 1),
        ),
    ),
}


def interpolated(values):
    return gaussian_filter(values * 1.0, 0.6).round().astype(int)


def with_top(values, value):
    return np.where(np.arange(SHAPE[0])[:, None] < 5, value, values)


OF_VALUES = {
    "interpolated truth": (("semantic",), lambda true, found: (interpolated(true), found)),
    "interpolated predictions": (("semantic",), lambda true, found: (true, interpolated(found))),
    "soft predictions": (("semantic",), lambda true, found: (true % 2, interpolated(found % 2 * 255))),
    "ids with gaps": (("semantic",), lambda true, found: (true * 2 + 1, found)),
    "another value for void": (("semantic",), lambda true, found: (with_top(true, 99), found)),
    "sky at a limit": (("depth",), lambda true, found: (with_top(true, 1000), found)),
    "wrapped around": (
        ("restore",),
        lambda true, found: ((true * 1.3).clip(0, 255).astype(np.uint8), (found * 1.3).clip(0, 275).astype(int) % 256),
    ),
}


@pytest.mark.parametrize("fault", [*FAULTS, *OF_VALUES])
def test_a_fault_is_noticed(fault):
    found = {task: [outcome(seed, task, fault)[0] for seed in range(CASES)] for task in (FAULTS | OF_VALUES)[fault][0]}
    print(fault, {task: dict(Counter(kinds)) for task, kinds in found.items()})
    assert sum(kinds.count("nothing") for kinds in found.values()) <= 0.25 * CASES * len(found)


@pytest.mark.parametrize("task", EVERY)
def test_the_same_sets_without_a_fault_are_quiet(task):
    assert {seed: codes for seed in range(3 * CASES) if (codes := outcome(seed, task)[1])} == {}


@pytest.mark.parametrize("task", WITH_CLASSES)
def test_the_proposed_map_gives_the_metrics_of_the_sound_files(task):
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(*made(2, task, "all classes permuted"), task=task)
    mended = cb.evaluate(*made(2, task, "all classes permuted"), task=task, **stop.value.fix)
    assert mended.metrics == pytest.approx(cb.evaluate(*made(2, task), task=task).metrics)


def codes(truth, found, **options):
    return [each.code for each in cb.evaluate(truth, found, **options).warnings]


def test_one_true_map_that_was_saved_for_many_images():
    truth, found = made(0, "semantic")
    copied = {name: truth["frame0"] if row % 2 else each for row, (name, each) in enumerate(truth.items())}
    assert "repeated-truth" in codes(copied, found, task="semantic")
    still = [dict.fromkeys(truth, side["frame0"]) for side in (truth, found)]
    assert {"repeated-truth", "at-chance"}.isdisjoint(codes(*still, task="semantic"))


def test_predicted_depths_that_end_where_16_bits_do():
    truth, found = ({name: 15 * each for name, each in side.items()} for side in made(0, "depth"))
    saved = {name: (1000 * each).clip(0, 65535).astype(np.uint16) for name, each in found.items()}
    assert codes(truth, saved, task="depth", depth_scale=1000) == ["saturated-prediction"]


def test_a_distant_wall_that_the_model_sees_too_is_a_depth():
    truth, found = ({name: with_top(each, 100) for name, each in side.items()} for side in made(0, "depth"))
    assert codes(truth, found, task="depth") == []


def test_every_run_of_a_comparison_is_inspected():
    truth, found = made(0, "semantic")
    with pytest.raises(cb.InputError, match="mirrored"):
        cb.compare(truth, {"good": found, "bad": made(0, "semantic", "mirrored")[1]}, task="semantic")


@pytest.mark.parametrize("side", [1, 9])
def test_small_objects_on_a_background_are_judged_by_themselves(side):
    """Even shuffled masks agree in nearly all pixels. Objects of one pixel are too small for the check to see."""
    random, truth = np.random.default_rng(0), np.zeros((30, 96, 96), np.uint8)
    for mask, (y, x) in zip(truth, random.integers(0, 85, (30, 2)), strict=True):
        mask[y : y + side, x : x + side] = 1
    assert codes(truth, truth, task="semantic") == []
    assert codes(truth, random.permutation(truth), task="semantic") == ["at-chance"] * (side > 1)


def test_large_segment_ids_and_sparse_depths_are_not_at_chance():
    truth, found = (
        [(ids + 2**30, [each | {"id": each["id"] + 2**30} for each in info]) for ids, info in side.values()]
        for side in made(0, "panoptic")
    )
    assert codes(truth, found, task="panoptic") == []
    truth, found = made(0, "depth")
    sparse = np.random.default_rng(0).random(SHAPE) < 0.005
    assert codes({name: each * sparse for name, each in truth.items()}, found, task="depth") == []
