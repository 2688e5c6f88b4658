import pandas as pd
import pytest

import cocobridge as cb
from tests import synthetic
from tests.support import FIXTURES, dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

A, B, C, D, NOTHING = ((100 * i, 0, 40, 40) for i in range(5))
GT = dataset([obj(A), obj(B), obj(C, 2), obj(D, 2)], names=("cat", "dog", "bird"))
# Cats go TP TP FP FP and dogs FP TP FP. Pooled, F1 is 2/5, 4/6, 4/7, 4/8, 4/9, 6/10, 6/11.
RESULTS = [det(A, 0.9), det(B, 0.8), det(NOTHING, 0.7), det(NOTHING, 0.6)]
RESULTS += [det(NOTHING, 0.4, 2), det(C, 0.3, 2), det(NOTHING, 0.1, 2)]


def renamed(gt, name):
    return gt | {"images": [image | {"file_name": name} for image in gt["images"]]}


def codes(result):
    return {warning.code for warning in result.warnings} & {
        "optimum-at-lowest-score",
        "shared-images",
        "minimum-not-reached",
    }


@pytest.mark.parametrize(
    ("options", "threshold", "f1"),
    [
        ({}, 0.8, 4 / 6),
        ({"min_recall": 0.75}, 0.3, 6 / 10),
        ({"min_precision": 1}, 0.8, 4 / 6),
        ({"per_class": True}, {"cat": 0.8, "dog": 0.3, "*": 0.8}, 6 / 8),
    ],
)
def test_the_choice(options, threshold, f1):
    tuned = cb.tune(GT, RESULTS, **options)
    assert (tuned.score_threshold, tuned.validation.micro.f1, tuned.test) == (threshold, f1, None)
    assert tuned.validation == cb.evaluate(GT, RESULTS, score_threshold=threshold).fixed
    assert not codes(tuned)


def test_a_minimum_out_of_reach_is_refused_with_the_nearest():
    with pytest.raises(cb.InputError, match=r"recall >= 0.9\. The nearest is score >= 0.3, .* recall 0.7500"):
        cb.tune(GT, RESULTS, min_recall=0.9)
    with pytest.raises(cb.InputError, match="in any class"):
        cb.tune(GT, RESULTS[1:], min_recall=0.9, per_class=True)


def test_classes_short_of_a_minimum_are_named():
    with pytest.warns(cb.InputWarning, match=r"precision >= 0.9 in 1 of the classes \('dog'\)"):
        tuned = cb.tune(GT, RESULTS, min_precision=0.9, per_class=True)
    assert tuned.score_threshold["dog"] == 0.3


@pytest.mark.parametrize("results", [[], [det(NOTHING, 0.9)]])
def test_without_a_match_there_is_nothing_to_choose(results):
    with pytest.raises(cb.InputError, match="matches an object"):
        cb.tune(GT, results)


def test_thresholds_per_class_need_distinct_names():
    with pytest.raises(cb.InputError, match="'cat' is ambiguous"):
        cb.tune(dataset([obj(A)], names=("cat", "cat")), RESULTS, per_class=True)


def test_an_optimum_at_the_lowest_score_is_pointed_out():
    assert codes(cb.tune(GT, RESULTS[:2])) == {"optimum-at-lowest-score"}
    assert codes(cb.tune(GT, RESULTS[:-1], per_class=True)) == {"optimum-at-lowest-score"}
    assert not codes(cb.tune(GT, RESULTS[:-1]))


def test_the_test_set_is_scored_at_the_threshold_of_the_validation_set():
    test = renamed(GT, "other.jpg"), [det(A, 0.8), det(B, 0.79), det(C, 0.5, 2)]
    tuned = cb.tune(GT, RESULTS, apply=test)
    assert (tuned.test.score_threshold, tuned.test.micro.tp, tuned.test.micro.fn) == (0.8, 1, 3)
    assert tuned.per_class["test_tp"].tolist() == [1, 0, 0]
    assert not codes(tuned), "The two sets share an id, but no file."


def test_classes_of_the_test_set_go_by_name():
    test = renamed(dataset([obj(A), obj(B, 2)], names=("dog", "fox")), "other.jpg"), [det(A, 0.3), det(B, 0.7, 2)]
    tuned = cb.tune(GT, RESULTS, per_class=True, apply=test)
    assert (tuned.test.score_threshold, tuned.test.micro.tp, tuned.test.micro.fn) == ({"dog": 0.3, "*": 0.8}, 1, 1)
    assert tuned.per_class["test_tp"].tolist() == [0, 1, 0]


def test_shared_images_are_told_by_file_name():
    assert codes(cb.tune(GT, RESULTS, apply=(renamed(GT, "test/img1.jpg"), RESULTS))) == {"shared-images"}
    assert not codes(cb.tune(renamed(GT, ""), RESULTS, apply=(renamed(GT, ""), RESULTS)))


@pytest.fixture
def files(tmp_path):
    gt, results = synthetic.dataset(1)
    results = [each | {"score": 0.5 + each["score"] / 3e7} for each in results]
    return write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "pred.json", results)


def test_the_printed_threshold_gives_the_same_counts(cli, files):
    printed = cli("tune", *files).out.splitlines()[0].split()[-1]
    tuned = cli("tune", *files, "--json").json["validation"]
    scored = cli("evaluate", *files, "--score-threshold", printed, "--json").json["fixed"]["micro"]
    assert scored.items() <= tuned.items()


@pytest.mark.parametrize("flags", [[], ["--per-class"]])
def test_the_json_is_a_threshold_for_other_commands(cli, files, tmp_path, flags):
    tuned = cli("tune", *files, *flags, "--json").json
    saved = write_json(tmp_path / "tuned.json", tuned)
    for command in ("evaluate", "errors"):
        fixed = cli(command, *files, "--score-threshold", saved, "--json").json["fixed"]
        assert fixed["micro"].items() <= tuned["validation"].items()
        assert fixed["macro"] == tuned["validation"]["macro"]


def test_thresholds_stored_by_version_1_still_apply(cli, tmp_path):
    files = write_json(tmp_path / "gt.json", GT), write_json(tmp_path / "results.json", RESULTS)
    fixed = cli("evaluate", *files, "--score-threshold", FIXTURES / "stored/thresholds-v1.json", "--json").json["fixed"]
    assert fixed["score_threshold"] == {"cat": 0.8, "dog": 0.3, "*": 0.8}
    assert [fixed["micro"][count] for count in ("tp", "fp", "fn")] == [3, 1, 1]


def test_apply_records_the_origin_and_reads_the_test_set_its_own_way(cli, tmp_path):
    study = FIXTURES / "study"
    val, test = (study / "huggingface" / split for split in ("val", "test"))
    output, names = "post_process_object_detection.json", ("--names", val / "id2label.json")
    words = [study / "val.json", val / output, *names, "--image-list", val / "file_names.json"]
    words += ["--apply", study / "test.json", test / output, "--set", f"test:image-list={test / 'file_names.json'}"]
    tuned = cli("tune", *words, "--json").json
    assert f"{val / output} on {study / 'val.json'} (40 images)" in tuned["score_threshold_origin"]
    alone = [study / "test.json", test / output, *names, "--image-list", test / "file_names.json"]
    scored = cli("evaluate", *alone, "--score-threshold", tuned["score_threshold"], "--json").json
    assert scored["fixed"]["micro"].items() <= tuned["test"].items()

    done = cli("tune", *words, "--per-class", "--class-bins", "--csv-dir", tmp_path)
    assert done.out.count("By score") == 5
    bins = pd.read_csv(tmp_path / "class_score_bins.csv").groupby("name")[["tp", "fp"]].sum()
    assert bins.equals(pd.read_csv(tmp_path / "class_sweep.csv").groupby("name")[["tp", "fp"]].last())


@pytest.mark.parametrize(
    "flags", [["--min-recall", "90"], ["--min-precision", "nan"], ["--set", "test:split=test"], ["--set", "split=test"]]
)
def test_bad_options(cli, files, flags):
    assert cli("tune", *files, *flags).code == 2


def test_test_classes_that_were_never_tuned_are_named():
    test = dataset([obj(A), obj(C, 2)], names=("Cat", "dog", "Bird"))
    found = cb.tune(GT, RESULTS, per_class=True, apply=(test, RESULTS))
    assert "does not have ('Cat')" in next(each.message for each in found.warnings if each.code == "classes-not-tuned")


def test_every_condition_that_is_set_for_the_test_set_holds(cli, tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj(A), obj((100, 0, 20, 20)), obj((200, 0, 20, 20), 2)]))
    files = gt, write_json(tmp_path / "found.json", [det(A, 0.9)])
    conditions = "--set", "test:where=size=small", "--set", "test:where=class=cat"
    assert cli("tune", *files, "--apply", *files, *conditions, "--json").json["test"]["objects"] == 1


def test_a_parent_category_does_not_get_the_test_counts_of_its_namesake():
    children = [each | {"supercategory": "cat"} for each in GT["categories"]]
    gt = GT | {"categories": [{"id": 0, "name": "cat", "supercategory": "none"}, *children]}
    assert cb.tune(gt, RESULTS, apply=(gt, RESULTS)).per_class["test_objects"].tolist() == [0, 2, 2, 0]
