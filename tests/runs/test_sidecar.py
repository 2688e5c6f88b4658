"""What `convert` records about a run, and that stored sidecars go on loading."""

import hashlib
import shutil
from importlib.metadata import version

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._runs.settings import NAMES
from cocobridge._runs.sidecar import sidecar_of
from tests.support import FIXTURES, ROOT, dataset, det, obj, read_json, write_json

STUDY, STORED = FIXTURES / "study", FIXTURES / "stored/sidecar-v1"


@pytest.fixture
def convert(cli, tmp_path):
    """Convert one detection with these further flags, and give the outcome and the sidecar's path."""
    gt = write_json(tmp_path / "gt.json", dataset([obj([10, 10, 50, 50])]))

    def run(*flags, score=0.9):
        predictions = write_json(tmp_path / "pred.json", [det([10, 10, 50, 50], score)])
        return cli("convert", gt, predictions, "-o", tmp_path / "runs/a.json", *flags), tmp_path / "runs/a.meta.json"

    return run


def test_hashes_versions_and_nothing_made_up(convert, tmp_path):
    _, path = convert()
    saved = read_json(path)
    assert saved["sidecar_version"] == 1
    assert saved["settings"] == dict.fromkeys(NAMES)
    assert saved["ground_truth"]["path"] == "../gt.json"
    for part, name in (("ground_truth", "gt.json"), ("predictions", "runs/a.json")):
        assert saved[part]["sha256"] == hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
    assert (saved["versions"]["cocobridge"], saved["versions"]["pycocotools"]) == (
        cb.__version__,
        version("pycocotools"),
    )


def test_no_absolute_path(convert, tmp_path):
    tuned = write_json(tmp_path / "tuned.json", {"score_threshold": 0.3})
    names = write_json(tmp_path / "names.json", {"1": "cat", "2": "dog"})
    flags = ["--score-threshold", tuned, "--names", names, "--image-dir", tmp_path, "--training", STUDY / "ultralytics"]
    done, path = convert(*flags, "--train-annotations", tmp_path / "gt.json")
    assert done.code == 0
    assert not any(part in path.read_text() for part in (str(tmp_path), str(ROOT), '"/'))


def test_meta_is_typed_and_overrules_the_records(convert):
    pairs = ["fold=2", "batch-size=64", "optimizer=", "scored_on=tiles", "dataset=a, b=c", "x_seed=7"]
    _, path = convert("--training", STUDY / "ultralytics", *(word for pair in pairs for word in ("--meta", pair)))
    expected = {"fold": "2", "batch_size": 64, "optimizer": None, "scored_on": "tiles", "dataset": "a, b=c"}
    assert read_json(path)["settings"].items() >= (expected | {"x_seed": "7", "epochs_run": 4}).items()


def test_meta_from_python(tmp_path):
    meta = {"fold": 2, "learning_rate": np.float32(0.5), "batch_size": np.int64(4)}
    gt, found = dataset([obj([1, 1, 5, 5])]), [det([1, 1, 5, 5], 0.9)]
    done = cb.convert(gt, found, output=tmp_path / "a.json", meta=meta, score_threshold={"*": np.float32(0.25)})
    expected = {"fold": "2", "learning_rate": 0.5, "batch_size": 4, "score_threshold": {"*": 0.25}}
    assert read_json(done.sidecar)["settings"].items() >= expected.items()


@pytest.mark.parametrize("pair", ["epoch=3", "fold", "conf=25", "batch_size=big", "boxes_from=x", "learning_rate=nan"])
def test_a_wrong_setting_is_a_usage_error(convert, pair):
    done, path = convert("--meta", pair)
    assert (done.code, pair.partition("=")[0] in done.err, path.exists()) == (2, True, False)


def test_threshold_from_tune(cli, tmp_path):
    gt, saved = STUDY / "val.json", STUDY / "detectron2/val/coco_instances_results.json"
    tuned = write_json(tmp_path / "tuned.json", cli("tune", gt, saved, "--json").json)
    recorded = cli("convert", gt, saved, "-o", tmp_path / "a.json", "--score-threshold", tuned, "--json").json[
        "settings"
    ]
    assert recorded["score_threshold"] == read_json(tuned)["score_threshold"]
    assert recorded["score_threshold_origin"] == "tune on val.json"


@pytest.mark.parametrize(("score", "conf"), [(0.9, 0.05), (0.01, None)])
def test_a_configured_conf_that_the_scores_contradict_is_not_recorded(convert, score, conf):
    assert read_json(convert("--training", STUDY / "detectron2", score=score)[1])["settings"]["conf"] == conf


def test_the_same_run_keeps_what_was_added_and_another_run_does_not(convert):
    _, path = convert("--meta", "fold=1")
    saved = read_json(path) | {"reviewed": True}
    saved["settings"]["augmentation"] = "mosaic"
    saved["ground_truth"]["licence"] = "CC0"
    write_json(path, saved)
    convert("--meta", "dataset=pets")
    saved["settings"]["dataset"] = "pets"
    assert read_json(path) == saved
    convert(score=0.8)
    assert read_json(path)["settings"] == dict.fromkeys(NAMES)


def test_a_newer_version_is_neither_read_nor_replaced(cli, convert):
    _, path = convert()
    newer = write_json(path, read_json(path) | {"sidecar_version": 2, "settings": []}).read_text()
    for done in (cli("runs", path.parent), convert()[0]):
        assert (done.code, "version 2" in done.err, "Upgrade cocobridge" in done.err) == (4, True, True)
    assert path.read_text() == newer


@pytest.mark.parametrize(
    "change",
    [{"sidecar_version": "1"}, {"settings": {"batch_size": "big"}}, {"ground_truth": 3}, {"later": float("nan")}],
)
def test_a_damaged_sidecar_is_named(cli, convert, change):
    _, path = convert()
    write_json(path, read_json(path) | change)
    done = cli("runs", path.parent)
    assert (done.code, "a.meta.json" in done.err) == (4, True)


def test_version_1_still_loads(cli, tmp_path):
    """The fixture is frozen. Of the 3 objects in its 2 images, 2 are found at its threshold, with 1 false alarm."""
    shutil.copytree(STORED, tmp_path / "moved")
    payload = cli("runs", tmp_path / "moved", "--json").json
    (run,), stored = payload["runs"], read_json(STORED / "run.meta.json")
    assert (payload["warnings"], run["changed"], run["trained_on"], run["images"]) == ([], [], [], 2)
    assert [run["fixed"]["micro"][key] for key in ("tp", "fp", "fn")] == [2, 1, 1]
    assert run["settings"].items() >= stored["settings"].items()
    assert run["sidecar"] == stored
    assert stored["settings"].keys() - {"x_seed"} <= set(NAMES)


def test_every_setting_is_documented():
    page = (ROOT / "docs/runs.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if f"`{name}`" not in page] == []


def test_a_tuned_threshold_holds_at_its_own_iou_and_its_origin_goes_with_it(convert, tmp_path):
    tuned = write_json(tmp_path / "tuned.json", {"score_threshold": 0.3, "iou_threshold": 0.75})
    refused, _ = convert("--score-threshold", tuned, "--iou-threshold", 0.5)
    assert (refused.code, "--iou-threshold 0.75" in refused.err) == (2, True)
    _, path = convert("--score-threshold", tuned)
    assert read_json(path)["settings"]["iou_threshold"] == 0.75
    assert read_json(path)["settings"]["score_threshold_origin"] == "tuned.json"
    convert("--meta", "score_threshold=0.9")
    assert read_json(path)["settings"]["score_threshold_origin"] == "given"


def test_a_sidecar_is_not_taken_to_describe_other_results(cli, convert, tmp_path):
    _, path = convert("--meta", "dataset=pets")
    results = path.with_name("a.json")
    assert (sidecar_of(results).settings["dataset"], sidecar_of(tmp_path / "pred.json")) == ("pets", None)
    write_json(results, [det([10, 10, 50, 50], 0.1)])
    with pytest.raises(cb.InputError, match="has changed since") as refused:
        sidecar_of(results)
    assert refused.value.code == "predictions-changed"
    assert "[predictions-changed]" in cli("runs", path.parent).err
    assert "[sidecar-unused]" in cli("report", tmp_path / "gt.json", results, "-o", tmp_path / "r.html").err
    assert ">pets<" not in (tmp_path / "r.html").read_text()
    assert convert()[0].code == 0


def test_the_threshold_of_another_run_is_not_used(cli, convert, tmp_path):
    results = convert("--score-threshold", 0.3)[1].with_name("a.json")
    words = ("report", tmp_path / "gt.json", results, "--score-threshold", "recorded", "-o", tmp_path / "r.html")
    assert cli(*words).code == 0
    write_json(results, [det([10, 10, 50, 50], 0.1)])
    assert (cli(*words).code, "has changed since" in cli(*words).err) == (4, True)


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_a_run_with_negative_scores_is_saved(tmp_path):
    found = [det([0, 0, 9, 9], 2.5), det([50, 0, 9, 9], -1.5)]
    saved = cb.convert(dataset([obj([0, 0, 9, 9])]), found, output=tmp_path / "logits.json")
    assert [each["score"] for each in read_json(saved.output)] == [2.5, -1.5]
