"""The other tasks beside the real references, and on real tensors."""

import pytest
import torch

import cocobridge as cb
from tests.live.tasks import REFERENCES, channels_first, figures, stacked
from tests.tasks.scenes import OPTIONS, scene, tolerance

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.mark.parametrize("harm", [0.1, 0.3, 0.9])
@pytest.mark.parametrize("key", REFERENCES)
def test_the_rules_give_the_figures_of_the_reference(key, harm):
    task, rules = key.split()
    ours = cb.evaluate(*scene(task, harm), task=task, rules=rules, **OPTIONS.get(task, {})).metrics
    theirs = figures(key, harm)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, tolerance(key), tolerance(key))


@pytest.mark.parametrize(
    ("task", "batches", "options"),
    [
        ("semantic", lambda a, b: (torch.tensor(stacked(a)), torch.eye(8)[stacked(b).astype(int)].movedim(3, 1)), {}),
        ("depth", lambda *sides: (torch.tensor(stacked(side))[:, None] for side in sides), {}),
        ("restore", lambda *sides: (channels_first(side) / 255 for side in sides), {"data_range": 1}),
        ("classify", lambda a, b: (torch.tensor(stacked(a)), torch.tensor(stacked(b), requires_grad=True)), {}),
    ],
)
def test_batches_of_tensors_score_as_arrays_do(task, batches, options):
    targets, outputs = batches(*scene(task))
    evaluator = cb.Evaluator(task=task, **options)
    for ids in torch.arange(len(targets)).split([1, 3, len(targets) - 4]):
        evaluator.update(outputs[ids], targets[ids], image_ids=ids)
    assert evaluator.compute().metrics == pytest.approx(cb.evaluate(*scene(task), task=task).metrics)
