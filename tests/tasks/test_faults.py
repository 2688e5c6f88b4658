"""Input that would give a plausible wrong number is refused or warned of, and the advice works."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.support import FIXTURES
from tests.tasks.files import codes, photos, save, save_panoptic, write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

MAP = np.repeat(np.arange(3, dtype=np.uint8), 8).reshape(4, 6)
RAMP = np.linspace(1, 5, 24).reshape(4, 6)
PHOTO = np.random.default_rng(0).integers(0, 256, (16, 20, 3), np.uint8)
THREE = {"names": ["a", "b", "c"]}
CATEGORIES = [{"id": number, "name": f"c{number}", "isthing": 1} for number in (1, 2, 3, 4)]


def with_nan(array):
    array = array.astype(float)
    array.flat[3] = np.nan
    return array


def segmented(*categories, **more):
    return MAP.astype(int) + 1, [{"id": key, "category_id": c, **more} for key, c in enumerate(categories, 1)]


def panoptic(at, **more):
    return save_panoptic(at / "gt.json", {"a": segmented(2, 3, 4, **more)}, CATEGORIES)


def damaged(at):
    file = save(at, {"a": MAP}) / "a.png"
    file.write_bytes(file.read_bytes()[:45])
    return at


def points(*xy, **more):
    return [{"points": list(xy), "scores": [0.5] * len(xy), **more}]


REFUSED = {
    "semantic": {
        "is 6 x 2, but the ground truth of 'a' is 6 x 4": lambda at: ({"a": MAP}, save(at, {"a": MAP[:2]}), {}),
        "transpose": lambda _: (MAP, MAP.T, {}),
        "no predictions for 1 of 2 images: b.*images='predicted'": lambda _: ({"a": MAP, "b": MAP}, {"a": MAP}, {}),
        "is named like one": lambda _: ({"a": MAP}, {"b": MAP}, {}),
        "could be x/a or y/a": lambda _: ({"x/a": MAP, "y/a": MAP}, {"a": MAP}, {}),
        "both for the image 'a'": lambda _: ({"a": MAP}, {"x/a": MAP, "y/a": MAP}, {}),
        "'a' twice": lambda at: ({"a": MAP}, save(save(at, {"a": MAP}), {"a": MAP}, ".npy"), {}),
        "Give the predictions after the ground truth": lambda _: (MAP, None, {}),
        "has 2 images, but": lambda _: ([MAP, MAP], [MAP], {}),
        "a.png is in colour.*colors=FILE": lambda at: (save(at, {"a": PHOTO}), [PHOTO[..., 0]], {}),
        r"\(3, 2, 1\).*in BGR order": lambda _: ([np.tile([3, 2, 1], (4, 6, 1))], [MAP], {"colors": {"a": [1, 2, 3]}}),
        "a.jpg is a JPEG": lambda at: (MAP, save(at, {"a": MAP}, ".jpg"), {}),
        "a.png cannot be read": lambda at: (MAP, damaged(at), {}),
        "holds 3.*reduce_zero_label=True": lambda _: (MAP + 1, MAP, THREE),
        "holds 7.*ignore_index=N": lambda _: (MAP * 7, MAP, THREE),
        "detectron2 cannot": lambda _: (MAP, MAP * 7, {"rules": "detectron2", **THREE}),
        "holds fractions": lambda _: (MAP, MAP / 3, {}),
        "NaN": lambda _: (MAP, with_nan(MAP), {}),
        "luma.* has no meaning for the task semantic": lambda _: (MAP, MAP, {"luma": True}),
        "iou_threshold.* has no meaning": lambda _: (MAP, MAP, {"iou_threshold": 0.7}),
        "no rules called 'voc07'": lambda _: (MAP, MAP, {"rules": "voc07"}),
    },
    "panoptic": {
        "category 0.*labels='index'": lambda at: (panoptic(at), [segmented(0, 1, 2)], {}),
        "segment 3 is only in the map": lambda at: (panoptic(at), [segmented(2, 3)], {}),
        "segment 4 is only in its segments_info": lambda at: (panoptic(at), [segmented(2, 3, 4, 1)], {}),
        "lists no categories": lambda at: (save_panoptic(at / "p.json", {"a": segmented(1)}), panoptic(at), {}),
        "needs its PNGs": lambda at: (panoptic(at), write(at / "p.json", {"annotations": []}), {}),
    },
    "depth": {
        "a.png holds integers.*depth_scale=1000": lambda at: (save(at, {"a": RAMP.astype(np.uint16)}), RAMP, {}),
        "NaN or infinite in 1 ": lambda _: (RAMP, with_nan(RAMP), {}),
        "it is a colour picture": lambda at: (RAMP, save(at, {"a": PHOTO}), {}),
        "NYU's crop": lambda _: (RAMP, RAMP, {"crop": "nyu"}),
        "No depth can be above": lambda _: (RAMP, RAMP, {"min_depth": 5, "max_depth": 2}),
        "Choose from none": lambda _: (RAMP, RAMP, {"align": "mean"}),
    },
    "restore": {
        "data_range=1": lambda _: (PHOTO, PHOTO / 255, {}),
        "white is 1": lambda _: (PHOTO / 255, PHOTO * 1.0, {"data_range": 1}),
        "truth of image 0 holds floats up to 1": lambda _: (PHOTO / 255, PHOTO / 256, {}),
        "truth of image 0 runs from": lambda _: (PHOTO * 1.0, PHOTO / 255, {"data_range": 1}),
        "is 20 x 15, but": lambda _: (PHOTO, PHOTO[1:], {}),
        "NaN": lambda _: (PHOTO, with_nan(PHOTO), {}),
        "smaller than SSIM's window": lambda _: (PHOTO, PHOTO, {"crop_border": 4}),
    },
    "classify": {
        "has the class 3, but.*has scores for 3 classes": lambda _: ([1, 2, 3], np.eye(3), {}),
        "image 1 has a score that is NaN": lambda _: ([0, 1, 2], with_nan(np.eye(3)), {}),
        "whose order is unknown": lambda _: (["a", "b"], np.eye(2), {}),
        "has 3 numbered classes, whose order": lambda at: (photos(at, ["a/1", "c/1"]), np.eye(3)[[0, 2]], {}),
        "Use the same names in both": lambda at: ({"x": "n01"}, write(at / "p.csv", "image,cat,dog\nx,1,0\n"), {}),
        "line 2: 'high' is not a number": lambda at: ({"x": "a"}, write(at / "p.csv", "image,a,b\nx,high,0\n"), {}),
        "has n01, n02. Use the same names": lambda _: (["cat", "dog"] * 6, ["n01", "n02"] * 6, {}),
        "is not a class": lambda _: ([0.5], [0], {}),
    },
    "points": {
        "in the given output has no classes": lambda _: (points((0.1, 0.1), labels=[1]), points((0.1, 0.1)), {}),
        "size is unknown": lambda _: (points((30, 40)), points((30, 40)), {}),
        "NaN": lambda _: (points((0.1, 0.1)), points((np.nan, 0.1)), {}),
        "class 3.*labels='index\\+1'": lambda _: (
            points((0.1, 0.1), labels=[2]),
            points((0.1, 0.1), labels=[3]),
            THREE,
        ),
        "for an image of": lambda _: (points((3, 4), orig_size=(9, 8)), points((3, 4), orig_size=(8, 9)), {}),
        "fractions of the image": lambda _: (points((3, 4)), points((3, 4)), {"distances": [5]}),
    },
}


@pytest.mark.parametrize(("task", "message"), [(task, message) for task in REFUSED for message in REFUSED[task]])
def test_refused(task, message, tmp_path):
    truth, found, options = REFUSED[task][message](tmp_path)
    with pytest.raises(cb.InputError, match=message):
        cb.evaluate(truth, found, task=task, **options)


def test_a_fault_of_all_images_together_names_the_folders(tmp_path):
    truth, found = save(tmp_path / "truth", {"a": MAP}), save(tmp_path / "found", {"a": MAP + 1})
    with pytest.warns(cb.InputWarning, match="found against .*truth: The predicted class numbers fit"):
        cb.evaluate(truth, found, task="semantic")


SPOTS = [(0.1, 0.1), (0.5, 0.5), (0.9, 0.9)]
MENDED = [
    ("semantic", "labels-off-by-one", lambda _: (MAP, MAP + 1), "mIoU", 1),
    ("semantic", "labels-off-by-one", lambda _: (MAP + 1, MAP), "mIoU", 1),
    ("classify", "labels-off-by-one", lambda _: ([0, 1, 2], [1, 2, 3]), "f1", 1),
    (
        "points",
        "labels-off-by-one",
        lambda _: (points(*SPOTS, labels=[0, 1, 2]), points(*SPOTS, labels=[1, 2, 3])),
        "f1",
        1,
    ),
    ("points", "relative-points", lambda _: (points((50, 50), orig_size=(100, 100)), points((0.5, 0.5))), "f1", 1),
    ("panoptic", "labels-off-by-one", lambda at: (panoptic(at), [segmented(1, 2, 3)]), "PQ", 1),
    ("depth", "depth-far-off", lambda _: (RAMP, RAMP * 2.5), "delta1", 1),
]


@pytest.mark.parametrize(("task", "code", "make", "key", "value"), MENDED)
def test_too_little_evidence_only_warns_and_the_fix_mends_it(task, code, make, key, value, tmp_path):
    inputs = make(tmp_path)
    (warning,) = cb.evaluate(*inputs, task=task).warnings
    mended = cb.evaluate(*inputs, task=task, **warning.fix)
    assert (warning.code, mended.metrics[key]) == (code, pytest.approx(value))
    assert code not in codes(mended)


LIBREYOLO = {"rules": "libreyolo"}
WARNED = [
    ("points", "points-transposed", points((0.2, 0.7), (0.9, 0.4)), points((0.7, 0.2), (0.4, 0.9)), {}),
    ("restore", "grey-prediction", PHOTO, PHOTO[..., 1], {}),
    ("restore", "below-black", PHOTO / 127.5 - 1, PHOTO / 130 - 1, {"data_range": 2, "rules": "scikit-image"}),
    ("semantic", "other-values", MAP // 2 * 255, MAP // 2, {"ignore_index": -1, "binary": False}),
    ("semantic", "other-values", MAP * 60, MAP, {}),
    ("depth", "depth-scale-unused", RAMP * 1000, RAMP * 1100, {"depth_scale": 1000}),
    ("semantic", "extra-images", {"a": MAP}, {"a": MAP, "b": MAP}, {}),
    ("semantic", "unknown-class", MAP, np.where(MAP == 2, 255, MAP), THREE),
    ("semantic", "nothing-scored", MAP * 0 + 255, MAP, {}),
    ("panoptic", "segments-differ", [segmented(1, 2)], [segmented(1, 2, 3)], {"rules": "panopticapi"}),
    ("depth", "no-valid-depth", [RAMP, RAMP * 0], [RAMP, RAMP], {}),
    ("depth", "depth-inverted", RAMP, RAMP, {"inverse": True, "align": "scale-shift"}),
    ("depth", "not-finite", RAMP, with_nan(RAMP), LIBREYOLO),
    ("depth", "depth-scale-assumed", (RAMP * 256).astype(np.uint16), RAMP, LIBREYOLO),
    ("depth", "depth-unbounded", RAMP, RAMP - 1, {"rules": "mmseg"}),
    ("depth", "depth-unbounded", RAMP, RAMP * 0, {"align": "median"}),
    ("restore", "other-task", MAP.repeat(9, 0).repeat(9, 1), np.zeros((36, 54), np.uint8), {}),
    ("points", "no-predictions", {"a": points((0.5, 0.5))[0]}, pd.DataFrame(columns=["image", "x", "y"]), {}),
    ("restore", "unit-range", PHOTO, PHOTO * 0, {}),
    ("restore", "too-small", PHOTO[:8], PHOTO[8:], LIBREYOLO),
    ("classify", "tied-scores", [1], [[0.5, 0.5]], {}),
    ("classify", "unknown-class", ["cat", "dog"], ["n01", "n02"], {}),
    ("points", "points-dropped", points(*[(0.5, 0.5)] * 121), points(), LIBREYOLO),
    ("points", "outside-image", points((5, 5), orig_size=(10, 90)), points((5, 80)), {}),
]


@pytest.mark.parametrize(("task", "code", "truth", "found", "options"), WARNED, ids=[row[1] for row in WARNED])
def test_warned(task, code, truth, found, options):
    result = cb.evaluate(truth, found, task=task, **options)
    assert code in codes(result)
    result.to_json()


def test_an_image_without_a_prediction_is_left_out_only_on_request():
    result = cb.evaluate({"a": MAP, "b": MAP}, {"b": MAP}, task="semantic", images="predicted")
    assert list(result.per_image["image"]) == ["b"]


def test_an_infinite_psnr_is_null_in_json(cli, tmp_path):
    folder = save(tmp_path, {"a": PHOTO})
    printed = cli("evaluate", folder, folder, "--task", "restore", "--json")
    assert (printed.json["metrics"]["PSNR"], printed.json["per_image"][0]["PSNR"]) == (None, None)
    assert "inf" in cli("evaluate", folder, folder, "--task", "restore").out


OF_A_TASK = {
    "semantic": lambda at: [save(at, {"a": MAP})] * 2,
    "depth": lambda at: [save(at, {"a": RAMP}, ".npy")] * 2,
    "restore": lambda at: [save(at, {"a": PHOTO})] * 2,
    "panoptic": lambda at: [panoptic(at)] * 2,
    "classify": lambda at: [write(at / "t.csv", "image,label\nx,a\n"), write(at / "p.csv", "image,a,b\nx,1,0\n")],
    "points": lambda at: [write(at / "p.csv", "image,x,y,class,score\na,0.5,0.5,0,1\n")] * 2,
    "detect": lambda _: [FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"],
}
EITHER = {("semantic", "restore"), ("depth", "restore"), ("points", "classify")}


@pytest.mark.parametrize("task", OF_A_TASK)
def test_files_of_another_task_get_the_task_to_use(task, cli, tmp_path):
    files = OF_A_TASK[task](tmp_path)
    assert cli("evaluate", *files, "--task", task).code == 0
    for other in OF_A_TASK.keys() - {task} - {asked for own, asked in EITHER if own == task}:
        refused = cli("evaluate", *files, "--task", other)
        assert (refused.code, f"--task {task}" in refused.err) == (4, True), (other, refused.err)
    if task != "detect":
        assert f"--task {task}" in cli("compare", *files, files[1]).err


@pytest.mark.parametrize("command", ["errors", "tune"])
def test_a_command_without_meaning_for_a_task_says_so(command, cli):
    refused = cli(command, "a", "b", "--task", "depth")
    assert (refused.code, "no meaning for --task depth" in refused.err) == (2, True)
    with pytest.raises(cb.OptionError, match="no meaning for task='depth'"):
        getattr(cb, command)("a", "b", task="depth")


def test_an_option_of_another_task_names_that_task(cli):
    assert "--task restore" in cli("evaluate", "a", "b", "--luma").err
    assert "--max-dets has no meaning" in cli("evaluate", "a", "b", "--task", "depth", "--max-dets", "5").err


AT_THEIR_DEFAULTS = {"rules": "coco", "score_threshold": 0.5, "iou_threshold": 0.5, "iou_type": "bbox"}


@pytest.mark.parametrize("command", ["evaluate", "compare", "diff", "runs", "report", "explore", "val"])
@pytest.mark.parametrize(("option", "value"), AT_THEIR_DEFAULTS.items())
def test_an_option_of_detection_is_refused_at_its_default_too(command, option, value, cli):
    more = {"compare": ["a", "b", "c"], "runs": ["a"], "val": ["--model", "a", "--data", "b"]}.get(command, ["a", "b"])
    refused = cli(command, *more, "--task", "depth", f"--{option.replace('_', '-')}", value)
    assert refused.code == 2
    assert re.search("has no meaning for the task|no rules called 'coco'|unrecognized arguments: --rules", refused.err)


@pytest.mark.parametrize(("option", "value"), [*AT_THEIR_DEFAULTS.items(), ("gt_relative", False)])
def test_python_refuses_those_too(option, value):
    for function in (cb.Evaluator, partial(cb.evaluate, MAP, MAP)):
        with pytest.raises(cb.OptionError, match=r"has no meaning for the task|no rules called 'coco'"):
            function(task="semantic", **{option: value})


@pytest.mark.parametrize(
    ("truth", "found"),
    [
        (pd.Series(["a", "b", "b"], index=[7, 3, 5]), pd.DataFrame({"b": [0, 1, 0], "a": [1, 0, 1]})),
        (pd.Series([0, 1, 1]), pd.DataFrame([[1, 0], [0, 1], [1, 0]])),
        ({"x": "a", "y": "b", "z": "b"}, pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, 0]}, index=["y", "x", "z"])),
        (np.array([[0], [1], [1]]), np.array([[0], [1], [0]])),
    ],
)
def test_classes_come_as_pandas_or_as_a_column(truth, found):
    assert cb.evaluate(truth, found, task="classify").metrics["accuracy_top1"] == pytest.approx(2 / 3)


def test_mistakes_in_python_name_their_fix():
    with pytest.raises(cb.OptionError, match="nearest is 'ignore_index'"):
        cb.evaluate(MAP, MAP, task="semantic", ignoreindex=1)


def test_a_diff_without_causes_still_has_its_figures():
    assert "mIoU" in cb.diff(MAP, MAP, task="semantic", against="detectron2").to_latex()


@pytest.mark.parametrize("name", ["target", "label", "class", "score", "index", "correct"])
def test_a_class_may_have_the_name_of_a_usual_column(name):
    classes = ["cat", "dog", name]
    truth = pd.DataFrame({"image": list("abc"), "label": classes})
    scores = pd.DataFrame(np.eye(3), columns=classes).assign(image=list("abc"), confidence=1)
    result = cb.evaluate(truth, scores, task="classify")
    assert (result.metrics["accuracy_top1"], codes(result)) == (1, [])
