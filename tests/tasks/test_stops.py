"""A fault that would make the metrics wrong stops every command, and one rerun with its fix gives the right ones."""

import pickle

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.tasks.files import codes, photos, save, write
from tests.tasks.scenes import NAMES, scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def changed(task, change, harm=0.1):
    truth, found = scene(task, harm)
    if task == "points":
        truth = {name: each | {"points": each["points"] * 200, "orig_size": (200, 200)} for name, each in truth.items()}
        found = {name: each | {"points": each["points"] * 200} for name, each in found.items()}
    return truth, found, {name: change(each) for name, each in found.items()}


def stop_of(function, *inputs, **options):
    with pytest.raises(cb.InputError) as stop:
        function(*inputs, **options)
    return stop.value


MENDED = {
    "semantic, from 1": ("labels-off-by-one", lambda found: found + 1, {"labels": "index+1"}),
    "classify, from 1": ("labels-off-by-one", lambda found: np.append(-1, found), {"labels": "index+1"}),
    "points, fractions": ("relative-points", lambda f: f | {"points": f["points"] / 200}, {"relative": True}),
    "points, fractions and from 1": (
        "relative-points",
        lambda found: found | {"points": found["points"] / 200, "labels": found["labels"] + 1},
        {"relative": True, "labels": "index+1"},
    ),
    "depth, inverse": ("depth-inverted", lambda found: 1 / found.astype(float), {"inverse": True}),
    "restore, to 1": ("unit-range", lambda found: found / 255, {"data_range": 1}),
}


@pytest.mark.parametrize("case", MENDED)
def test_one_rerun_gives_the_metrics_of_the_sound_files(case):
    task, (code, change, fix) = case.partition(",")[0], MENDED[case]
    truth, found, faulty = changed(task, change)
    if task == "classify":
        found, faulty = ({name: int(each.argmax()) for name, each in side.items()} for side in (found, faulty))
    stop = stop_of(cb.evaluate, truth, faulty, task=task)
    assert (stop.code, stop.fix) == (code, fix)
    mended = cb.evaluate(truth, faulty, task=task, **fix)
    sound = cb.evaluate(truth, found, task=task)
    assert (mended.metrics, codes(mended)) == (pytest.approx(sound.metrics), codes(sound))
    assert code in codes(cb.evaluate(truth, faulty, task=task, allow=[code]))


def test_two_faults_are_named_at_once_though_generators_are_read_once():
    truth, _, faulty = changed("depth", lambda found: 1000 / found)
    stop = stop_of(cb.evaluate, (each for each in truth.values()), iter(faulty.values()), task="depth")
    assert stop.fix == {"inverse": True, "align": "scale-shift"}
    assert "To fix all of these, pass inverse=True, align='scale-shift'" in str(stop)


def test_a_refusal_names_the_stop_behind_it():
    truth, _, faulty = changed("semantic", lambda found: found + 1)
    del faulty["000"]
    assert stop_of(cb.evaluate, truth, faulty, task="semantic").fix == {"images": "predicted", "labels": "index+1"}


def with_a_lost_segment(side):
    return {name: (ids, [*info, {"id": 99, "category_id": 0}]) for name, (ids, info) in side.items()}


def scaled(sides, change):
    return [{name: change(each) for name, each in side.items()} for side in sides]


WITHOUT_A_REPAIR = {
    "other-values": ("semantic", lambda: changed("semantic", lambda found: found * 40)[::2], {}),
    "points-transposed": ("points", lambda: changed("points", lambda f: f | {"points": f["points"][:, ::-1]})[::2], {}),
    "wrong-sizes": ("points", lambda: scaled(scene("points"), lambda f: f | {"orig_size": (0.2, 0.2)}), {}),
    "depth-turned": ("depth", lambda: changed("depth", np.rot90)[::2], {}),
    "bgr": ("restore", lambda: changed("restore", lambda found: found[..., ::-1])[::2], {}),
    "unit-range": ("restore", lambda: changed("restore", lambda found: found // 128)[::2], {}),
    "below-black": ("restore", lambda: scaled(scene("restore"), lambda each: each / 127.5 - 1), {"data_range": 2}),
    "data-range-unknown": ("restore", lambda: scaled(scene("restore"), lambda each: each.astype(np.uint16) * 16), {}),
    "segments-differ": ("panoptic", lambda: (with_a_lost_segment(scene("panoptic")[0]), scene("panoptic")[1]), {}),
}


@pytest.mark.parametrize("code", WITHOUT_A_REPAIR)
def test_allow_scores_the_files_as_they_are(code):
    task, make, options = WITHOUT_A_REPAIR[code]
    inputs = make()
    if code == "points-transposed":  # The scene's points crowd around the diagonal, so they are moved off it.
        moves = zip(inputs, ([50, -50], [-50, 50]), strict=True)
        inputs = [{name: f | {"points": f["points"] + by} for name, f in side.items()} for side, by in moves]
    assert stop_of(cb.evaluate, *inputs, task=task, **options).code == code
    assert code in codes(cb.evaluate(*inputs, task=task, allow=code, **options))


def test_one_bright_image_shows_the_range_of_16_bits():
    truth, found = scaled(scene("restore"), lambda each: each.astype(np.uint16) * 16)
    truth["000"], found["000"] = truth["000"] * 16, found["000"] * 16
    assert not cb.evaluate(truth, found, task="restore").warnings


def test_a_table_of_points_that_was_cut_off_stops():
    random = np.random.default_rng(0)
    truth = pd.DataFrame(random.random((200, 2)), columns=["x", "y"]).assign(
        image=np.repeat(range(100, 140), 5), score=1
    )
    stop = stop_of(cb.evaluate, truth, truth[:100], task="points")
    assert (stop.code, stop.fix) == ("partial-predictions", {"images": "predicted"})
    recalls = [
        cb.evaluate(truth, truth[:100], task="points", images=each).metrics["recall"] for each in ("all", "predicted")
    ]
    assert recalls == [0.5, 1]
    here_and_there = truth[truth["image"] % 2 == 0]
    assert codes(cb.evaluate(truth, here_and_there, task="points")) == ["images-without-detections"]


def test_an_unknown_code_cannot_be_allowed():
    with pytest.raises(cb.OptionError, match="nearest is 'depth-unit'"):
        cb.Evaluator(task="depth", allow=["depth-units"])


def test_an_assumed_depth_scale_stops_unless_those_are_the_rules(tmp_path):
    depth = np.arange(1.0, 13).reshape(3, 4)
    photos(tmp_path / "images/val", ["a"])
    save(tmp_path / "depths/val", {"a": (depth * 1000).astype(np.uint16)})
    inputs = write(tmp_path / "data.yaml", "val: images/val\n"), {"a": depth}
    stop = stop_of(cb.evaluate, *inputs, task="depth")
    assert (stop.code, stop.fix) == ("depth-scale-assumed", {"depth_scale": ...})
    assert cb.evaluate(*inputs, task="depth", depth_scale=1000).metrics["abs_rel"] == 0
    assert "depth-scale-assumed" in codes(cb.evaluate(*inputs, task="depth", rules="libreyolo"))
    assert "depth-scale-assumed" in codes(cb.diff(*inputs, task="depth", against="libreyolo"))


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sides = changed("depth", lambda found: 1 / found)
    for folder, maps in zip(("gt", "runs/good", "runs/bad"), sides, strict=True):
        save(tmp_path / folder, maps, ".npy")
    return tmp_path


@pytest.mark.parametrize(
    "words",
    [
        "evaluate gt runs/bad --csv out.csv",
        "evaluate gt runs/bad --json",
        "compare gt runs/good runs/bad --markdown",
        "diff gt runs/bad --against mmseg",
        "report gt runs/bad",
        "explore gt runs/bad --no-browser",
    ],
)
def test_no_command_gives_metrics(words, folders, cli):
    stopped = cli(*words.split(), "--task", "depth", "--quiet")
    assert (stopped.code, stopped.out, "--inverse" in stopped.err) == (4, "", True)
    assert sorted(each.name for each in folders.iterdir()) == ["gt", "runs"]


def test_a_switch_that_is_stated_as_off_is_obeyed(folders, cli):
    printed = cli("evaluate", "gt", "runs/bad", "--task", "depth", "--no-inverse", "--json")
    assert (printed.code, [each["code"] for each in printed.json["warnings"]]) == (0, ["depth-inverted"])
    assert cli("compare", "gt", "runs/good", "runs/bad", "--task", "depth", "--set", "2:no-inverse").code == 0


def test_runs_keeps_the_row(folders):
    found = cb.runs("runs", task="depth", ground_truth="gt")
    assert found.table.set_index("name")["abs_rel"].isna().to_dict() == {"bad": True, "good": False}
    assert "depth-inverted" in found.warnings[0].message


def test_the_fix_for_several_runs_gives_each_its_own_options():
    truth, good, inverse = changed("depth", lambda found: 1 / found)
    runs = {"good": good, "inverse": inverse, "millimetres": {name: each * 1000 for name, each in good.items()}}
    stop = stop_of(cb.compare, truth, runs, task="depth")
    own = {"inverse": {"inverse": True}, "millimetres": {"align": "scale-shift"}}
    assert stop.fix == {"run_options": own}
    assert not cb.compare(truth, runs, task="depth", resamples=0, **stop.fix).warnings


LATE_FAULTS = {
    "classify": lambda found: np.roll(found, 1),
    "semantic": lambda found: found + 1,
    "panoptic": lambda found: (found[0], [each | {"category_id": each["category_id"] + 1} for each in found[1]]),
    "points": lambda found: found | {"labels": found["labels"] + 1},
    "depth": lambda found: found * 1000,
    "restore": lambda found: found[..., ::-1],
}


@pytest.mark.parametrize("task", LATE_FAULTS)
def test_once_an_epoch_confirms_the_reading_a_later_one_only_warns(task):
    truth, good, faulty = changed(task, LATE_FAULTS[task], harm=0.05)
    names = list(truth)
    at_chance = dict(zip(names, [good[names[0]]] * len(names), strict=True))
    if task == "depth":
        at_chance = {name: np.full_like(each, 3) for name, each in good.items()}
    evaluator = cb.Evaluator(task=task, **({"names": NAMES} if task == "classify" else {}))

    def epoch(found):
        nonlocal evaluator
        evaluator = pickle.loads(pickle.dumps(evaluator))
        evaluator.reset()
        evaluator.update(found, truth)
        return evaluator.compute()

    epoch(at_chance)
    code = stop_of(epoch, faulty).code
    epoch(good)
    assert code in codes(epoch(faulty))
