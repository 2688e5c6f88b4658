"""`val` for the tasks other than detection, with Python callables whose figures can be worked out by hand."""

import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._inference import models, validation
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


@pytest.mark.parametrize(
    ("true", "output", "options", "error"),
    [
        (np.uint8(105), np.uint16(100 * 257), {}, 5 / 255),
        (np.uint16(30000), np.uint16(30010), {}, 10 / 65535),
        (np.uint16(30000), 30010 / 65535, {}, 10 / 65535),
        (np.uint16(3000), np.uint16(3002), {"data_range": 4095}, 2 / 4095),
        (np.uint16(3000), np.uint8(255), {"data_range": 4095}, 1095 / 4095),
    ],
)
def test_restored_images_of_16_bits(tmp_path, monkeypatch, true, output, options, error):
    monkeypatch.chdir(tmp_path)
    data = restore()[0]
    for name in NAMES:
        Image.fromarray(np.full((12, 16), true)).save(f"set/targets/val/{name}.png")
    result = cb.val(lambda _: np.full((12, 16), output), data, task="restore", **options)
    assert result.metrics["PSNR"] == pytest.approx(-20 * math.log10(error), abs=0.01)
    assert cb.evaluate(data, result.output, task="restore", **options).metrics == result.metrics


def test_training_annotations_are_recorded_for_the_leak_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, function, names, _ = classify()
    for name in ("cat/c", "dog/other"):
        save(f"set/train/{name}.png", np.zeros((12, 16, 3)))
    result = cb.val(Model("classify", function, names), data, train_annotations=data, where="file_name=cat/*")
    assert (type(result), result.metrics["accuracy_top1"]) == (cb.Validation, 1)
    (row,) = cb.runs("runs", task="classify").to_dict()["runs"]
    assert (row["images"], row["trained_on"]) == (3, ["cat/c"])


@pytest.mark.parametrize(
    ("options", "shown"), [({"limit": 2}, None), ({"where": "light!=day", "attributes": "lights.csv"}, ["c", "d"])]
)
def test_the_model_runs_on_a_part_alone(case, options, shown):
    """It replaces a run on all images, of which nothing may be left."""
    model, data, (metric, value) = case
    Path("lights.csv").write_text("image,light\na.png,day\nb.1.png,day\nc.png,night\nd.png,night")
    output = cb.val(model, data).output
    shown, model.shown = shown or model.shown[:2], []
    result, value = cb.val(model, data, output=output, **options), 1 if model.task == "classify" else value
    assert (model.shown, result.to_dict()["images"], result.metrics[metric]) == (shown, 2, pytest.approx(value))
    assert cb.runs("runs", task=model.task).table[["images", metric]].values.tolist() == [[2, pytest.approx(value)]]
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(data, output, task=model.task)
    assert cb.evaluate(data, output, task=model.task, **stop.value.fix).metrics == result.metrics


@pytest.fixture(params=[classify, semantic, points, panoptic])
def with_classes(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, function, names, figure = request.param()
    return Model(request.param.__name__, function, [name.split(",")[0] for name in names]), data, figure


def test_a_class_map_is_applied_once(with_classes):
    """Applied twice, a map that exchanges two names would change nothing."""
    model, data, (metric, value) = with_classes
    other = dict(zip(model.names[:2], model.names[1::-1], strict=True))
    model.names = [other[name] for name in model.names]
    result = cb.val(model, data, class_map=other)
    assert [result.metrics[metric], *cb.runs("runs", task=model.task).table[metric]] == pytest.approx([value] * 2)


@pytest.mark.parametrize("names", [None, ["road", "sky"]])
@pytest.mark.parametrize("data", ["set/data.yaml", "set/masks/val"])
@pytest.mark.parametrize(
    ("values", "options"), [((1, 2), {"labels": "index+1"}), ((7, 0), {"class_map": "7=0,0=1"}), ((0, 1), {})]
)
def test_a_model_without_names_goes_by_number(tmp_path, monkeypatch, data, names, values, options):
    monkeypatch.chdir(tmp_path)
    value = semantic()[3][1]
    model = Model("semantic", lambda image: np.array(values)[THREE_QUARTERS], None)
    result = cb.val(model, data, image_dir="set/images/val", names=names, **options)
    assert [result.metrics["mIoU"], *cb.runs("runs", task="semantic").table["mIoU"]] == pytest.approx([value] * 2)


def test_a_class_map_by_number_in_classification(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos()
    Path("labels.csv").write_text("image,label\n" + "".join(f"{name}.png,1\n" for name in NAMES))
    model = Model("classify", lambda image: [0.1, 0.2, 0.7], None)
    options = {"image_dir": "set/images/val", "names": ["cat", "dog", "puppy"]}
    for class_map, accuracy in ((None, 0), ("2=dog", 1), ("puppy=1", 1)):
        assert cb.val(model, "labels.csv", class_map=class_map, **options).metrics["accuracy_top1"] == accuracy


def test_other_spellings_stop_the_run_before_it_starts(with_classes):
    model, data, (metric, value) = with_classes
    other = {"sky": "skies", "road": "roads", "cat": "cats", "dog": "dogs"}
    model.names = [other[name] for name in model.names]
    with pytest.raises(cb.InputError, match=f"(?=.*'{model.names[0]}')(?=.*'{model.names[1]}')") as stop:
        cb.val(model, data)
    assert not model.shown
    class_map = {new: old for old, new in other.items() if new in model.names}
    assert cb.val(model, data, class_map=class_map).metrics[metric] == pytest.approx(value)
    assert "class_map" in stop.value.fix


def test_dropping_classes_while_a_labelled_one_cannot_be_predicted(with_classes):
    model, data, _ = with_classes
    model.names = [{"sky": "zebra", "dog": "zebra"}.get(name, name) for name in model.names]
    with pytest.raises(cb.InputError) as stop:
        cb.val(model, data, class_map="*=")
    assert (stop.value.code, model.shown) == ("classes-unmatched", [])
    result = cb.val(model, data, class_map="*=", allow=["classes-unmatched"])
    metric, value = {
        "classify": ("accuracy_top1", 3 / 4),
        "semantic": ("mIoU", (8 / 12 + 0) / 2),
        "points": ("recall", 0),
        "panoptic": ("PQ", (8 / 12 + 0) / 2),
    }[model.task]
    assert [result.metrics[metric], *cb.runs("runs", task=model.task).table[metric]] == pytest.approx([value] * 2)
    assert [each.code for each in result.warnings].count("classes-unmatched") == 1


@pytest.fixture
def trained(tmp_path, monkeypatch):
    """Give a function what an adapter learns from a real model."""
    monkeypatch.chdir(tmp_path)
    learnt = {}

    def open_model(*given):
        adapter = models.open_model(*given)
        vars(adapter).update(learnt)
        return adapter

    monkeypatch.setattr(validation, "open_model", open_model)
    return learnt


def test_the_parts_of_stuff_become_one_segment(trained):
    trained["splits_stuff"] = True
    thirds = np.repeat([[0] * 4 + [5] * 4 + [1] * 8], 12, axis=0)
    info = [{"id": 0, "label_id": 0}, {"id": 1, "label_id": 1}, {"id": 5, "label_id": 0}]
    assert cb.val(Model("panoptic", lambda image: (thirds, info), ["road", "sky"]), panoptic()[0]).metrics["PQ"] == 1


@pytest.mark.parametrize("likelier", [False, True])
@pytest.mark.parametrize("inverse", [False, True])
def test_depth_of_a_model_that_does_not_say_what_it_predicts(trained, likelier, inverse):
    trained["inverse_depth"] = (likelier, not likelier)
    data, true = depth()[0], np.linspace(1, 5, 192).reshape(12, 16)
    for name in NAMES:
        np.save(f"set/depths/val/{name}.npy", true)
    result = cb.val(Model("depth", lambda image: 9 / true + 2 if inverse else 1.1 * true, None), data)
    assert result.metrics["abs_rel"] == pytest.approx(0 if inverse else 0.1, abs=1e-5)
    assert [each.code for each in result.warnings] == ["relative-depth"] * inverse
    assert cb.runs("runs", task="depth").table["abs_rel"].tolist() == [result.metrics["abs_rel"]]


@pytest.mark.parametrize("already_reduced", [False, True])
@pytest.mark.parametrize("names", ["", "names: [a, b, c, d]", "names: [other, a, b, c, d]"])
def test_a_model_that_was_trained_on_reduced_labels(trained, names, already_reduced):
    trained["reduces_labels"] = True
    rows = np.random.default_rng(0).integers(0, 5, (12, 12))
    for number, row in enumerate(rows):
        raw = np.repeat([row], 8, axis=0)
        save(f"set/images/val/{number}.png", np.dstack([raw] * 3))
        save(f"set/masks/val/{number}.png", (raw - 1) % 256 if already_reduced and "other" not in names else raw)
    Path("set/data.yaml").write_text(f"val: images/val\n{names}")
    model = Model("semantic", lambda image: np.array(image)[..., 0].clip(1) - 1, list("abcd"))
    result = cb.val(model, "set/data.yaml")
    assert [result.metrics["mIoU"], *cb.runs("runs", task="semantic").table["mIoU"]] == [1, 1]
    assert (result.warnings, bool(result.notes)) == ((), not already_reduced or "other" in names)
