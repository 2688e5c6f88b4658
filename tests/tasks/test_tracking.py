"""The metrics of tracking: against TrackEval's and py-motmetrics' figures, and on worked examples."""

import json
import subprocess
import sys

import numpy as np
import pytest

import cocobridge as cb
from tests.support import ROOT, SHARED, needs_shared, read_json
from tests.tasks.files import codes, noted, write
from tests.tasks.tracks import REFERENCES, STORED_SEEDS, assert_as_references, save_kitti, save_mot

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

LEFT, RIGHT = (0, 0, 10, 10), (50, 0, 10, 10)


def track(*given, **options):
    return cb.evaluate(*given, task="track", **options)


def close(expected):
    return pytest.approx(expected, abs=1e-9)


def test_the_figures_of_trackeval_and_motmetrics_on_generated_tracks(tmp_path):
    save_mot(tmp_path / "mot", STORED_SEEDS)
    save_mot(tmp_path / "untied", STORED_SEEDS, jitter=0.01)
    save_kitti(tmp_path / "kitti", STORED_SEEDS)
    assert_as_references(tmp_path, read_json(REFERENCES))


@needs_shared
def test_the_official_figures_of_mot(cli, monkeypatch):
    monkeypatch.chdir(SHARED / "official/mot")
    expected = read_json("expected.json")
    for case in (expected, *expected["variants"]):
        result = cli(*case["args"], "--json").json
        assert result["metrics"] == close(case["metrics"])
        assert {row.pop("sequence"): close(row) for row in result["per_sequence"]} == case["per_sequence"]
    result = track("train", "results")
    assert (result.rules, result.warnings) == ("mot17", ())
    assert result.tables["per_threshold"]["HOTA"].tolist() == close(expected["HOTA_by_threshold"])
    for rules, program in (("motmetrics", "eval_motchallenge"), ("motmetrics-cleaned", "CLEAR_MOT_M")):
        theirs, ends = expected["py_motmetrics"][program], cb.diff("train", "results", task="track", against=rules)
        assert {name: ends.metrics[name]["framework"] for name in theirs} == close(theirs)


@needs_shared
def test_the_official_figures_of_kitti(cli, monkeypatch):
    monkeypatch.chdir(SHARED / "official/kitti_tracking")
    expected = read_json("expected.json")
    result = cli(*expected["args"], "--json").json
    assert (result["metrics"], result["pooled"]) == (close(expected["metrics"]), [close(expected["pooled"])])
    for row in result["per_class"]:
        assert row == close({"id": row["id"], "name": row["name"], **expected["per_class"].pop(row["name"])})
    for row in result["per_sequence_and_class"]:
        assert expected["per_sequence"][row.pop("sequence")].pop(row.pop("class")) == close(row)
    assert not any([expected["per_class"], *expected["per_sequence"].values()])


def test_two_ids_that_swap_halfway():
    """Each true id meets each predicted one in 2 of its 4 frames, so every association is 2 / (4 + 4 - 2)."""
    truth = [(frame, n, *box) for frame in (1, 2, 3, 4) for n, box in ((1, LEFT), (2, RIGHT))]
    result = track(truth, [(frame, 7 + (n + (frame > 2)) % 2, *box) for frame, n, *box in truth])
    expected = {"HOTA": 3**-0.5, "DetA": 1, "AssA": 1 / 3, "AssRe": 0.5, "MOTA": 0.75, "IDF1": 0.5, "IDSW": 2}
    assert {name: result.metrics[name] for name in expected} == close(expected)
    assert result.tables["switches"].to_numpy().tolist() == [["0", 3, 1, 8, 7, 2], ["0", 3, 2, 7, 8, 2]]
    assert '"IDSW": 2,' in json.dumps(result.to_dict())


def test_a_switch_after_a_gap_names_the_last_frame_of_the_old_id():
    truth = [(frame, 1, *LEFT) for frame in range(1, 7)]
    found = [(1, 5, *LEFT), (2, 5, *LEFT), (3, 9, *RIGHT), (5, 6, *LEFT), (6, 5, *LEFT)]
    result = track({"gap": truth}, {"gap": found})
    assert result.tables["switches"].to_numpy().tolist() == [["gap", 5, 1, 5, 6, 2], ["gap", 6, 1, 6, 5, 5]]
    assert [result.metrics[name] for name in ("Frag", "FP", "FN", "PT", "IDTP")] == [1, 1, 2, 1, 3]


def test_a_tracker_with_a_new_id_in_every_frame():
    truth = np.array([(frame, n, 20 * n, 0, 10, 10) for frame in range(1, 201) for n in range(50)])
    found = truth.copy()
    found[:, 1] = np.arange(len(found))
    metrics = track(truth, found).metrics
    assert [metrics[name] for name in ("IDSW", "IDTP", "AssA", "MOTA")] == close([9950, 50, 1 / 200, 1 / 200])


def test_many_objects_whose_ids_all_move_on_by_one():
    """Object n has the id n for two frames and then n + 1 for three, so each does best with its second id."""
    truth = np.array([(frame, n, 20 * n, 0, 10, 10) for frame in range(1, 6) for n in range(600)])
    found = truth.copy()
    found[:, 1] += truth[:, 0] > 2
    assert track(truth, found).metrics["IDTP"] == 3 * 600


def test_a_new_process_has_the_same_metrics_and_can_still_import_scipy(tmp_path):
    code = (
        "import sys, cocobridge; print(cocobridge.evaluate(*sys.argv[1:], task='track').to_json());"
        "import scipy.optimize; scipy.optimize.linear_sum_assignment([[1]])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, *save_mot(tmp_path, STORED_SEEDS)], cwd=ROOT)
    assert json.loads(printed)["metrics"] == close(read_json(REFERENCES)["mot17"]["COMBINED_SEQ"]["pedestrian"])


def test_sequences_without_truth_or_without_predictions():
    box = [(1, 1, *LEFT)]
    result = track({"both": box, "missed": box, "unlabelled": []}, {"both": box, "missed": [], "unlabelled": box})
    assert result.tables["per_sequence"][["MOTA", "LocA"]].to_numpy().tolist() == [[1, 1], [0, 1], [0, 1]]
    assert (result.metrics["MOTA"], result.metrics["DetA"], codes(result)) == (0, close(1 / 3), [])
    assert (codes(track(box, [])), codes(track([], box))) == (["no-predictions"], ["no-objects"])


def test_a_kitti_class_that_the_truth_lacks_stays_out_of_the_mean(tmp_path):
    cars = write(tmp_path / "cars.txt", "0 1 Car 0 0 -10 0 0 50 50 1 1 1 1 1 1 1\n")
    result = track(cars, cars)
    assert (result.metrics["HOTA"], result.per_class["HOTA"].tolist()) == (1, [1, 0])


@pytest.mark.parametrize(
    ("name", "rows", "rules", "false"),
    [
        ("MOT17-02", ["1,1,1", "0,6,1"], "mot17", 1),
        ("MOT20-01", ["1,1,1", "0,6,1"], "mot20", 0),
        ("dancetrack0004", ["1,1,1", "0,7,1"], "mot17", 0),
        ("TUD-Campus", ["1,-1,-1,-1", "0,-1,-1,-1"], "mot15", 1),
        ("PETS09", ["1,4.5,5.5,0", "1,7,2.5,0"], "mot15", 0),
        ("own", ["1,1,1", "1,2,1"], "mot15", 0),
    ],
)
def test_the_ground_truth_decides_the_rules(tmp_path, name, rows, rules, false):
    write(tmp_path / f"{name}/gt/gt.txt", f"1,1,0,0,10,10,{rows[0]}\n1,2,50,0,10,10,{rows[1]}\n")
    found = {name: [(1, 1, *LEFT), (1, 2, *RIGHT)]}
    result = track(tmp_path, found)
    assert (result.rules, result.metrics["FP"], noted(result)[0]) == (rules, false, "tracking-rules")
    assert "tracking-rules" not in noted(track(tmp_path, found, rules=rules))
    assert cb.diff(tmp_path, found, task="track", against="motmetrics").standard.metrics == result.metrics


def test_rules_for_another_layout_are_refused(tmp_path):
    mot, kitti = save_mot(tmp_path / "mot", [0]), save_kitti(tmp_path / "kitti", [0])
    for files, rules in ((mot, "kitti"), (kitti, "mot17")):
        with pytest.raises(cb.OptionError, match="KITTI's layout"):
            track(*files, rules=rules)


def test_val_runs_no_tracker(tmp_path):
    with pytest.raises(cb.OptionError, match="val cannot run a model for task='track'"):
        cb.val(print, tmp_path, task="track")


def as_log(metrics):
    """Write a line as MMDetection's `MOTChallengeMetric` and MMEngine do."""
    pairs = "  ".join(f"motchallenge-metric/{name}: {value:.4f}" for name, value in metrics.items())
    return f"2025/03/01 10:00:00 - mmengine - INFO - Epoch(val) [1][9/9]    {pairs}  data_time: 0.0008  time: 0.0777\n"


def as_summary(metrics):
    """Write TrackEval's pedestrian_summary.txt."""
    names = [f"CLR_{name}" if name in ("TP", "FP", "FN") else name for name in metrics]
    values = [f"{value:.0f}" if value.is_integer() else f"{100 * value:1.5g}" for value in metrics.values()]
    return f"{' '.join(names)}\n{' '.join(values)}\n"


@pytest.mark.parametrize("written", [as_log, as_summary, json.dumps])
def test_a_report_is_traced_to_its_rules(tmp_path, cli, written):
    files, stored = save_mot(tmp_path, STORED_SEEDS), read_json(REFERENCES)
    figures = {rules: stored[rules]["COMBINED_SEQ"]["pedestrian"] for rules in ("mot17", "mot20")}

    def diff(metrics, **options):
        return cb.diff(*files, task="track", reported=write(tmp_path / "report", written(metrics)), **options)

    for rules, metrics in figures.items():
        found = diff(metrics)
        assert (found.passed, found.against, found.metrics["IDSW"]["unexplained"]) == (True, rules, 0)
    found = diff(figures["mot20"], against="mot17")
    assert (found.passed, found.reported["fits"]) == (False, ["mot20"])
    off = figures["mot17"] | {"HOTA": figures["mot17"]["HOTA"] + 0.002}
    assert (diff(off, tolerance=0.003).passed, diff(off).reported["fits"]) == (True, [])
    printed = cli("diff", *files, "--task", "track", "--reported", tmp_path / "report")
    assert (printed.code, "+0.0020*" in printed.out) == (5, True)


def test_the_evaluation_that_fits_is_found_in_a_log_of_several(tmp_path):
    files, metrics = save_mot(tmp_path, STORED_SEEDS), read_json(REFERENCES)["mot17"]["COMBINED_SEQ"]["pedestrian"]
    log = write(tmp_path / "train.log", as_log(metrics) + "loss: 0.5\n" + as_log(metrics | {"IDSW": 1}))
    assert cb.diff(*files, task="track", reported=log).reported["evaluation"] == "evaluation 1 of 2"
    with pytest.raises(cb.InputError, match="has no metric that can be read, such as HOTA"):
        cb.diff(*files, task="track", reported={"coco/bbox_mAP": 0.4})
