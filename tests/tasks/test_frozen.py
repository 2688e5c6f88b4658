"""The figures that the real references gave on the generated scenes. `python -m tests.live.tasks` writes them."""

import pytest

import cocobridge as cb
from tests.support import FIXTURES, read_json
from tests.tasks.scenes import OPTIONS, scene, tolerance

FROZEN = read_json(FIXTURES / "tasks/references.json")["figures"]


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("key", FROZEN)
def test_the_rules_give_the_frozen_figures(key):
    task, rules = key.split()
    ours = cb.evaluate(*scene(task), task=task, rules=rules, **OPTIONS.get(task, {})).metrics
    assert {name: ours[name] for name in FROZEN[key]} == pytest.approx(FROZEN[key], tolerance(key), tolerance(key))
