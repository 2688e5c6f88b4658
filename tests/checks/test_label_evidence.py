"""When classes and image ids are said to be mixed up: scenes on either side of a warning."""

import numpy as np
import pytest

from tests.checks.advice import advice
from tests.support import dataset, det, obj


def confused(counts, names="abc", per_image=10):
    """`counts` says how many objects of a category id are found exactly, under each written id or under None."""
    pairs = [pair for pair, count in counts.items() for _ in range(count)]
    objects, results = [], []
    for index, (true, written) in enumerate(pairs):
        image, box = index // per_image + 1, (10 + 60 * (index % per_image), 10 + index // per_image, 50, 50)
        objects.append(obj(box, true, image))
        if written is not None:
            results.append(det(box, 0.9 - index / 1000, written, image))
    return advice(dataset(objects, names, image), results)


SWAP = {"class-mapping": {"class_map": {"1": "b", "2": "a"}}}


@pytest.mark.parametrize("per_image", [1, 10])
@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({(1, 2): 7, (2, 1): 7, (3, 3): 7}, SWAP),
        ({(1, 2): 3, (2, 1): 3, (3, 3): 3}, {}),
        ({(1, 2): 40, (2, 1): 40, (1, 1): 9, (2, 2): 9, (3, 3): 40}, SWAP),
        ({(1, 2): 40, (2, 1): 40, (1, 1): 14, (2, 2): 14, (3, 3): 40}, SWAP),
        ({(1, 2): 30, (2, 2): 30, (3, 3): 30}, {"never-predicted": {}}),
        ({(1, 2): 30, (2, 3): 30, (3, 1): 30}, {"class-mapping": {"class_map": {"1": "c", "2": "a", "3": "b"}}}),
        ({(true, written): 10 for true in (1, 2, 3) for written in (1, 2, 3)}, {}),
    ],
)
def test_classes_are_permuted_only_if_confusion_could_not_explain_it(counts, expected, per_image):
    assert confused(counts, per_image=per_image) == expected


@pytest.mark.parametrize(
    ("counts", "warned"),
    [({(2, 1): 10}, True), ({(2, 1): 9}, False), ({(2, 1): 40, (3, 1): 2}, True), ({(2, 1): 40, (3, 1): 3}, False)],
)
def test_a_model_of_one_class_needs_ten_objects_nearly_all_of_the_next(counts, warned):
    assert list(confused(counts)) == ["class-numbering"] * warned


def test_a_class_that_does_not_exist_makes_a_shift_plain_from_two_objects():
    assert confused({(1, 0): 1, (2, 1): 1}) == {"class-numbering": {"labels": "index"}}


@pytest.mark.parametrize("names", [("a,1", "b", "c"), ("a=1", "b", "c")])
def test_a_fix_gives_ids_where_names_would_not_parse(names):
    assert confused({(1, 2): 9, (2, 1): 9, (3, 3): 9}, names) == {"class-mapping": {"class_map": {"1": 2, "2": 1}}}


def renumbered(moved, kept=0, *, per_image=6, share=1.0, by=None):
    """The first images' detections go under another id, far off or `by` so many. Each covers `share` of its object."""
    rng = np.random.default_rng(0)
    objects, results = [], []
    for image in range(1, moved + kept + 1):
        for _ in range(per_image):
            x, y = rng.uniform(0, 3900, 2).tolist()
            objects.append(obj((x, y, 20, 20), image=image))
            said = (image - 1 + (by or moved // 2)) % moved + 1 if image <= moved else image
            results.append(det((x, y, 20 * share, 20), rng.uniform(0.5, 1), image=said))
    return list(advice(dataset(objects, images=moved + kept, size=(4000, 4000)), results))


@pytest.mark.parametrize(
    ("scene", "warned"),
    [
        ({"moved": 8}, True),
        ({"moved": 7, "per_image": 1}, False),
        ({"moved": 7, "by": 1}, True),
        ({"moved": 30, "per_image": 1, "by": 1}, True),
        ({"moved": 16, "kept": 14}, True),
        ({"moved": 15, "kept": 15}, False),
        ({"moved": 20, "share": 0.71}, True),
        ({"moved": 20, "share": 0.69}, False),
        ({"moved": 30, "per_image": 1}, False),
        ({"moved": 30, "per_image": 80}, True),
    ],
)
def test_images_are_renumbered_only_if_most_fit_another_one_tightly(scene, warned):
    assert renumbered(**scene) == ["image-numbering"] * warned
