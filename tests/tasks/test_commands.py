"""What the commands do for single tasks, beyond what `tests/every_task` holds for all of them."""

import tracemalloc

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._core.progress import listener
from cocobridge._tasks import task_class
from tests.report.pages import embedded, pixels
from tests.support import FIXTURES
from tests.tasks.files import save, write
from tests.tasks.scenes import MAKERS, NAMES, OPTIONS, scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
every_task = pytest.mark.parametrize("task", MAKERS)


def scored(task, harm=0.3, images=None, **options):
    return cb.evaluate(*scene(task, harm, images), task=task, **OPTIONS.get(task, {}), **options)


def test_an_evaluator_refuses_what_would_lose_an_image():
    evaluator = cb.Evaluator({"a": 0, "b": 1}, task="classify")
    evaluator.update([0], image_ids=["a"])
    with pytest.raises(cb.InputError, match=r"The batches lack 1 image.*: b"):
        evaluator.compute()
    with pytest.raises(cb.InputError, match="'c' is not one of"):
        evaluator.update([0], image_ids=["c"])
    evaluator = cb.Evaluator(task="classify")
    for label in (0, 1):
        evaluator.update([0], [label], image_ids=[7])
    with pytest.raises(cb.InputError, match=r"image-changed.*such as '7', came with different targets"):
        evaluator.compute()
    with pytest.raises(cb.OptionError, match="differ in their task"):
        evaluator.merge(cb.Evaluator())


def test_gates_know_which_way_is_worse():
    stored = {task: {"baseline": FIXTURES / f"stored/result-v1-{task}.json", "max_drop": 0.001} for task in MAKERS}
    assert [scored("depth", harm, **stored["depth"]).passed for harm in (0.1, 0.5)] == [True, False]
    assert [scored("restore", require=f"psnr>={bound}").passed for bound in (10, 40)] == [True, False]
    failed = [each["subject"] for each in scored("semantic", 0.5, **stored["semantic"]).gates if not each["passed"]]
    assert failed == [None, *NAMES[:5]]
    assert [each["subject"] for each in scored("semantic", require="*:IoU>0.1").gates] == NAMES[:5]
    with pytest.raises(cb.OptionError, match="is a fraction"):
        scored("semantic", require="mIoU>=40")


@every_task
def test_a_weight_counts_as_that_many_copies_of_the_image(task):
    truth, found = scene(task)
    resample = task_class(task)(OPTIONS.get(task, {})).read(truth, found).score().resampler()
    weights = np.random.default_rng(0).integers(3, size=len(truth))
    copies = ([side[name] for name, n in zip(truth, weights, strict=True) for _ in range(n)] for side in (truth, found))
    result = cb.evaluate(*copies, task=task, **OPTIONS.get(task, {}))
    expected = result.metrics | result.to_dict().get("counting", {})
    assert {name: values[0] for name, values in resample([weights]).overall.items()} == pytest.approx(expected)


def test_the_gate_holds_for_each_class_unless_that_is_switched_off():
    runs = [[0, 0, 1, 1], [0, 1, 1, 1]], [[0, 0, 1, 1], [0, 0, 0, 1]]
    options = {"task": "classify", "max_drop": 0.25, "resamples": 0}
    assert cb.compare([0, 0, 1, 1], runs[0], per_class=False, **options).passed
    (finding,) = cb.compare([0, 0, 1, 1], runs[1], **options).findings
    assert finding["message"].startswith("f1 of 1 in run 2 fell by 0.3333")


def test_the_interval_is_that_of_a_proportion():
    """100 of 400 images are lost, so the interval is 1.96 standard errors of 0.0217 either way."""
    row = cb.compare([0] * 400, [[0] * 400, [0, 0, 0, 1] * 100], task="classify").differences.iloc[0]
    assert (row["low"], row["high"]) == pytest.approx((-0.25 - 0.0424, -0.25 + 0.0424), abs=0.006)


@pytest.mark.parametrize(
    ("task", "against", "causes"),
    [
        ("semantic", "detectron2", {"mean-over"}),
        ("panoptic", "libreyolo", {"crowds"}),
        ("depth", "libreyolo", {"align"}),
        ("depth", "mmseg", {"silog-variance"}),
        ("restore", "torchmetrics", {"edges", "psnr-of"}),
        ("classify", "libreyolo", {"mean-over"}),
        ("points", "libreyolo", set()),
    ],
)
def test_the_causes_lead_from_our_figures_to_theirs(task, against, causes):
    diff = cb.diff(*scene(task), task=task, against=against, **OPTIONS.get(task, {}))
    ours, theirs, steps = scored(task).metrics, scored(task, rules=against).metrics, diff.waterfall
    assert set(steps["cause"][steps["delta"].abs() > 1e-12]) == causes
    for key in ours:
        assert ours[key] + steps["delta"][steps["metric"] == key].sum() == pytest.approx(theirs[key])
    assert (diff.standard.metrics, diff.framework.metrics) == (ours, theirs)
    task = task_class(task)({})
    differing = {
        key for rules in task.presets.values() for key in vars(rules) if vars(rules)[key] != vars(task.rules)[key]
    }
    assert differing <= task.causes.keys()


@pytest.fixture
def saved(tmp_path):
    save(tmp_path / "gt", scene("semantic", images=20)[0])
    write(tmp_path / "names.txt", "\n".join(["<b>ant</b>", *NAMES[1:]]))
    for name, harm in (("good", 0.1), ("bad", 0.5)):
        save(tmp_path / "runs" / name, scene("semantic", harm, 20)[1])
    return tmp_path


def test_the_commands_print_what_python_gives(saved, cli, monkeypatch):
    monkeypatch.chdir(saved)
    task, miou = ("--task", "semantic", "--names", "names.txt"), scored("semantic", 0.1, 20).metrics["mIoU"]
    for code, *words in (
        (0, "evaluate", "gt", "runs/good", "--csv", "classes.csv"),
        (5, "compare", "gt", "runs/good", "runs/bad", "--resamples", "100", "--max-drop", "0", "--gate", "miou"),
        (5, "evaluate", "gt", "runs/good", "--require", "bee:iou>0.99"),
        (0, "diff", "gt", "runs/good", "--against", "detectron2"),
        (0, "runs", "runs", "--ground-truth", "gt", "--resamples", "0"),
        (0, "report", "gt", "runs/good", "runs/bad", "--resamples", "0"),
    ):
        printed = cli(*words, *task)
        assert (printed.code, f"{miou:.4f}" in printed.out) == (code, True), printed
    assert "<b>ant</b>" in (saved / "classes.csv").read_text()
    page = (saved / "report.html").read_text()
    assert ("<b>ant" in page, "&lt;b&gt;ant" in page, "http" in page.replace("http-equiv", "")[:3000]) == (0, 1, 0)


def test_one_run_may_have_options_of_its_own(cli, tmp_path):
    truth, found = scene("depth")
    folders = [save(tmp_path / "gt", truth, ".npy"), save(tmp_path / "a", found, ".npy")]
    folders.append(save(tmp_path / "b", {name: 1 / each.astype(float) for name, each in found.items()}, ".npy"))
    printed = cli("compare", *folders, "--task", "depth", "--set", "b:inverse", "--resamples", "0", "--json").json
    assert printed["differences"][0]["delta"] == pytest.approx(0)


def test_only_an_option_that_may_differ_is_advised_for_one_run():
    depth = np.arange(1.0, 17).reshape(4, 4)
    runs = {"floats": [depth], "inverse": [(1000 / depth).astype(np.uint16)]}
    found = cb.compare([depth], runs, task="depth", depth_scale=1000, resamples=0, allow=["depth-inverted"]).warnings
    advised = {each.code: "To change only this run" in each.message for each in found}
    assert advised == {"depth-scale-unused": False, "depth-inverted": True}


def test_the_page_stretches_a_photo_of_16_bits(tmp_path):
    folder = save(tmp_path / "photos", {"a": np.array([[1000, 2000, 6000]], np.uint16)})
    page = cb.report({"a": 0}, {"a": [0.1, 0.9]}, task="classify", image_dir=folder, output=tmp_path / "r.html")
    shown = pixels(embedded(page.output, "photos")[0]["url"])
    assert shown[0, :, 0].tolist() == pytest.approx([0, 51, 255], abs=12)


def test_memory_does_not_grow_with_the_maps_and_progress_shows(tmp_path):
    file = save(tmp_path, {"a": np.zeros((600, 600), np.uint8)}) / "a.png"
    steps = []
    token = listener.set(lambda *step: steps.append(step))
    cb.evaluate([file], [file], task="semantic")
    tracemalloc.start()
    cb.evaluate([file] * 100, [file] * 100, task="semantic")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    listener.reset(token)
    assert peak < 100 * 600 * 600  # All maps together are 200 times that size.
    assert steps[-1] == ("Scoring", 8, 8)
