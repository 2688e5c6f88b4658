import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from cocobridge._runs.names import run_names
from tests import synthetic
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT = synthetic.ground_truth(1, images=40)
WEAK, TWIN, STRONG = (synthetic.detections(GT, seed, quality=q) for seed, q in ((1, 0.5), (2, 0.5), (3, 0.9)))
STUDY = FIXTURES / "study"


def box(index, shift=0):
    return (50 * index + shift, 0, 40, 40)


def verdicts(compared, run):
    return compared.differences.query("run == @run").set_index("metric")["verdict"][["AP", "f1"]].tolist()


def test_verdicts():
    compared = cb.compare(GT, {"weak": WEAK, "copy": WEAK, "twin": TWIN, "strong": STRONG, "none": []}, resamples=200)
    assert verdicts(compared, "copy") == ["same"] * 2
    assert verdicts(compared, "twin") == ["no clear difference"] * 2
    assert verdicts(compared, "strong") == ["better"] * 2
    assert verdicts(compared, "none") == ["worse"] * 2
    assert compared.per_class.query("name == 'hexagon' and metric == 'AP'")["verdict"].tolist() == ["undefined"] * 4
    assert compared.runs["AP"].tolist() == [
        cb.evaluate(GT, run).metrics["AP"] for run in (WEAK, WEAK, TWIN, STRONG, [])
    ]


def test_ground_truth_without_objects(cli, tmp_path):
    contents = {"gt": dataset([]), "quiet": [], "noisy": hits(2)}
    files = [write_json(tmp_path / f"{name}.json", content) for name, content in contents.items()]
    rows = cli("compare", *files, "--resamples", 100, "--json").json["differences"]
    assert {row["verdict"] for row in rows if row["metric"] not in ("MAE", "RMSE", "bias")} == {"undefined"}
    assert cli("compare", *files, "--resamples", 100, "--max-drop", 0.1, "--csv-dir", tmp_path / "out").code == 5


def test_the_seed_alone_decides_the_resamples():
    def interval(runs, seed):
        return cb.compare(GT, runs, resamples=100, seed=seed).differences.loc[0, ["low", "high"]].tolist()

    assert interval([WEAK, TWIN], 1) == interval([WEAK, TWIN, STRONG], 1) != interval([WEAK, TWIN], 2)


def test_objects_that_one_run_finds_and_the_other_misses():
    gt = dataset([*(obj(box(i)) for i in range(5)), obj(box(5), iscrowd=1)])
    old = [det(box(0), 0.9), det(box(1), 0.7), det(box(2), 0.8), det(box(5), 0.9)]
    new = [det(box(0), 0.9), det(box(1), 0.2), det(box(3), 0.6)]
    compared = cb.compare(gt, {"old": old, "new": new}, resamples=0).to_dict()
    assert compared["objects"] == [{"run": "new", "both": 1, "gained": 1, "lost": 2, "neither": 1}]
    assert [(row["change"], row["x"], row["baseline_score"], row["score"]) for row in compared["changed_objects"]] == [
        ("lost", 100, 0.8, None),
        ("lost", 50, 0.7, 0.2),
        ("gained", 150, None, 0.6),
    ]


CATS = [obj(box(i)) for i in range(4)]


def hits(count, score=0.9, shift=0):
    return [det(box(i, shift), score) for i in range(count)]


@pytest.mark.parametrize(
    ("cause", "objects", "by_ap", "by_f1"),
    [
        ("score-threshold", CATS, hits(4, score=0.3), hits(3)),
        ("localisation", CATS, hits(3), hits(4, shift=10)),
        ("classes", [*CATS, obj(box(4), 2)], [*hits(1), det(box(4), 0.9, 2)], hits(4)),
        ("whole-curve", CATS, [*hits(2), *[det(box(9), 0.2)] * 6, det(box(2), 0.1)], [det(box(9), 0.95), *hits(3)]),
    ],
)
def test_why_ap_and_f1_rank_differently(cause, objects, by_ap, by_f1):
    for runs in ({"a": by_ap, "f": by_f1}, {"f": by_f1, "a": by_ap}):
        (finding,) = cb.compare(dataset(objects), runs, resamples=0).findings
        assert (finding["code"], finding["runs"], finding["cause"]) == ("ranking-differs", ["a", "f"], cause)


def test_a_threshold_per_run_removes_the_disagreement():
    runs = {"shy": hits(4, score=0.3), "bold": hits(3)}
    compared = cb.compare(dataset(CATS), runs, resamples=0, run_options={"shy": {"score_threshold": 0.3}})
    assert (compared.runs["f1"].tolist(), compared.findings) == ([1, 6 / 7], ())


@pytest.mark.parametrize(
    ("images", "listed", "recalls"),
    [
        (range(1, 7), None, [1, 1]),  # It was run on half of the first run's images.
        (range(2, 13), None, [1, 11 / 12]),  # It found nothing on one.
        (range(1, 4), [1, 2, 3, 4], [1, 3 / 4]),  # Its list of images says which is which.
    ],
)
def test_predicted_images_are_those_that_all_runs_cover(images, listed, recalls):
    gt = dataset([obj(box(n), image=image) for image in range(1, 21) for n in range(4)], images=20)
    runs = [
        [det(box(n), 0.9 - n / 10, image=image) for image in each for n in range(4)] for each in (range(1, 13), images)
    ]
    compared = cb.compare(gt, runs, images="predicted", resamples=0, run_options=[{}, {"image_list": listed}])
    assert compared.runs["recall"].tolist() == recalls
    assert [note.code for note in compared.notes] == ["common-images"]


def test_warnings_name_their_run():
    with pytest.warns(cb.InputWarning, match="empty: .*no detections"):
        cb.compare(GT, {"weak": WEAK, "empty": []}, resamples=0)


def test_a_fault_of_the_ground_truth_is_said_once():
    compared = cb.compare(dataset([*CATS, obj(box(5), image=9)]), [hits(3), hits(4)], resamples=0)
    assert [warning.code for warning in compared.warnings].count("unlisted-image") == 1


def test_an_error_names_its_run_and_how_to_give_it_an_option():
    with pytest.raises(cb.InputError, match=r"^hf: .*`image_list`.*pass run_options="):
        cb.compare(GT, {"weak": WEAK, "hf": STUDY / "huggingface/test/post_process_object_detection.json"})


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        (["out/a.json", "out/b.json"], ["a.json", "b.json"]),
        (["runs/a/test/p.json", "runs/b/test/q.json"], ["a", "b"]),
        (["a/1/p.json", "a/2/p.json", "b/p.json"], ["a/1", "a/2", "b"]),
        (["a/labels", "a/labels/p.json"], ["a", "p.json"]),
        (["p.json", "p.json", []], ["p.json 1", "p.json 2", "run 3"]),
    ],
)
def test_names(runs, names):
    assert run_names(runs) == names


def test_three_frameworks_on_the_command_line(cli, tmp_path):
    hf = STUDY / "huggingface" / "test"
    words = [STUDY / "test.json", STUDY / "detectron2/test/coco_instances_results.json"]
    words += [
        STUDY / "ultralytics/test/predictions.json",
        hf / "post_process_object_detection.json",
        "--resamples",
        100,
    ]
    words += ["--set", f"3:image-list={hf / 'file_names.json'}", "--set", f"huggingface:names={hf / 'id2label.json'}"]
    compared = cli("compare", *words, "--json").json
    expected = read_json(STUDY / "expected.json")["stats"]
    assert {run["name"]: run["metrics"]["AP"] for run in compared["runs"]} == pytest.approx(
        {name: expected[name]["test"][0] for name in ("detectron2", "ultralytics", "huggingface")}, abs=1e-12
    )
    assert (compared["findings"][0]["runs"], compared["findings"][0]["cause"]) == (
        ["ultralytics", "detectron2"],
        "score-threshold",
    )
    done = cli("compare", *words, "--set", "1:name=[red]d2", "--csv-dir", tmp_path)
    assert "ultralytics against [red]d2" in done.out
    assert max(map(len, done.out.splitlines())) <= 80
    assert len(pd.read_csv(tmp_path / "changed_objects.csv")) == len(compared["changed_objects"])


@pytest.fixture
def files(tmp_path):
    """From the first run to the second, recall falls by 0.25, AP by 25/101 and F1 by 1/7."""
    contents = {"gt": dataset(CATS), "four": hits(4), "three": hits(3)}
    return [write_json(tmp_path / f"{name}.json", content) for name, content in contents.items()]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ([], 0),
        (["--max-drop", 0.2], 5),
        (["--max-drop", 0.25], 0),
        (["--max-drop", 0.2, "--gate", "F1"], 0),
        (["--max-drop", 0.25, "--gate", "recall"], 0),
        (["--max-drop", 0.3, "--set", "2:score-threshold=0.95"], 5),
        (["--max-drop", 0.9, "--set", "2:score-threshold=0.95", "--gate", "precision"], 5),
    ],
)
def test_max_drop(cli, files, flags, code):
    done = cli("compare", *files, "--resamples", 0, *flags, "--json")
    assert (done.code, done.json["passed"], "regression:" in done.err) == (code, not code, bool(code))


@pytest.mark.parametrize(
    "flags",
    [
        ["--max-drop", 5],
        ["--max-drop", 0.1, "--gate", "mAP"],
        ["--resamples", 3],
        ["--seed", -1],
        ["--set", "3:labels=ids"],
        ["--set", "2:lables=ids"],
        ["--set", "2:labels=names"],
        ["--set", "2:gt-format=voc"],
        ["--set", "2:name=four.json"],
    ],
)
def test_bad_options(cli, files, flags):
    done = cli("compare", *files, *flags)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)


def test_a_run_called_by_a_number_is_set_by_its_name(cli, tmp_path):
    for fold in "21":
        (tmp_path / fold).mkdir()
        write_json(tmp_path / fold / "results.json", WEAK)
    files = write_json(tmp_path / "gt.json", GT), tmp_path / "2/results.json", tmp_path / "1/results.json"
    found = cli("compare", *files, "--set", "1:name=one", "--resamples", 0, "--json").json
    assert [run["name"] for run in found["runs"]] == ["2", "one"]


def test_the_advice_for_one_of_two_numbered_folds_reaches_that_fold(cli, tmp_path):
    corners = [each | {"bbox": [x, y, x + w, y + h]} for each in STRONG for x, y, w, h in [each["bbox"]]]
    files = [write_json(tmp_path / "gt.json", GT)]
    for fold, found in enumerate((corners, STRONG)):
        (tmp_path / str(fold)).mkdir()
        files.append(write_json(tmp_path / f"{fold}/results.json", found))
    advice = cli("compare", *files).err.rpartition("options, pass ")[2].strip().removesuffix(".").split()
    first, second = cli("compare", *files, *advice, "--resamples", 0, "--json").json["runs"]
    assert first["metrics"] == pytest.approx(second["metrics"])


def test_a_position_is_not_mistaken_for_the_folder_of_a_run_with_another_name(cli, tmp_path):
    files = [write_json(tmp_path / "gt.json", GT)]
    for folder, name in (("2", "a.json"), ("1", "b.json")):
        (tmp_path / folder).mkdir()
        files.append(write_json(tmp_path / folder / name, WEAK))
    found = cli("compare", *files, "--set", "1:name=first", "--resamples", 0, "--json").json
    assert [run["name"] for run in found["runs"]] == ["first", "b.json"]


@pytest.mark.parametrize("options", [{"resamples": 1e3}, {"seed": None}, {"seed": 0.5}, {"run_options": [None, {}]}])
def test_arguments_of_the_wrong_type_are_named(options):
    with pytest.raises(cb.OptionError, match=next(iter(options))):
        cb.compare(GT, [WEAK, TWIN], **options)


def test_a_field_that_is_given_twice_is_sliced_once():
    compared = cb.compare(dataset([obj(box(0))]), [[det(box(0), 0.9)]] * 2, by=["class", "class"], resamples=0)
    assert compared.slices.query("metric == 'AP'")["value"].tolist() == ["cat"]


def test_numpy_numbers_as_options_reach_the_json():
    assert '"seed": 3' in cb.compare(GT, [WEAK, TWIN], resamples=np.int64(100), seed=np.int64(3)).to_json()


def test_a_false_positive_without_width_is_the_same_in_a_copy_of_the_run():
    found = [det(box(0), 0.9), det((300, 300, 0, 20), 0.9)]
    assert cb.compare(dataset([obj(box(0))]), {"run": found, "copy": found}, resamples=0).per_image.empty
