"""`val` for the tasks other than detection, with Python callables whose figures can be worked out by hand."""

import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from tests.support import read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

NAMES = ["a", "b.1", "c", "d"]
HALVES = np.repeat([[0] * 8 + [1] * 8], 12, axis=0).astype(np.uint8)
THREE_QUARTERS = np.repeat([[0] * 12 + [1] * 4], 12, axis=0)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def photos(folder="set/images/val", more=""):
    for number, name in enumerate(NAMES):
        save(f"{folder}/{name}.png", np.full((12, 16, 3), 100 + number))
    Path("set/data.yaml").write_text(f"val: {folder.removeprefix('set/')}\nnames: [road, sky]\n{more}")
    return "set/data.yaml"


def classify():
    for number, name in enumerate(NAMES):
        save(f"set/val/{'cat' if number else 'dog'}/{name}.png", np.zeros((12, 16, 3)))
    return "set", lambda image: [0.1, 0.7, 0.2], ["dog", "cat, house cat", "dog"], ("accuracy_top1", 3 / 4)


def semantic():
    for name in NAMES:
        save(f"set/masks/val/{name}.png", HALVES)
    return photos(), lambda image: 1 - THREE_QUARTERS, ["sky", "road"], ("mIoU", (8 / 12 + 4 / 8) / 2)


def depth():
    Path("set/depths/val").mkdir(parents=True)
    for name in NAMES:
        np.save(f"set/depths/val/{name}.npy", np.full((12, 16), 4, np.float32))
    return photos(), lambda image: np.full((6, 8), 5), None, ("abs_rel", 1 / 4)


def restore():
    for number, name in enumerate(NAMES):
        save(f"set/targets/val/{name}.png", np.full((12, 16, 3), 105 + number))
    psnr = 20 * math.log10(255 / 5)
    return photos("set/inputs/val"), lambda image: np.transpose(image, (2, 0, 1)) / 255, None, ("PSNR", psnr)


def points():
    Path("set/labels/val").mkdir(parents=True)
    for name in NAMES:
        Path(f"set/labels/val/{name}.txt").write_text("1 0.5 0.5 0.1 0.1")
    found = {"points": [[8, 6], [1, 1]], "labels": [0, 0], "scores": [0.9, 0.8]}
    return photos(), lambda image: found, ["sky", "road"], ("precision", 1 / 2)


def panoptic():
    photos()
    for name in NAMES:
        save(f"set/annotations/panoptic_val/{name}.png", np.dstack([HALVES + 1, 0 * HALVES, 0 * HALVES]))
    info = [{"id": 1, "category_id": 7, "area": 96}, {"id": 2, "category_id": 9, "area": 96}]
    truth = {
        "annotations": [{"image_id": n, "file_name": f"{x}.png", "segments_info": info} for n, x in enumerate(NAMES)],
        "categories": [{"id": 7, "name": "road", "isthing": 0}, {"id": 9, "name": "sky", "isthing": 0}],
    }
    found = (THREE_QUARTERS + 300, [{"id": 300, "category_id": 1}, {"id": 301, "category_id": 0}])
    file = write_json(Path("set/annotations/panoptic_val.json"), truth)
    return file, lambda image: found, ["sky", "road"], ("PQ", (8 / 12 + 0) / 2)


class Model:
    def __init__(self, task, function, names):
        self.task, self.function, self.names, self.fails_on, self.shown = task, function, names, None, []

    def __call__(self, image):
        if Path(image.filename).stem == self.fails_on:
            raise RuntimeError("no memory")
        self.shown.append(Path(image.filename).stem)
        return self.function(image)


@pytest.fixture(params=[classify, semantic, depth, restore, points, panoptic])
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, function, names, figure = request.param()
    return Model(request.param.__name__, function, names), data, figure


def test_what_is_saved_scores_the_same(case):
    model, data, (metric, value) = case
    result = cb.val(model, data)
    assert (result.task, result.metrics[metric]) == (model.task, pytest.approx(value))
    assert cb.evaluate(data, result.output, task=model.task).metrics == result.metrics
    assert cb.runs("runs", task=model.task).table[metric].tolist() == [result.metrics[metric]]
    assert read_json(result.sidecar)["settings"]["framework"] == "callable"
    assert cb.val(model, data).output != result.output
    assert cb.val(model, data, output=result.output).metrics == result.metrics


def test_a_run_that_fails_goes_on(case):
    model, data, (metric, value) = case
    model.fails_on = "c"
    with pytest.raises(cb.InputError, match=r"failed on .*c\.png: RuntimeError: no memory\. \d of 4 images are"):
        cb.val(model, data)
    done, model.fails_on = len(model.shown), None
    result = cb.val(model, data)
    assert (result.to_dict()["resumed"], result.metrics[metric]) == (done, pytest.approx(value))
    assert len(model.shown) == 4 + 1  # One image is shown again, to see that the model is the same.
    assert not list(Path("runs").rglob("*partial*"))


def test_the_data_is_never_replaced(case):
    model, data, _ = case
    with pytest.raises(cb.OptionError):
        cb.val(model, data, output=data)
    assert not model.shown


def test_the_task_and_its_options_on_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text("def run(image):\n    return [[5.0] * 8] * 6")
    words = ("val", "model=net.py:run", f"data={depth()[0]}")
    assert "pass --task" in cli(*words).err
    assert cli(*words, "task=depth", "align=median", "--json").json["metrics"]["abs_rel"] == 0
    assert "abs_rel" in cli(*words, "task=depth").out
    assert cli(*words, "task=depth", "iou_threshold=0.7").code == 2


def test_an_earlier_runs_files_never_lie_beside_the_new_sidecar(case, monkeypatch):
    model, data, _ = case
    first, rename = cb.val(model, data), Path.replace

    def rename_and_stop(draft, target):
        rename(draft, target)
        raise SystemExit

    monkeypatch.setattr(Path, "replace", rename_and_stop)
    with pytest.raises(SystemExit):
        cb.val(model, data, output=first.output)
    monkeypatch.setattr(Path, "replace", rename)
    left = [path.name for path in Path("runs").rglob("*") if path.is_file() and "partial" not in str(path)]
    assert left == [first.sidecar.name]
    assert cb.val(model, data, output=first.output).metrics == first.metrics


def test_a_stop_keeps_the_predictions_and_says_where(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, true = depth()[0], np.linspace(1, 5, 192).reshape(12, 16)
    for name in NAMES:
        np.save(f"set/depths/val/{name}.npy", true)
    model = Model("depth", lambda image: 1 / true, None)
    with pytest.raises(cb.InputError, match=r"kept in out, with their sidecar out\.meta\.json") as stop:
        cb.val(model, data, output="out")
    assert (stop.value.code, stop.value.fix) == ("depth-inverted", {"inverse": True})
    assert cb.evaluate(data, "out", task="depth", **stop.value.fix).metrics["delta1"] == 1
    assert read_json("out.meta.json")["task"] == "depth"
    result = cb.val(model, data, output="out", **stop.value.fix)
    assert (result.metrics["delta1"], result.to_dict()["resumed"]) == (1, 4)
    assert cb.val(model, data, allow=["depth-inverted"]).metrics["delta1"] < 0.2


def test_training_annotations_are_recorded_for_the_leak_check_and_a_condition_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, function, names, _ = classify()
    for name in ("cat/c", "dog/other"):
        save(f"set/train/{name}.png", np.zeros((12, 16, 3)))
    result = cb.val(Model("classify", function, names), data, train_annotations=data, where="file_name=cat/*")
    assert (type(result), result.metrics["accuracy_top1"]) == (cb.Validation, 1)
    (row,) = cb.runs("runs", task="classify").to_dict()["runs"]
    assert (row["images"], row["trained_on"]) == (4, ["cat/c"])
