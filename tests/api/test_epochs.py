"""An `Evaluator` of any task that is given images again: by a sampler, in another epoch, or under a used id."""

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._detection import accumulator
from cocobridge._tasks import batches
from tests.tasks.files import codes, noted
from tests.tasks.scenes import MAKERS, OPTIONS, scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
every_task = pytest.mark.parametrize("task", ["detect", *MAKERS])


def samples(task, harm):
    """Return each image's id, target and prediction. The targets do not depend on the `harm`."""
    if task != "detect":
        truth, found = scene(task, harm)
        return [(name, truth[name], found[name]) for name in truth]
    made = []
    for number in range(12):
        random = np.random.default_rng(number)
        boxes = np.tile(random.uniform(0, 300, (3, 2)), 2) + np.array([0, 0, 80, 80])
        found = {"boxes": boxes + random.normal(0, 20 * harm, (3, 4)), "scores": random.uniform(0.5, 1, 3) * (1 - harm)}
        made.append((number, {"boxes": boxes, "labels": [0, 1, 1]}, found | {"labels": [0, 1, 1]}))
    return made


def fed(task, *epochs, ids=True, computes=False):
    evaluator = cb.Evaluator(task=task, **OPTIONS.get(task, {}))
    for number, epoch in enumerate(epochs):
        if number and computes:
            evaluator.compute()
        for start in range(0, len(epoch), 5):
            keys, targets, found = map(list, zip(*epoch[start : start + 5], strict=True))
            evaluator.update(found, targets, image_ids=keys if ids else None)
    return evaluator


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
    gathered = []
    for module in (accumulator, batches):
        monkeypatch.setattr(module, "all_ranks", lambda own: gathered.append(own) or gathered[:])
    assert [outcome(each) for each in ranks][-1] == (expected, ["not-reset"])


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
