"""Budgets from the records of real training runs; tests/live/training.py says how each was configured."""

import shutil

import pytest

from cocobridge import InputError
from cocobridge._core.options import InputOptions
from cocobridge._io.ground_truth import read_ground_truth
from cocobridge._runs.budgets.find import read_budget
from tests.support import FIXTURES, dataset, obj, write_json

STUDY = FIXTURES / "study"

EXPECTED = {
    "detectron2": {
        "architecture": "GeneralizedRCNN resnet50_fpn",
        "dataset": "street_train",
        "iterations_configured": 30,
        "iterations_run": 30,
        "batch_size": 4,
        "learning_rate": 0.0025,
        "optimizer": "SGD",
        "conf": 0.05,
        "nms_iou": 0.5,
        "max_det": 100,
    },
    "ultralytics": {
        "architecture": "yolo11n",
        "dataset": "street",
        "epochs_configured": 10,
        "epochs_run": 4,
        "batch_size": 8,
        "learning_rate": 0.01,
        "optimizer": "SGD",
    },
    "huggingface": {
        "epochs_configured": 2,
        "epochs_run": 2,
        "iterations_configured": 16,
        "iterations_run": 16,
        "batch_size": 5,
    },
    "mmdet": {
        "architecture": "RetinaNet ResNet18",
        "epochs_configured": 2,
        "epochs_run": 2,
        "iterations_configured": 20,
        "iterations_run": 20,
        "batch_size": 4,
        "learning_rate": 0.01,
        "optimizer": "SGD",
        "conf": 0.05,
        "nms_iou": 0.5,
        "max_det": 100,
    },
}


@pytest.fixture
def edited(tmp_path):
    """Copy a framework's folder, and replace text in one of its records."""

    def edit(record, *pairs):
        path = tmp_path / record
        shutil.copytree(STUDY / path.parent.name, path.parent, dirs_exist_ok=True)
        text = path.read_text()
        for old, new in pairs:
            assert old in text
            text = text.replace(old, new)
        path.write_text(text)
        return path

    return edit


def settings(path, train=None):
    return read_budget(path, train and read_ground_truth(train, InputOptions())).settings


@pytest.mark.parametrize(
    "given",
    [
        *EXPECTED,
        "detectron2/config.yaml",
        "detectron2/metrics.json",
        "ultralytics/args.yaml",
        "ultralytics/results.csv",
        "huggingface/trainer_state.json",
        "mmdet/train.log",
    ],
)
def test_folder_or_any_record(given):
    framework = given.partition("/")[0]
    assert settings(STUDY / given) == {"framework": framework, **EXPECTED[framework]}


@pytest.mark.parametrize("framework", EXPECTED)
def test_saved_on_windows(tmp_path, framework):
    for path in (STUDY / framework).glob("*.*"):
        (tmp_path / path.name).write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert settings(tmp_path) == {"framework": framework, **EXPECTED[framework]}


@pytest.mark.parametrize(("skip_empty", "configured", "run"), [("true", 12, 8), ("false", 6, 4)])
def test_detectron2_epochs_of_a_killed_run(edited, skip_empty, configured, run):
    config = edited("detectron2/config.yaml", ("EMPTY_ANNOTATIONS: true", f"EMPTY_ANNOTATIONS: {skip_empty}"))
    metrics = config.with_name("metrics.json")
    metrics.write_text(metrics.read_text()[:-100])
    found = settings(config, dataset([obj([0, 0, 5, 5], image=i) for i in range(1, 11)], images=20))
    assert (found["iterations_run"], found["epochs_configured"], found["epochs_run"]) == (20, configured, run)


def test_detectron2_final_evaluation_is_no_iteration(edited):
    metrics = edited("detectron2/metrics.json")
    metrics.write_text(metrics.read_text() + '{"bbox/AP": NaN, "iteration": 30}\n')
    assert settings(metrics)["iterations_run"] == 30


def test_nothing_in_a_record_runs(edited, tmp_path):
    mark = tmp_path / "ran"
    tag = f"STEPS: !!python/object/apply:os.mkdir ['{mark}']\n  X: !!python/tuple [1, 2]"
    assert settings(edited("detectron2/config.yaml", ("STEPS: []", tag)))["batch_size"] == 4
    code = f"import os\nos.mkdir('{mark}')\nresume = __import__('os').mkdir('{mark}')"
    assert settings(edited("mmdet/train.log", ("resume = False", code)))["batch_size"] == 4
    assert not mark.exists()


def test_ultralytics_settings_that_it_overrides_stay_unknown(edited):
    changes = ("optimizer: SGD", "optimizer: auto"), ("batch: 8", "batch: -1"), ("time: null", "time: 0.5")
    found = settings(edited("ultralytics/args.yaml", *changes, ("yolo11n.yaml", "C:\\Users\\me\\yolo11s.pt")))
    assert found.keys().isdisjoint({"learning_rate", "batch_size", "epochs_configured"})
    assert (found["optimizer"], found["architecture"]) == ("auto", "yolo11s")


@pytest.mark.parametrize(
    ("table", "epochs"),
    [("   epoch,  loss\n       0,  1\n       1,  1\n", 2), ("My run\nEpoch;loss\n1;0,5\n\n2;0,4\n3;0,3\n", 3)],
)
def test_ultralytics_tables_of_old_releases_and_spreadsheets(edited, table, epochs):
    path = edited("ultralytics/results.csv")
    path.write_text(table)
    assert settings(path)["epochs_run"] == epochs


def test_huggingface_latest_checkpoint(tmp_path):
    for step in (900, 1000):
        folder = tmp_path / f"checkpoint-{step}"
        folder.mkdir()
        write_json(folder / "trainer_state.json", {"global_step": step, "epoch": step / 400, "num_train_epochs": 30})
        write_json(folder / "config.json", {"architectures": ["DetrForObjectDetection"]})
    found = settings(tmp_path)
    assert (found["epochs_run"], found["epochs_configured"], found["architecture"]) == (
        2.5,
        30,
        "DetrForObjectDetection",
    )


def test_mmdet_stopped_midway_on_eight_gpus(edited):
    log = edited(
        "mmdet/train.log", ("GPU number: 1", "GPU number: 8"), ("Checkpoints will", "Scaling the original LR by 2.0.")
    )
    log.write_text(log.read_text().partition("Epoch(train) [2][10/10]")[0])
    found = settings(log)
    assert (found["epochs_run"], found["batch_size"], found["learning_rate"]) == (1.5, 32, 0.02)


def test_mmdet_epoch_whose_last_steps_are_not_logged(edited):
    assert settings(edited("mmdet/train.log", ("Epoch(train) [2][10/10]", "")))["epochs_run"] == 2


def test_mmdet_repeated_data_set(edited):
    found = settings(edited("mmdet/train.log", ("    dataset=dict(\n", "    dataset=dict(times=5,\n")))
    assert (found["epochs_configured"], found["epochs_run"]) == (10, 10)


def test_mmdet_by_iterations(edited):
    changes = ("max_epochs=2", "max_iters=900"), ("Epoch(train) [1][", "Iter(train) ["), ("Epoch(train) [2][", "")
    found = settings(edited("mmdet/train.log", *changes))
    assert (found["iterations_configured"], found["iterations_run"], found.get("epochs_run")) == (900, 10, None)


def test_several_runs_or_none(tmp_path):
    with pytest.raises(InputError, match="no record of a training run"):
        settings(tmp_path)
    for stamp in ("20260101_120000", "20260102_120000"):
        shutil.copytree(STUDY / "mmdet", tmp_path / stamp)
    with pytest.raises(InputError, match="2 training runs"):
        settings(tmp_path)


@pytest.mark.parametrize(
    ("record", "old", "new"),
    [
        ("mmdet/train.log", "resume = False", "resume = " + "(" * 5000),
        ("detectron2/config.yaml", "IMS_PER_BATCH: 4", "IMS_PER_BATCH: 4.5"),
        ("detectron2/config.yaml", "STEPS: []", "STEPS: ["),
        ("ultralytics/results.csv", "epoch,", "step,"),
        ("huggingface/trainer_state.json", '"log_history": [', ""),
    ],
    ids=range(5),
)
def test_a_broken_record_is_refused_by_name(edited, record, old, new):
    path = edited(record, (old, new))
    with pytest.raises(InputError, match=path.name):
        settings(path)


@pytest.mark.parametrize("text", ["epoch,time\n1.0,5\n2.0,9\n3.0,14\n", ",epoch,time\n0,1,5\n1,2,9\n2,3,14\n"])
def test_results_as_pandas_saves_them_again(tmp_path, text):
    (tmp_path / "args.yaml").write_text("epochs: 10")
    (tmp_path / "results.csv").write_text(text)
    assert read_budget(tmp_path, None)[0]["epochs_run"] == 3
