"""An `Evaluator` of any task that is given images again: by a sampler, in another epoch, or under a used id."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cocobridge as cb
from tests.every_task.cases import every_task, fed, quiet, samples
from tests.tasks.files import codes, noted
from tests.tasks.scenes import MAKERS

pytestmark = quiet


def outcome(evaluator):
    result = evaluator.compute()
    ours = {"not-reset", "repeated-detections"}
    return result.metrics, [code for code in noted(result) + codes(result) if code in ours]


@every_task
@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("computes", [True, False])
def test_only_the_latest_epoch_is_scored(task, ids, computes):
    epochs = [samples(task, harm) for harm in (0.5, 0.3, 0.1)]
    expected = fed(task, epochs[-1], ids=ids).compute().metrics
    assert expected != fed(task, epochs[0], ids=ids).compute().metrics
    assert outcome(fed(task, *epochs, ids=ids, computes=computes)) == (expected, ["not-reset"])


@every_task
def test_a_short_check_before_the_first_epoch_is_replaced(task):
    check, epoch = samples(task, 0.6)[:5], samples(task, 0.1)[::-1]
    assert outcome(fed(task, check, epoch)) == (fed(task, epoch).compute().metrics, ["not-reset"])


@pytest.mark.parametrize("task", MAKERS)
def test_images_that_the_latest_epoch_lacks_are_left_out(task):
    first, second = samples(task, 0.6), samples(task, 0.1)[:8]
    assert outcome(fed(task, first, second, computes=True)) == (fed(task, second).compute().metrics, ["not-reset"])


@every_task
@pytest.mark.parametrize("ids", [True, False])
def test_computing_after_every_batch_loses_nothing(task, ids):
    epoch = samples(task, 0.1)
    parts = [epoch[start : start + 3] for start in range(0, len(epoch), 3)]
    assert outcome(fed(task, *parts, ids=ids, computes=True)) == (fed(task, epoch, ids=ids).compute().metrics, [])


@every_task
def test_a_samplers_repeats_may_differ_slightly(task):
    epoch, repeats = samples(task, 0.1), samples(task, 0.1001)[:3]
    assert outcome(fed(task, epoch, repeats)) == (fed(task, epoch).compute().metrics, ["repeated-detections"])


@every_task
def test_ranks_that_shuffle_score_their_latest_epoch(task, monkeypatch):
    first, second = samples(task, 0.5), samples(task, 0.1)[::-1]
    expected = fed(task, second).compute().metrics
    ranks = [fed(task, *([*epoch, epoch[0]][rank::3] for epoch in (first, second))) for rank in range(3)]
    assert outcome(as_last_rank(ranks, monkeypatch)) == (expected, ["not-reset"])


def as_last_rank(evaluators, monkeypatch):
    """Stand in for torch.distributed, and let every evaluator but the last take part in a gather."""
    sent = []

    def gather(ranks, own):
        sent.append(own)
        ranks[:] = sent

    ranks = SimpleNamespace(is_available=lambda: 1, is_initialized=lambda: 1, get_world_size=lambda: len(evaluators))
    ranks.all_gather_object = gather
    monkeypatch.setitem(sys.modules, "torch.distributed", ranks)
    for each in evaluators[:-1]:
        each.compute()
    return evaluators[-1]


def test_ranks_without_ids_warn_and_one_rank_can_be_scored_alone(monkeypatch):
    ranks = [cb.Evaluator(task="classify") for _ in range(2)]
    for evaluator, targets in zip(ranks, ([0, 0], [0, 1]), strict=True):
        evaluator.update(np.eye(2), targets)
    result = as_last_rank(ranks, monkeypatch).compute()
    assert (result.metrics["accuracy_top1"], codes(result)) == (0.75, ["no-image-ids"])
    assert ranks[1].compute(gather=False).metrics["accuracy_top1"] == 1


@every_task
def test_different_images_under_one_id_stop(task):
    numbered_by_batch = [(row % 5, *sample[1:]) for row, sample in enumerate(samples(task, 0.1))]
    with pytest.raises(cb.InputError) as stop:
        fed(task, numbered_by_batch).compute()
    assert stop.value.code == "image-changed"


@pytest.mark.parametrize("labels", [[0, 1] * 10, [0] * 10 + [1] * 10, list(range(20)), [0] * 20])
def test_batches_that_are_balanced_by_design_are_no_epochs(labels):
    evaluator = cb.Evaluator(task="classify")
    for batches_so_far in (1, 2, 3, 4):
        evaluator.update(labels, labels)
        result = evaluator.compute()
        assert (len(result.per_image), codes(result)) == (20 * batches_so_far, [])


def test_equal_targets_alone_are_no_epochs():
    evaluator = cb.Evaluator(task="semantic")
    for _ in range(6):
        evaluator.update([np.eye(4, dtype=int)], [np.eye(4, dtype=int)])
    assert len(evaluator.compute().per_image) == 6
