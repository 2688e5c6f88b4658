"""A folder of runs: the scores, and what makes them comparable or not."""

import shutil

import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

BOX = [10, 10, 50, 50]


def codes(found):
    return [warning.code for warning in found.warnings]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The study's three models, converted into project/runs."""
    shutil.copytree(FIXTURES / "study", tmp_path / "project/data")
    monkeypatch.chdir(tmp_path / "project")
    lists = {"image_list": "data/huggingface/test/file_names.json", "names": "data/huggingface/test/id2label.json"}
    for name, saved, options in (
        ("detectron2", "coco_instances_results.json", {"train_annotations": "data/train.json"}),
        ("ultralytics", "predictions.json", {"score_threshold": 0.25}),
        ("huggingface", "post_process_object_detection.json", lists),
    ):
        where = {"output": f"runs/{name}.json", "training": f"data/{name}"}
        cb.convert("data/test.json", f"data/{name}/test/{saved}", **where, **options)
    return tmp_path / "project"


@pytest.fixture
def pair(tmp_path):
    """Two runs on two images, with an object each. Run a finds one, and b both."""
    gt = write_json(tmp_path / "gt.json", dataset([obj(BOX), obj(BOX, image=2)], images=2))
    cb.convert(gt, [det(BOX, 0.9)], output=tmp_path / "runs/a.json")
    cb.convert(gt, [det(BOX, 0.9), det(BOX, 0.8, image=2)], output=tmp_path / "runs/b.json")
    return tmp_path / "runs"


def test_rows_have_pycocotools_numbers_and_each_runs_threshold(cli, study):
    payload = cli("runs", "runs", "--json", "--resamples", 0).json
    expected = read_json("data/expected.json")["stats"]
    for run in payload["runs"]:
        assert list(run["metrics"].values()) == pytest.approx(expected[run["name"]]["test"], abs=1e-12)
        threshold = 0.25 if run["name"] == "ultralytics" else 0.5
        alone = cb.evaluate("data/test.json", f"runs/{run['name']}.json", score_threshold=threshold)
        assert run["fixed"] == alone.fixed.to_dict()
    assert payload["differences"]["batch_size"] == {"detectron2": 4, "huggingface": 5, "ultralytics": 8}
    assert "iou_threshold" not in payload["differences"]
    assert (len(payload["runs"]), len(payload["ground_truths"]), payload["warnings"]) == (3, 1, [])


def test_data_frames_and_one_threshold_for_all(study):
    found = cb.runs("runs", score_threshold=0.4, iou_threshold=0.45, resamples=0)
    table = found.table.set_index("name")
    assert table.loc["ultralytics", ["epochs_configured", "epochs_run"]].tolist() == [10, 4]
    assert table.loc["detectron2", "f1"] == found.results["detectron2"].fixed.micro.f1
    assert {(r.fixed.score_threshold, r.fixed.iou_threshold) for r in found.results.values()} == {(0.4, 0.45)}
    assert found.differences.loc["optimizer"].tolist() == ["SGD", None, "SGD"]
    assert "score_threshold" not in found.differences.index


def test_tables_fit_80_columns_however_many_runs(cli, study, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shutil.copytree("runs", "copy")
    for path in list((study / "copy").iterdir()):
        path.rename(study / "runs" / f"[b]{path.name}")
    out = cli("runs", "runs", "--resamples", 100, "--csv", "table.csv").out
    assert max(map(len, out.splitlines())) <= 80
    assert out.count("[b]ultralytics") == 2
    assert len((study / "table.csv").read_text().splitlines()) == 7


@pytest.mark.parametrize("move", ["project", "runs deeper", "runs away", "runs away with the ground truth"])
def test_after_a_move(study, tmp_path, monkeypatch, move):
    before = cb.runs("runs", resamples=0).table["AP"].tolist()
    target = study / "archive/2026/runs" if move == "runs deeper" else tmp_path / "far/away"
    target.parent.mkdir(parents=True)
    (study if move == "project" else study / "runs").rename(target)
    if move.endswith("ground truth"):
        for name in ("test.json", "train.json"):
            (study / "data" / name).rename(target / name)
    if move != "runs away":
        monkeypatch.chdir(target.parent)
    found = cb.runs(target / "runs" if move == "project" else target, resamples=0)
    assert (found.table["AP"].tolist(), codes(found)) == (before, [])


def test_another_file_of_the_same_name_is_not_taken_for_the_ground_truth(cli, pair, tmp_path):
    kept = (tmp_path / "gt.json").rename(tmp_path / "renamed.json")
    write_json(pair / "gt.json", dataset([obj([0, 0, 5, 5])], images=2))
    done = cli("runs", pair)
    assert (done.code, "--ground-truth" in done.err) == (3, True)
    assert cli("runs", pair, "--ground-truth", kept, "--strict").code == 0


def test_how_the_ground_truth_was_read_is_remembered(tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj([10, 10, 60, 60])]))
    cb.convert(gt, [det(BOX, 0.9)], output=tmp_path / "a.json", gt_box_format="xyxy")
    for given in (None, gt):
        assert cb.runs(tmp_path, ground_truth=given).results["a"].metrics["AP"] == pytest.approx(1)


def test_yolo_ground_truth_and_masks(tmp_path):
    folder = FIXTURES / "shapes/ultralytics_masks"
    given = (folder / "dataset/data.yaml", folder / "val/predictions.json")
    cb.convert(*given, output=tmp_path / "a.json", iou_type="segm")
    found = cb.runs(tmp_path)
    assert found.results["a"].metrics == cb.evaluate(*given, iou_type="segm").metrics
    assert "ground-truth-changed" not in codes(found) + codes(cb.runs(tmp_path, iou_type="bbox"))


def test_a_run_on_part_of_the_images_is_on_other_ground_truth(pair, tmp_path):
    cb.convert(tmp_path / "gt.json", [det(BOX, 0.9)], output=pair / "part/c.json", images="predicted")
    found = cb.runs(pair)
    assert found.table["recall"].tolist() == [0.5, 1, 1]
    assert [group["runs"] for group in found.to_dict()["ground_truths"]] == [["a", "b"], ["part/c"]]
    assert "different-ground-truth" in codes(found)


def test_a_reordered_copy_is_the_same_ground_truth_and_a_moved_box_is_not(pair, tmp_path):
    gt = read_json(tmp_path / "gt.json")
    gt["annotations"].reverse()
    cb.convert(write_json(tmp_path / "copy.json", gt), pair / "b.json", output=pair / "c.json")
    assert "different-ground-truth" not in codes(cb.runs(pair))
    gt["annotations"][0]["bbox"][0] += 1
    cb.convert(write_json(tmp_path / "edit.json", gt), pair / "b.json", output=pair / "d.json")
    assert "different-ground-truth" in codes(cb.runs(pair))


def test_changed_files(pair, tmp_path):
    write_json(pair / "a.json", [det(BOX, 0.7)])
    assert [run["changed"] for run in cb.runs(pair).to_dict()["runs"]] == [["predictions"], []]
    for gt, said in (
        (read_json(tmp_path / "gt.json") | {"info": {}}, "but its images, classes and boxes have not"),
        (dataset([], images=2), "other"),
    ):
        write_json(tmp_path / "gt.json", gt)
        (warning,) = [each for each in cb.runs(pair).warnings if each.code == "ground-truth-changed"]
        assert warning.message.startswith("a, b: ")
        assert said in warning.message


def test_files_without_a_sidecar_and_a_sidecar_without_its_file(cli, pair):
    write_json(pair / "loose.json", [det(BOX, 0.9)])
    write_json(pair / "settings.json", {"score": 1})
    (pair / "a.json").unlink()
    done = cli("runs", pair, "--json", "--strict")
    assert (done.code, done.json["without_sidecar"]) == (5, ["loose.json"])
    assert [run["metrics"] is None for run in done.json["runs"]] == [True, False]
    assert [warning["code"] for warning in done.json["warnings"]] == ["not-scored", "no-sidecar"]
    assert "Not scored: a" in cli("runs", pair).out


def test_unknown_keys_are_kept(pair):
    saved = read_json(pair / "a.meta.json") | {"later": [1, 2]}
    saved["settings"]["augmentation"] = "mosaic"
    write_json(pair / "a.meta.json", saved)
    payload = cb.runs(pair).to_dict()
    assert payload["runs"][0]["sidecar"] == saved
    assert payload["differences"] == {"augmentation": {"a": "mosaic", "b": None}}


@pytest.mark.parametrize(
    ("name", "size", "leaked"),
    [
        ("img2.jpg", (640, 480), ["img2.jpg"]),
        ("train\\IMG2.png", (None, None), ["img2.jpg"]),
        ("img2_jpg.rf.0a1b2c.jpg", (640, 480), ["img2.jpg"]),
        ("img2.jpg", (800, 600), []),
        ("other.jpg", (640, 480), []),
    ],
)
def test_test_images_that_were_trained_on(pair, tmp_path, name, size, leaked):
    train = dataset([obj(BOX)], size=size)
    train["images"][0]["file_name"] = name
    path = write_json(tmp_path / "train.json", train)
    found = cb.runs(pair, train_annotations=path)
    assert [run["trained_on"] for run in found.to_dict()["runs"]] == [leaked, leaked]
    assert codes(found).count("trained-on-test-images") == len(leaked)
    cb.convert(tmp_path / "gt.json", pair / "b.json", output=pair / "c.json", train_annotations=path)
    assert [run["trained_on"] for run in cb.runs(pair).to_dict()["runs"]] == [None, None, leaked]


def test_refusals(cli, pair, tmp_path):
    (tmp_path / "empty").mkdir()
    assert cli("runs", tmp_path / "empty").code == 4
    assert cli("runs", tmp_path / "nowhere").code == 3
    assert cli("runs", pair / "a.json").code == 4
    assert cli("runs", pair, "--ground-truth", tmp_path / "nowhere.json").code == 3
    assert cli("runs", pair, "--score-threshold", "bird=0.5").code == 2
    for target in (pair / "a.json", pair / "a.meta.json", tmp_path / "gt.json"):
        assert cli("runs", pair, "--csv", target).code == 2


def test_a_slip_in_one_sidecar_costs_its_row_and_is_never_overwritten(pair):
    slipped = (pair / "a.meta.json").read_text().replace('"device": null', '"device": 0,')
    (pair / "a.meta.json").write_text(slipped)
    found = cb.runs(pair)
    assert (codes(found), list(found.results), list(found.table["name"])) == (["not-scored"], ["b"], ["a", "b"])
    with pytest.raises(cb.InputError, match="never replaced"):
        cb.convert(pair.parent / "gt.json", [det(BOX, 0.9)], output=pair / "a.json")
    assert (pair / "a.meta.json").read_text() == slipped
    (pair / "a.meta.json").write_text(slipped.replace(",,", ","))
    assert cb.runs(pair).table["device"][0] == 0


@pytest.mark.parametrize("images", ["all", "predicted"])
def test_results_saved_for_other_ids_are_noticed_wherever_they_are_read(pair, images):
    gt = read_json(pair.parent / "gt.json")
    gt["annotations"][0]["bbox"] = [11, 11, 50, 50]
    assert codes(cb.evaluate(gt, pair / "b.json")) == []
    first, second = gt["images"]
    first["file_name"], second["file_name"] = second["file_name"], first["file_name"]
    with pytest.raises(cb.InputError, match="other-numbering"):
        cb.evaluate(gt, pair / "b.json", images=images)
    with pytest.raises(cb.InputError, match="other-numbering"):
        cb.compare(gt, [pair / "a.json", pair / "b.json"], images=images, resamples=0)


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_of_a_data_sets_folder_the_training_split_is_taken(pair, tmp_path, to):
    (tmp_path / "photos").mkdir()
    for number, split in ((1, "val"), (2, "train")):
        Image.new("L", (640, 480)).save(tmp_path / f"photos/img{number}.jpg")
        gt = dataset([obj(BOX, image=number)], images=2)
        gt["images"] = [gt["images"][number - 1]]
        cb.convert(gt, output=tmp_path / split, to=to, split=split, image_dir=tmp_path / "photos")
        shutil.copytree(tmp_path / split, tmp_path / "whole", dirs_exist_ok=True)
    for _ in ("as written", "without a data.yaml"):
        assert cb.runs(pair, train_annotations=tmp_path / "whole").to_dict()["runs"][0]["trained_on"] == ["img2.jpg"]
        (tmp_path / "whole/data.yaml").unlink(missing_ok=True)


def test_recorded_thresholds_in_a_comparison_of_everything_in_the_folder(cli, study):
    words = ["compare", "data/test.json", *sorted(study.glob("runs/[du]*.json")), "--score-threshold", "recorded"]
    assert "No score threshold is recorded" in cli(*words).err
    compared = cli(*words, "--set", "1:score-threshold=0.7", "--resamples", 0, "--json").json
    assert [run["fixed"]["score_threshold"] for run in compared["runs"]] == [0.7, 0.25]


def test_advice_says_where_an_option_belongs(pair):
    cb.convert(pair.parent / "gt.json", [det(BOX, 40), det(BOX, 30, image=2)], output=pair / "b.json")
    (warning,) = cb.runs(pair).warnings
    assert warning.message.endswith(
        "pass percent_scores=True. That is an option of convert: save the run again with it."
    )


def test_the_same_boxes_with_other_masks_are_other_ground_truth(tmp_path):
    square, triangle = [[10, 10, 60, 10, 60, 60, 10, 60]], [[10, 10, 60, 10, 60, 60]]
    for name, outline in (("a", square), ("b", triangle), ("c", square)):
        gt = write_json(tmp_path / f"{name}.json", dataset([obj(BOX, segmentation=outline)]))
        cb.convert(gt, [det(BOX, 0.9, segmentation=square)], output=tmp_path / f"runs/{name}.json", iou_type="segm")
    assert [group["runs"] for group in cb.runs(tmp_path / "runs").to_dict()["ground_truths"]] == [["a", "c"], ["b"]]


def test_other_commands_say_that_a_run_is_partial_and_spare_its_sidecar(cli, pair, tmp_path):
    gt, part = tmp_path / "gt.json", pair / "c.json"
    cb.convert(gt, [det(BOX, 0.9)], output=part, images="predicted")
    with pytest.raises(cb.InputError, match="partial-run"):
        cb.compare(gt, [pair / "b.json", part], resamples=0)
    assert "partial-run" not in codes(cb.evaluate(gt, part, images="predicted"))
    assert (
        "would replace input" in cli("evaluate", gt, part, "--images", "predicted", "--csv", pair / "c.meta.json").err
    )


def test_a_tuned_threshold_brings_its_iou(cli, pair, tmp_path):
    tuned = write_json(tmp_path / "tuned.json", {"score_threshold": 0.85, "iou_threshold": 0.75})
    found = cli("runs", pair, "--score-threshold", tuned, "--json").json["runs"]
    assert [run["settings"]["iou_threshold"] for run in found] == [0.75, 0.75]


def test_gt_relative_false_is_kept_as_recorded_and_as_given(tmp_path):
    for folder in ("images/val", "labels/val"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    Image.new("RGB", (100, 100)).save(tmp_path / "set/images/val/1.jpg")
    (tmp_path / "set/labels/val/1.txt").write_text("0 35 35 50 50\n")
    (gt := tmp_path / "set/data.yaml").write_text("val: images/val\nnames: [cat]\n")
    cb.convert(gt, [det(BOX, 0.9)], output=tmp_path / "runs/a.json", gt_relative=False)
    assert cb.runs(tmp_path / "runs").results["a"].fixed.micro.tp == 1
    sidecar = read_json(tmp_path / "runs/a.meta.json")
    del sidecar["ground_truth"]["options"]["gt_relative"]
    write_json(tmp_path / "runs/a.meta.json", sidecar)
    assert cb.runs(tmp_path / "runs", gt_relative=False).results["a"].fixed.micro.tp == 1


@pytest.mark.parametrize(
    ("iou_type", "then", "now"),
    [
        ("segm", {"segmentation": [[10, 10, 60, 10, 60, 60]]}, {"segmentation": [[10, 10, 60, 60, 10, 60]]}),
        ("keypoints", {"keypoints": [20, 20, 2] * 17}, {"keypoints": [20, 25, 2] * 17}),
    ],
)
def test_shapes_redrawn_in_the_same_boxes_are_noticed(tmp_path, iou_type, then, now):
    objects = [obj(BOX, **then), obj([5, 5, 70, 70], **now)]
    cb.convert(dataset(objects), [det(BOX, 0.9, **then)], output=tmp_path / "a.json", iou_type=iou_type)
    assert "ground-truth-changed" not in codes(cb.runs(tmp_path, ground_truth=dataset(objects[::-1])))
    assert "ground-truth-changed" in codes(cb.runs(tmp_path, ground_truth=dataset([obj(BOX, **now), objects[1]])))


def test_tuned_thresholds_may_name_a_class_that_the_test_set_lacks(cli, pair):
    tuned = {"score_threshold": {"cat": 0.85, "bird": 0.2, "*": 0.5}, "iou_threshold": 0.6}
    payload = cli("runs", pair, "--score-threshold", write_json(pair.parent / "tuned.json", tuned), "--json").json
    assert [(run["fixed"]["micro"]["tp"], run["fixed"]["iou_threshold"]) for run in payload["runs"]] == [(1, 0.6)] * 2
    assert [each["code"] for each in payload["warnings"] if "'bird'" in each["message"]] == ["threshold-unused"]


def test_two_runs_whose_files_differ_only_in_their_suffix_are_both_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save(tmp_path / "net.npy", np.eye(2))
    (tmp_path / "net.csv").write_text("image,label\na.jpg,cat\nb.jpg,cat\n")
    found = cb.runs(".", task="classify", ground_truth={"a.jpg": "cat", "b.jpg": "dog"}, names=["cat", "dog"])
    assert {name: each.metrics["accuracy_top1"] for name, each in found.results.items()} == {"net": 0.5, "net.npy": 1}
