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
