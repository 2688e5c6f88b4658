"""Sound input never stops, and real faults do. COCOBRIDGE_CASES sets the number of sets of each task; `-s` counts."""

import os

import pytest

import cocobridge as cb
from tests.tasks.sets import FAULTS, TASKS, faulty, sound

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning", "error::RuntimeWarning")

CASES = int(os.environ.get("COCOBRIDGE_CASES", 50))
CLOSE_CALLS = {"restore": [403, 2103, 2544], "points": [50], "classify": [1522]}
"""Untrained models that resemble a repaired truth in one channel, and weak ones that lean one way."""


def stop_code(task, made):
    try:
        cb.evaluate(made.truth, made.predictions, task=task, workers=1, **made.options)
    except cb.InputError as error:
        return error.code
    return None


@pytest.mark.parametrize("task", TASKS)
def test_sound_sets_never_stop(task):

    seeds = [*range(CASES), *CLOSE_CALLS.get(task, ())]
    stopped = {seed: code for seed in seeds if (code := stop_code(task, sound(task, seed)))}
    assert stopped == {}


@pytest.mark.parametrize(("task", "code"), FAULTS)
def test_a_fault_stops_a_middling_model_on_twelve_images(task, code):
    """The others have too little to go by, such as one class that fills nearly all images, or a bare slope of depth."""
    found = [stop_code(task, made) for seed in range(max(CASES // 5, 20)) if (made := faulty(task, code, seed))]
    print(f"{task} {code}: {found.count(code)} of {len(found)} stopped")
    assert found.count(code) >= 0.7 * len(found)
