"""The ends of `tune`'s ranges."""

import pytest

import cocobridge as cb
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

CAT, DOG, NOWHERE = (0, 0, 100, 100), (200, 0, 100, 100), (400, 300, 50, 50)
TRUTH = dataset([obj(CAT, 1), obj(DOG, 2)])
RESULTS = [det(CAT, 0.75, 1), det(NOWHERE, 0.65, 2), det(DOG, 0.45, 2), det(NOWHERE, 0.15, 1)]


def test_bins_above_the_best_score_are_empty():
    bins = cb.tune(TRUTH, RESULTS).score_bins
    assert bins["tp"].tolist() == [0, 0, 1, 0, 0, 1, 0, 0, 0, 0]
    assert bins["fp"].tolist() == [0, 0, 0, 1, 0, 0, 0, 0, 1, 0]
    assert bins["cumulative_recall"].tolist() == [0] * 2 + [0.5] * 3 + [1] * 5


@pytest.mark.parametrize("name", ["min_precision", "min_recall"])
def test_a_minimum_runs_from_0_to_1(name):
    chosen = [cb.tune(TRUTH, RESULTS, **{name: value}).score_threshold for value in (0, 1)]
    assert chosen == [0.45, 0.75 if name == "min_precision" else 0.45]
    for value in (-0.1, 1.1):
        with pytest.raises(cb.InputError, match="from 0 to 1"):
            cb.tune(TRUTH, RESULTS, **{name: value})


def test_a_class_short_of_its_minimums_still_gets_a_threshold_that_finds_something():
    """The dog's precision is at best 1 in 4, at its only true positive."""
    false = [det((400 + rank, 300, 50, 50), 0.9 - rank / 100, 2) for rank in range(3)]
    results = [det(CAT, 0.95, 1), *false, det(DOG, 0.45, 2), det(NOWHERE, 0.1, 2)]
    tuned = cb.tune(TRUTH, results, per_class=True, min_precision=0.5)
    assert (tuned.score_threshold["cat"], tuned.score_threshold["dog"]) == (0.95, 0.45)
