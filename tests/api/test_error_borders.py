"""Where one type of error ends and the next begins, as TIDE defines them."""

import pytest

import cocobridge as cb
from tests.support import dataset, det, obj


@pytest.mark.parametrize(
    ("category", "percent", "expected"),
    [
        (1, 9, "background"),
        (1, 10, "poor_localisation"),
        (1, 11, "poor_localisation"),
        (1, 49, "poor_localisation"),
        (1, 50, "poor_localisation"),
        (1, 51, "duplicate"),
        (2, 10, "background"),
        (2, 11, "both"),
        (2, 49, "both"),
        (2, 50, "wrong_class"),
    ],
)
def test_type_by_overlap(category, percent, expected):
    """The object is already found, and a second detection covers `percent` of it."""
    results = [det((0, 0, 100, 100), 0.9), det((0, 0, percent, 100), 0.8, category)]
    types = cb.errors(dataset([obj((0, 0, 100, 100))]), results).types
    assert {row["type"]: row["count"] for row in types.to_dict("records") if row["count"]} == {expected: 1}


CAT, DOG, NOWHERE = (0, 0, 100, 100), (200, 0, 100, 100), (400, 300, 50, 50)


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize(
    ("results", "counts", "costs"),
    [
        pytest.param(
            [det(DOG, 0.9, 2)], {"missed": 1}, {"missed": 0.5}, id="a class that is all missed leaves the mean"
        ),
        pytest.param(
            [det(DOG, 0.9, 2), det(NOWHERE, 0.8, 1)],
            {"missed": 1, "background": 1},
            {},
            id="unless it has a false positive",
        ),
        pytest.param(
            [det(DOG, 0.9, 2), det(NOWHERE, 0.8, 3)],
            {"missed": 1, "background": 1},
            {"missed": 0.5},
            id="a class without objects is never in the mean",
        ),
        pytest.param(
            [det(DOG, 0.9, 2), det(CAT, 0.8, 3)],
            {"wrong_class": 1},
            {"wrong_class": 0.5},
            id="an object found under another class is not missed",
        ),
        pytest.param(
            [det(DOG, 0.9, 2), det((0, 0, 30, 100), 0.8, 1)],
            {"poor_localisation": 1},
            {"poor_localisation": 0.5},
            id="nor is one found loosely",
        ),
    ],
)
def test_what_correcting_each_type_gains(results, counts, costs):
    """The dog is found and the cat is not, so AP is 0.5."""
    types = cb.errors(dataset([obj(CAT, 1), obj(DOG, 2)], ("cat", "dog", "bird")), results).types.set_index("type")
    assert {name: count for name, count in types["count"].items() if count} == counts
    assert dict(types["AP_cost"]) == pytest.approx(dict.fromkeys(types.index, 0) | costs)
