"""Every command agrees with `evaluate` under the rules of KITTI, VisDrone, BDD100K, CrowdPose and Cityscapes."""

from typing import NamedTuple

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._tasks import make_task
from tests import official_sets as sets
from tests.support import read_json
from tests.tasks.files import write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

CASES = {
    # The writer, the options, and the benchmark's metrics that have intervals, its headline first.
    "kitti": (sets.kitti, {"rules": "kitti"}, ("AP_moderate", "AP_easy", "AP_hard")),
    "visdrone": (sets.visdrone, {"rules": "visdrone"}, ("AP", "AP50", "AP75")),
    "bdd100k": (sets.bdd100k, {"rules": "bdd100k"}, ("AP", "AP50", "AP75")),
    "crowdpose": (sets.crowdpose, {"rules": "crowdpose"}, ("AP", "AP50", "AP_easy", "AP_medium", "AP_hard")),
    "cityscapes": (sets.cityscapes, {}, ("AP", "AP50")),
    "semantic": (sets.cityscapes_semantic, {"task": "semantic"}, ("mIoU", "iIoU", "mIoU_category", "iIoU_category")),
}
IMAGES = 12
of_detections = pytest.mark.parametrize("case", [name for name in CASES if name != "semantic"], indirect=True)


class Case(NamedTuple):
    writer: object
    options: dict
    names: tuple
    truth: object
    good: object
    bad: object
    result: object

    def own(self, metrics):
        return pytest.approx({name: metrics[name] for name in self.names}, abs=1e-9)

    @property
    def expected(self):
        return {name: self.result.metrics[name] for name in self.names}

    @property
    def flags(self):
        return [word for name, value in self.options.items() for word in (f"--{name}", value)]


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    (writer, options, names), folder = CASES[request.param], tmp_path_factory.mktemp("set")
    (truth, good), (_, bad) = (writer(folder / name, range(IMAGES), noise) for name, noise in (("good", 1), ("bad", 4)))
    return Case(writer, options, names, truth, good, bad, cb.evaluate(truth, bad, **options))


def test_a_resample_equals_those_images_scored_anew(case, tmp_path):
    """So an interval rests on the metric's own rules."""
    weights = np.array([3, 0, 1, 2, 0, 0, 1, 1, 2, 1, 0, 1])
    options = {name: value for name, value in case.options.items() if name != "task"}
    run = make_task(cb.evaluate, case.options.get("task", "detect"), options).read(case.truth, case.bad).score()
    scores = run.resampler()([weights * 0 + 1, weights]).overall
    again = cb.evaluate(*case.writer(tmp_path, np.repeat(range(IMAGES), weights).tolist(), 4), **case.options)
    for row, result in enumerate((case.result, again)):
        assert {name: scores[name][row] for name in case.names} == case.own(result.metrics)
    assert scores.keys() & case.result.metrics.keys() <= {name for name, value in again.metrics.items() if value}


def test_compare_and_gates(case):
    runs = {"good": case.good, "bad": case.bad}
    compared = cb.compare(case.truth, runs, resamples=100, max_drop=0.01, **case.options)
    rows = compared.differences.drop_duplicates("metric").set_index("metric").loc[list(case.names)]
    assert case.expected == case.own(rows["value"])
    assert (rows["low"].notna().all(), compared.passed) == (True, False)
    baseline, gate = cb.evaluate(case.truth, case.good, **case.options).to_dict(), case.names[1]
    judged = {"baseline": baseline, "max_drop": 0.001, "gate": gate, **case.options}
    assert not cb.evaluate(case.truth, case.bad, **judged).passed
    assert cb.evaluate(case.truth, case.good, require=f"{gate}>{case.expected[gate]}", **judged).passed


def test_a_slice_of_the_images_equals_those_images_alone(case, tmp_path):
    half = cb.evaluate(*case.writer(tmp_path, range(IMAGES // 2), 4), **case.options)
    if case.result.task == "detect":
        names = cb.errors(case.truth, case.bad, **case.options).per_image["file_name"]
    else:
        names = case.result.per_image["image"]
    rows = [f"{name},{2 * row // IMAGES}\n" for row, name in enumerate(names)]
    table = write(tmp_path / "table.csv", "".join(["image,half\n", *rows]))
    sliced = cb.evaluate(case.truth, case.bad, attributes=table, by="half", resamples=0, **case.options).to_dict()
    assert {name: sliced["slices"][0]["metrics"][name] for name in case.names} == case.own(half.metrics)


@of_detections
def test_diff_leads_from_cocos_metrics_to_the_benchmarks(case):
    rules, iou_type = case.result.rules, case.result.iou_type
    result = cb.diff(case.truth, case.bad, against=rules)
    assert case.expected == case.own({name: entry["framework"] for name, entry in result.metrics.items()})
    coco, headline = cb.evaluate(case.truth, case.bad, rules="coco", iou_type=iou_type), result.metrics[case.names[0]]
    assert headline["standard"] == pytest.approx(coco.metrics.get(case.names[0], coco.metrics["AP50"]))
    assert headline["standard"] + sum(each["delta"] for each in headline["causes"]) == pytest.approx(
        headline["framework"]
    )
    assert set(result.flips["cause"]) <= {step.cause for step in result._explanation.waterfall.steps}
    [note] = (each for each in coco.notes if each.code == "coco-rules")
    assert f"rules={rules!r}" in note.message
    assert rules in cb.diff(case.truth, case.bad, reported=case.expected, iou_type=iou_type).reported["fits"]


@of_detections
def test_errors_tune_and_saved_runs(case, tmp_path):
    errors, micro = cb.errors(case.truth, case.bad, **case.options), case.result.fixed.micro
    assert errors.fixed.micro == micro
    if (at_half := case.result.metrics["AP50"]) is not None:
        assert errors.to_dict()["AP_at_iou_threshold"] == pytest.approx(at_half)
    tuned = cb.tune(case.truth, case.bad, **case.options).validation
    assert cb.evaluate(case.truth, case.bad, score_threshold=tuned.score_threshold, **case.options).fixed == tuned
    cb.convert(case.truth, case.bad, output=tmp_path / "runs/bad.json", iou_type=case.result.iou_type)
    assert case.expected == case.own(cb.evaluate(case.truth, tmp_path / "runs/bad.json", **case.options).metrics)
    row = cb.runs(tmp_path / "runs", resamples=0, **case.options).table.iloc[0]
    assert row[case.names[0]] == pytest.approx(case.expected[case.names[0]])


def test_an_evaluator(case, tmp_path):
    evaluator = cb.Evaluator(case.truth, **case.options)
    if case.result.task == "detect":
        cb.convert(case.truth, case.bad, output=tmp_path / "bad.json", iou_type=case.result.iou_type)
        records = read_json(tmp_path / "bad.json")
        for image in sorted({each["image_id"] for each in records}):
            evaluator.update([each for each in records if each["image_id"] == image])
    else:
        for seed in range(IMAGES):
            evaluator.update([sets.city_labels(seed, 4)], image_ids=[f"{sets.city_image(seed)}_leftImg8bit.png"])
    assert case.expected == case.own(evaluator.compute().metrics)


@pytest.mark.parametrize("case", ["kitti", "semantic"], indirect=True)
def test_the_report(case, cli, tmp_path):
    done = cli("report", case.truth, case.bad, "--resamples", 0, "-o", tmp_path / "page.html", *case.flags)
    assert done.code == 0
    assert (
        f"{case.expected[case.names[0]]:.{4 if 'task' in case.options else 3}f}" in (tmp_path / "page.html").read_text()
    )


@pytest.mark.parametrize("case", ["cityscapes"], indirect=True)
def test_the_logs_of_cityscapes(case, tmp_path):
    ap, ap50 = case.expected.values()
    start = "[01/02 03:04:05] d2.evaluation.testing INFO: copypaste:"
    table = f"what           :             AP         AP_50%\naverage        :{ap:15.3f}{ap50:15.3f}\n"
    reports = [
        {"segm": {"AP": 100 * ap, "AP50": 100 * ap50}},
        {"cityscapes/mAP": ap, "cityscapes/AP@50": ap50},
        write(tmp_path / "metrics.json", {"iteration": 9, "segm/AP": 100 * ap, "segm/AP50": 100 * ap50}),
        write(tmp_path / "d2.txt", f"{start} Task: segm\n{start} AP,AP50\n{start} {100 * ap:.4f},{100 * ap50:.4f}\n"),
        write(tmp_path / "table.txt", table),
        write(
            tmp_path / "mmdet.log",
            f"01/02 03:04:05 - mmengine - INFO - Epoch(test) [12/12]    cityscapes/mAP: {ap:.4f}  "
            f"cityscapes/AP@50: {ap50:.4f}  data_time: 0.0100  time: 0.2000\n",
        ),
    ]
    for report in reports:
        for against in (None, "cityscapes"):
            result = cb.diff(case.truth, case.bad, reported=report, against=against)
            assert (result.against, result.passed, result.warnings) == ("cityscapes", True, ())
            assert result.metrics["AP50"]["reported"] == pytest.approx(ap50, abs=5e-4)
    assert not cb.diff(case.truth, case.good, reported=reports[1]).passed


@pytest.mark.parametrize("case", ["semantic"], indirect=True)
def test_detectron2s_log_of_semantic_cityscapes(case, tmp_path):
    start, keys = "[01/02 03:04:05] d2.evaluation.testing INFO: copypaste:", "IoU,iIoU,IoU_sup,iIoU_sup"
    values = [100 * each for each in case.expected.values()]
    printed = ",".join(f"{each:.4f}" for each in values)
    log = write(tmp_path / "log.txt", f"{start} Task: sem_seg\n{start} {keys}\n{start} {printed}\n")
    for report in (log, {"sem_seg": dict(zip(keys.split(","), values, strict=True))}):
        result = cb.diff(case.truth, case.bad, task="semantic", reported=report)
        assert (result.against, result.passed) == ("cityscapes", True)
        assert result.metrics["iIoU_category"]["reported"] == pytest.approx(values[3] / 100, abs=1e-6)
    assert not cb.diff(case.truth, case.good, task="semantic", reported=log).passed
