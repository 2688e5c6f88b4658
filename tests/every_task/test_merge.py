"""Merging gives what both sides would have given with those classes as one. Counting and drift beyond detection."""

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.every_task.cases import fed, inputs, options, quiet, samples
from tests.support import write_json
from tests.tasks.scenes import NAMES

pytestmark = quiet
MERGE = "bee,cat=pet"


def relabelled(task, side, new):
    new = np.array([*new, *range(len(new), 256)])
    if task == "classify":
        return int(new[side if np.ndim(side) == 0 else np.argmax(side)])
    if task == "semantic":
        return new[side]
    if task == "panoptic":
        return side[0], [each | {"category_id": int(new[each["category_id"]])} for each in side[1]]
    return side | {"labels": new[side["labels"]].tolist()}


def scored(task, new=(), **more):
    chosen = samples(task)
    if new:
        chosen = [(key, relabelled(task, target, new), relabelled(task, found, new)) for key, target, found in chosen]
        chosen = [samples(task)[0]._make(each) for each in chosen]
    return cb.evaluate(*inputs(task, chosen), **options(task) | {"names": NAMES}, **more)


@pytest.mark.parametrize("task", ["classify", "points", "semantic", "panoptic"])
def test_merged_classes_are_one_on_both_sides(task, tmp_path):
    merged, expected = scored(task, merge=MERGE), scored(task, [0, 1, 1])
    names = expected.metrics.keys() - {"accuracy_top5"}
    assert {name: merged.metrics[name] for name in names} == pytest.approx(
        {name: expected.metrics[name] for name in names}
    )
    assert merged.per_class["name"].tolist() == ["ant", "pet", *NAMES[3:]]
    more = {} if "names" in options(task) else {"names": NAMES}
    assert fed(task, samples(task), merge=MERGE, **more).compute().metrics == merged.metrics
    with pytest.raises(cb.InputError, match=r"other settings \(merge"):
        cb.assert_matches_baseline(merged, write_json(tmp_path / "plain.json", scored(task).to_dict()))
    with pytest.raises(cb.OptionError, match="'cow'"):
        scored(task, merge="bee,cow=pet")


def test_classes_without_names_merge_by_number():
    truth, found = np.array([[0, 1, 2, 2]]), np.array([[0, 2, 1, 0]])
    result = cb.evaluate([truth], [found], task="semantic", merge="1,2=road")
    assert result.per_class[["name", "IoU"]].to_numpy().tolist() == [["0", 0.5], ["road", 2 / 3]]


def test_merged_stuff_is_one_segment():
    def side(row):
        return [(np.array([row]), [{"id": n, "category_id": n} for n in (1, 2)])]

    sides, given = (side([1, 1, 1, 1, 2]), side([1, 2, 2, 2, 2])), {"task": "panoptic", "merge": "1,2=ground"}
    assert cb.evaluate(*sides, things=[], **given).metrics["PQ"] == 1
    assert cb.evaluate(*sides, things=[1, 2], **given).metrics["PQ"] == pytest.approx(
        0.3
    )  # One match of 3/5, and two lone.
    with pytest.raises(cb.OptionError, match="things and stuff"):
        cb.evaluate(*sides, things=[1], **given)


def test_points_without_regard_to_classes():
    assert scored("points", class_agnostic=True).metrics == scored("points", [0, 0, 0]).metrics


def test_points_are_counted():
    result = scored("points")
    errors = np.array([len(each.prediction["points"]) - len(each.target["points"]) for each in samples("points")])
    assert result.counting == pytest.approx(
        {"MAE": np.abs(errors).mean(), "RMSE": np.sqrt(np.mean(errors**2)), "bias": errors.mean()}
    )
    ants = [np.sum(each.prediction["labels"] == 0) - np.sum(each.target["labels"] == 0) for each in samples("points")]
    assert result.per_class["bias"][0] == pytest.approx(np.mean(ants))


def test_drift_of_a_classifier():
    old = pd.DataFrame({"image": ["a", "b", "c"], "cat": [0.9, 0.6, 0.2], "dog": [0.1, 0.4, 0.8]})
    new = pd.DataFrame({"image": ["c", "b", "a"], "Dog": [0.7, 0.55, 0.1], "cat": [0.3, 0.45, 0.9]})
    found = cb.drift(old, new, task="classify")
    assert (found.metrics["pairs"], found.metrics["class_changed"]) == (3, 1)
    assert found.metrics["max_score_change"] == pytest.approx(0.1)
    assert found.changes[["change", "image_id"]].to_numpy().tolist() == [["class", "b"], ["score", "c"]]
    scores = np.eye(4)[np.arange(12) % 4]
    cb.assert_same_predictions(scores, scores, task="classify")
    assert [each["code"] for each in cb.drift(scores, np.roll(scores, 1, 1), task="classify").findings] == [
        "classes-renumbered"
    ]


@pytest.mark.parametrize("task", ["points", "semantic", "panoptic", "depth", "restore"])
def test_drift_of_another_task_advises_what_works(task):
    found = inputs(task, samples(task))[1]
    with pytest.raises(cb.OptionError, match=rf"evaluate\(old, new, task='{task}'\)"):
        cb.drift(found, found, task=task)
    result = cb.evaluate(found, found, **options(task), allow=["copied-labels"])
    assert next(iter(result.metrics.values())) in (0, 1, np.inf)
