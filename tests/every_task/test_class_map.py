"""A class map gives what predictions with those classes would have given."""

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.every_task.cases import inputs, options, quiet, samples, scored
from tests.tasks.scenes import NAMES

with_classes = pytest.mark.parametrize("task", ["detect", "classify", "points", "semantic", "panoptic"])


def relabelled(task, prediction, new):
    """Give the classes the numbers in `new`. A classifier's columns can only be exchanged."""
    new = np.array([*new, *range(len(new), len(NAMES))])
    if task == "classify":
        return np.asarray(prediction)[np.argsort(new)]
    if task == "semantic":
        return new[prediction]
    if task == "panoptic":
        return prediction[0], [each | {"category_id": int(new[each["category_id"]])} for each in prediction[1]]
    return prediction | {"labels": new[prediction["labels"]].tolist()}


def metrics(task, change=lambda prediction: prediction, **more):
    names = {} if task == "detect" else {"names": NAMES}
    chosen = [each._replace(prediction=change(each.prediction)) for each in samples(task)]
    return cb.evaluate(*inputs(task, chosen), **options(task) | names, **more).metrics


@quiet
@with_classes
@pytest.mark.parametrize("class_map", ["0=1,1=0", {0: NAMES[1], "1": NAMES[0]}])
def test_it_undoes_exchanged_classes(task, class_map):
    assert metrics(task, lambda each: relabelled(task, each, [1, 0]), class_map=class_map) == metrics(task)


@quiet
@pytest.mark.parametrize("task", ["points", "semantic", "panoptic"])
def test_it_joins_classes_by_their_names(task):
    expected = metrics(task, lambda each: relabelled(task, each, [0, 1, 1]))
    assert metrics(task, class_map={NAMES[2]: NAMES[1]}) == expected != metrics(task)


@quiet
@pytest.mark.parametrize("task", ["points", "panoptic"])
def test_dropped_objects_are_not_there(task):
    def without(prediction):
        if task == "points":
            return prediction | {
                key: np.asarray(prediction[key])[np.not_equal(prediction["labels"], 1)]
                for key in ("points", "labels", "scores")
            }
        ids, info = prediction[0], [each for each in prediction[1] if each["category_id"] != 1]
        return ids * np.isin(ids, [each["id"] for each in info]), info

    assert metrics(task, class_map="1=") == metrics(task, without) != metrics(task)


@quiet
def test_dropped_pixels_are_missed():
    result = cb.evaluate([np.array([[0, 0, 1, 1]])], [np.array([[0, 7, 1, 1]])], task="semantic", class_map="7=")
    assert result.per_class[["id", "IoU"]].to_numpy().tolist() == [[0, 0.5], [1, 1]]


@quiet
@pytest.mark.parametrize(
    ("class_map", "top1"),
    [("tabby=cat,puppy=dog,toaster=", 1), ("tabby=cat,puppy=dog", 2 / 3), ("tabby=cat,*=", 2 / 3)],
)
def test_a_classifier_with_another_vocabulary(class_map, top1):
    truth = pd.DataFrame({"image": list("abc"), "label": ["cat", "dog", "cat"]})
    scores = {"tabby": [0.7, 0.3, 0.3], "puppy": [0.1, 0.5, 0.1], "dog": [0.1, 0.1, 0.1], "toaster": [0.1, 0.1, 0.5]}
    result = cb.evaluate(truth, pd.DataFrame({"image": list("abc"), **scores}), task="classify", class_map=class_map)
    assert result.metrics["accuracy_top1"] == pytest.approx(top1)
    assert "tabby" not in result.per_class["name"].tolist()


@quiet
@with_classes
@pytest.mark.parametrize("class_map", [["0=1"], {0: [1, 2]}])
def test_only_pairs_of_classes_are_a_map(task, class_map):
    with pytest.raises(cb.OptionError, match="one name or number"):
        metrics(task, class_map=class_map)


@quiet
def test_names_that_differ_only_in_case_are_renamed_separately():
    result = cb.evaluate(
        ["dog", "top"], ["Cardigan", "cardigan"], task="classify", class_map="Cardigan=dog,cardigan=top"
    )
    assert result.metrics["accuracy_top1"] == 1
    names = ["Cardigan", "cardigan", "dog"]
    scores = pd.DataFrame(np.eye(3)[::-1], columns=names)
    result = cb.evaluate(names, scores, task="classify", class_map="Cardigan=dog,dog=Cardigan")
    assert result.metrics["accuracy_top1"] == 1
    assert cb.drift(np.eye(3), np.eye(3)[[1, 0, 2]], task="classify", names=names).metrics["class_changed"] == 2


@quiet
def test_letters_of_a_detector_are_renamed_separately():
    boxes = [{"image_id": 1, "category_id": number, "bbox": [20 * number, 0, 9, 9]} for number in range(2)]
    truth = {
        "images": [{"id": 1}],
        "categories": [{"id": 0, "name": "upper"}, {"id": 1, "name": "lower"}],
        "annotations": [each | {"id": row + 1, "area": 81} for row, each in enumerate(boxes)],
    }
    found = [each | {"score": 0.5} for each in boxes]
    assert cb.evaluate(truth, found, names=["A", "a"], class_map="A=upper,a=lower").metrics["AP"] == pytest.approx(1)


@quiet
def test_a_dropped_segment_does_not_join_the_one_with_the_id_zero():
    ids = np.array([[1, 1, 2, 2, 2, 2]])
    sides = [[(ids - less, [{"id": n + 1 - less, "category_id": n} for n in range(2)])] for less in (0, 1)]
    assert cb.evaluate(*sides, task="panoptic", class_map="1=").per_class["PQ"].tolist() == [1, 0]


@with_classes
def test_a_map_to_no_class_is_refused(task):
    with pytest.raises(cb.OptionError, match="renames '0' to 'unicorn'"):
        metrics(task, class_map="0=unicorn")


@pytest.mark.parametrize("task", ["depth", "restore"])
def test_a_task_without_classes_has_none(task):
    with pytest.raises(cb.OptionError, match="class_map"):
        scored(task, class_map="0=1")


@quiet
def test_drift_drops_the_classes_that_the_ground_truth_lacks(tmp_path):
    for name in ("cat/a.jpg", "dog/b.jpg"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    old, new = {"a": "cat", "b": "dog"}, {"a": "cat", "b": "fox"}
    metrics = cb.drift(old, new, task="classify", ground_truth=tmp_path, class_map="*=").metrics
    assert (metrics["pairs"], metrics["only_old"], metrics["class_changed"]) == (1, 1, 0)
