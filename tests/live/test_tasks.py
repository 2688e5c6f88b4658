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


def score_on_one_rank(rank, folder):
    torch.distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    truth, found = scene("semantic", images=5)
    names, evaluator = list(truth), cb.Evaluator(task="semantic")
    for row in torch.utils.data.DistributedSampler(names):  # It repeats one of the five images.
        evaluator.update([found[names[row]]], [truth[names[row]]], image_ids=[names[row]])
    (folder / f"{rank}.json").write_text(evaluator.compute().to_json())
    torch.distributed.destroy_process_group()


def test_two_ranks_each_get_the_whole_result(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(score_on_one_rank, (tmp_path,), nprocs=2)
    for rank in range(2):
        cb.assert_matches_baseline(
            cb.evaluate(*scene("semantic", images=5), task="semantic"), tmp_path / f"{rank}.json"
        )
