"""Each finding is a note, a stop or a warning, and every command obeys that."""

import ast
import copy
import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._core import limits
from cocobridge._core.codes import CODES
from tests.scenes import reference
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
CASES = FIXTURES / "cases"
CORNERS = CASES / "boxes-xyxy/gt.json", CASES / "boxes-xyxy/dt.json"
BOX = (10, 10, 50, 50)


def files_of(case):
    return CASES / case / "gt.json", CASES / case / "dt.json"


def codes(findings):
    return [each.code for each in findings]


def pycocotools_ap(gt, results, **params):
    return reference(*(read_json(each) if isinstance(each, Path) else each for each in (gt, results)), **params).stats[
        0
    ]


def source_trees():
    paths = [path for path in Path(cb.__file__).parent.rglob("*.py") if path.name != "codes.py"]
    return [ast.parse(path.read_text(encoding="utf-8")) for path in paths]


def test_the_table_has_every_code_in_the_source_and_no_other():
    places = {"Finding": 0, "ImageFinding": 0, "Candidate": 0, "lost": 1}
    nodes = [node for tree in source_trees() for node in ast.walk(tree)]
    used = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if (place := places.get(getattr(call.func, "id", getattr(call.func, "attr", None)))) is not None:
            words = [call.args[place]] if len(call.args) > place else []
            words += [each for word in words if isinstance(word, ast.IfExp) for each in (word.body, word.orelse)]
            used |= {word.value for word in words if isinstance(word, ast.Constant) and word.value}
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    assert len(used) > 100
    assert used - CODES.keys() == {"clipped", "resized"}  # These only join the line that describes the input.
    assert CODES.keys() - texts == {"masks-lost", "keypoints-lost"}  # The writers put these two together.


COMMANDS = [
    ("evaluate", "--quiet", "--markdown"),
    ("evaluate", "--json", "--csv", "out.csv"),
    ("evaluate", "--rules", "detectron2", "--require", "AP<=0.9"),
    ("compare", CORNERS[1], "--json"),
    ("diff", "--against", "ultralytics"),
    ("errors", "--csv-dir", "out"),
    ("tune",),
    ("calibrate", "-o", "out.json"),
    ("audit", "-o", "out.json"),
    ("report", "-o", "out.html"),
    ("explore", "--no-browser"),
    ("convert", "-o", "out.json"),
]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: " ".join(map(str, words[:2]))[:20])
def test_a_stop_leaves_no_metrics_anywhere(cli, monkeypatch, tmp_path, words):
    monkeypatch.chdir(tmp_path)
    done = cli(words[0], *CORNERS, *words[1:])
    assert (done.code, done.out, list(tmp_path.iterdir())) == (4, "", [])
    assert "[box-format]" in done.err
    assert "--box-format xyxy" in done.err


def test_a_stop_has_its_code_and_fix_and_survives_pickling():
    with pytest.raises(cb.InputError, match="box_format='xyxy'") as stop:
        cb.evaluate(*CORNERS)
    error = pickle.loads(pickle.dumps(stop.value))
    assert (error.code, error.fix, str(error)) == ("box-format", {"box_format": "xyxy"}, str(stop.value))


@pytest.mark.parametrize("options", [{"allow": ["box-format"]}, {"allow": "box-format"}, {"box_format": "xywh"}])
def test_what_the_caller_states_wins(options):
    result = cb.evaluate(*CORNERS, **options)
    assert (codes(result.warnings), result.metrics["AP"]) == (["box-format"], pycocotools_ap(*CORNERS))


def test_a_code_that_does_not_exist_cannot_be_allowed(cli):
    done = cli("evaluate", *CORNERS, "--allow", "box-fromat")
    assert (done.code, "'box-format'" in done.err) == (2, True)


def as_corners(each):
    x, y, width, height = each["bbox"]
    return each | {"bbox": [x, y, x + width, y + height]}


FAULTS = {
    "corners": as_corners,
    "doubled frame": lambda each: each | {"bbox": np.multiply(each["bbox"], 2).tolist()},
    "fractions": lambda each: each | {"bbox": np.divide(each["bbox"], [640, 480] * 2).tolist()},
    "classes from 0": lambda each: each | {"category_id": each["category_id"] - 1},
    "classes permuted": lambda each: each | {"category_id": each["category_id"] % 3 + 1},
    "half the images": lambda each: each if each["image_id"] <= 20 else None,
}


def plain_scene(images=40):
    rng = np.random.default_rng(0)
    objects = [
        obj([*rng.uniform(0, 300, 2), *rng.uniform(40, 150, 2)], int(rng.integers(1, 4)), image)
        for image in range(1, images + 1)
        for _ in range(4)
    ]
    results = [
        det(np.add(each["bbox"], rng.uniform(-2, 2, 4)).tolist(), rng.random(), each["category_id"], each["image_id"])
        for each in objects
    ]
    return dataset(objects, ["cat", "x'$(y)'", "cow"], images), results


@pytest.mark.parametrize(
    "faults",
    [
        ("corners", "classes from 0"),
        ("corners", "doubled frame"),
        ("corners", "fractions"),
        ("fractions", "classes permuted"),
        ("corners", "half the images"),
        ("corners", "doubled frame", "classes permuted", "half the images"),
    ],
    ids=" and ".join,
)
def test_one_rerun_mends_several_faults(cli, tmp_path, faults):
    gt, clean = plain_scene()
    results = clean
    for fault in faults:
        results = list(filter(None, map(FAULTS[fault], results)))
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "dt.json", results)
    covered = sorted({each["image_id"] for each in results})
    expected = pycocotools_ap(gt, clean, imgIds=covered)
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(*files)
    assert cb.evaluate(*files, **stop.value.fix).metrics["AP"] == pytest.approx(expected, abs=1e-9)
    advice = cli("evaluate", *files).err.partition(". Nothing was scored")[0]
    flags = shlex.split(
        advice.rpartition("To fix all of these, pass " if "To fix all of these" in advice else "Pass ")[2]
    )
    assert cli("evaluate", *files, *flags, "--json", "--strict").json["metrics"]["AP"] == pytest.approx(expected)


def test_a_fix_keeps_the_callers_own_class_map():
    gt, clean = plain_scene()
    results = [*map(FAULTS["classes permuted"], clean), det(BOX, 0.1, 9)]
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(gt, results, class_map="9=")
    result = cb.evaluate(gt, results, **stop.value.fix)
    assert (result.warnings, result.metrics["AP"]) == ((), pycocotools_ap(gt, clean))


@pytest.mark.parametrize(
    ("case", "code", "switch"),
    [
        ("distributed-duplicates", "repeated-detections", "--no-drop-duplicates"),
        ("ignore-flag", "ignore-flag", "--no-use-ignore"),
        ("crowded-default-cap", "dense-scenes", "--max-dets=100"),
    ],
)
def test_a_note_passes_strict_and_can_be_switched_off(cli, case, code, switch):
    files = files_of(case)
    done = cli("evaluate", *files, "--strict", "--json")
    assert (done.code, [each["code"] for each in done.json["notes"]]) == (0, [code])
    assert f"note [{code}]" in done.err
    for flags in ([switch], ["--allow", code], ["--rules", "coco"], ["--rules", "detectron2"]):
        as_given = cli("evaluate", *files, *flags, "--json").json
        assert (as_given["metrics"]["AP"], as_given["notes"]) == (pycocotools_ap(*files), [])
    assert cb.diff(*files, against="detectron2").metrics["AP"]["framework"] == pycocotools_ap(*files)


def crowd_of(count):
    objects = [obj((40 * (n % 15), 40 * (n // 15), 30, 30)) for n in range(count)]
    return dataset(objects), [det(each["bbox"], 1 - n / 1000) for n, each in enumerate(objects)]


def test_the_cap_gives_way_only_to_the_ground_truth():
    dense, full = cb.evaluate(*crowd_of(101)), cb.evaluate(crowd_of(100)[0], crowd_of(150)[1])
    assert (dense.max_dets, dense.metrics["AP"]) == (None, pytest.approx(1))
    assert f"AP is {pycocotools_ap(*crowd_of(101)):.3f}" in dense.notes[0].message
    assert (full.max_dets, full.notes) == (100, ())


@pytest.mark.parametrize("case", ["crowded-default-cap", "ignore-flag"])
def test_a_baseline_keeps_the_reading_that_it_was_made_with(tmp_path, case):
    files, baseline = files_of(case), tmp_path / "baseline.json"
    saved = cb.evaluate(*files, rules="coco").to_dict()
    del saved["notes"]
    write_json(baseline, saved)
    result = cb.evaluate(*files, baseline=baseline, max_drop=0)
    assert (result.passed, result.metrics["AP"]) == (True, pycocotools_ap(*files))
    with pytest.raises(cb.InputError) as refusal:
        cb.assert_matches_baseline(cb.evaluate(*files), baseline)
    cb.assert_matches_baseline(cb.evaluate(*files, **refusal.value.fix), baseline)


def test_merged_spellings_keep_the_numbers_of_the_other_classes(tmp_path):
    boxes = [(10 + 70 * n, 10, 50, 50) for n in range(3)]
    gt = dataset([obj(box, n + 1) for n, box in enumerate(boxes)], ["Car", "car", "bus"])
    result = cb.evaluate(
        gt, [det(box, 0.9 - label / 10, label) for box, label in zip(boxes, (1, 1, 2), strict=True)], labels="index"
    )
    assert (result.per_class[["name", "tp"]].to_numpy().tolist(), result.warnings) == ([["Car", 2], ["bus", 1]], ())


def test_a_threshold_in_percent_keeps_the_scores_in_percent():
    gt, results = dataset([obj(BOX)]), [det(BOX, 90), det((200, 200, 50, 50), 30)]
    assert cb.evaluate(gt, results, score_threshold=50).fixed.micro == cb.evaluate(gt, results).fixed.micro
    assert (cb.evaluate(gt, results).fixed.micro.fp, cb.evaluate(gt, results, percent_scores=False).fixed.micro.fp) == (
        0,
        1,
    )


def test_a_model_that_repeats_one_box_is_not_taken_for_a_sampler():
    result = cb.evaluate(dataset([obj(BOX)]), [det(BOX, 0.9)] * 5)
    assert (result.fixed.micro.fp, result.notes) == (4, ())


def test_the_layout_of_plain_text_is_taken_from_decisive_evidence(tmp_path):
    """Near the origin, a corner and a size could also be two corners."""
    rng = np.random.default_rng(0)
    objects = [obj([*rng.uniform(40, 60, 2), *rng.uniform(61, 90, 2)], 1, image) for image in range(1, 21)]
    for each in objects:
        (tmp_path / f"img{each['image_id']}.txt").write_text(
            f"cat 0.{each['image_id'] + 50} {' '.join(map(str, each['bbox']))}\n"
        )
    result = cb.evaluate(dataset(objects, images=20), tmp_path)
    assert (result.metrics["AP"], codes(result.notes), result.warnings) == (pytest.approx(1), ["reading-chosen"], ())


@pytest.mark.parametrize("case", ["kitti-labels", "visdrone-text", "mot-text", "bdd-json", "crowdhuman-odgt"])
def test_another_benchmarks_files_say_that_they_get_cocos_rules(cli, monkeypatch, case):
    monkeypatch.chdir(FIXTURES / "exports" / case)
    assert "coco-rules" in [each["code"] for each in cli(*read_json("case.json")["args"], "--json").json["notes"]]


def test_sound_subsets_of_a_file_are_scored_and_shifted_ids_stop():
    gt, results = plain_scene()
    cut = gt | {"categories": gt["categories"][:2]}
    assert cb.evaluate(cut, results).metrics["AP"] == pycocotools_ap(cut, results)
    shifted = gt | {"annotations": [each | {"category_id": each["category_id"] - 1} for each in gt["annotations"]]}
    with pytest.raises(cb.InputError, match="mismatched-ids"):
        cb.evaluate(shifted, results)


def test_areas_in_another_unit_stop():
    gt, results = plain_scene()
    fractions = gt | {"annotations": [each | {"area": each["area"] / 640 / 480} for each in gt["annotations"]]}
    with pytest.raises(cb.InputError, match="wrong-areas") as stop:
        cb.evaluate(fractions, results)
    assert cb.evaluate(fractions, results, **stop.value.fix).metrics["APl"] == reference(gt, results).stats[5]


def shards(folder, *parts):
    folder.mkdir()
    for number, part in enumerate(parts):
        write_json(folder / f"{number}.json", part)
    return folder


@pytest.mark.parametrize("limit", [0, 2**30], ids=["past the limit", "at once"])
def test_shards_have_the_same_outcomes_whatever_their_size(monkeypatch, tmp_path, limit):
    monkeypatch.setattr(limits, "SHARD_BYTES_AT_ONCE", limit)
    monkeypatch.setattr("cocobridge._tasks.detection.large.plan.CHECKED_IMAGES", 20)
    gt, results = plain_scene()
    gt["annotations"][5]["ignore"] = 1
    clean = copy.deepcopy(gt)
    clean["annotations"][5]["iscrowd"] = 1
    percent = [each | {"score": 100 * each["score"]} for each in results]
    rounded = [each | {"score": each["score"] + 1e-4} for each in percent[8:12]]
    folder = shards(tmp_path / "a", [*percent[:80], *percent[40:44]], [*percent[80:120], *rounded, *percent[120:]])
    result = cb.evaluate(gt, folder)
    assert result.metrics["AP"] == pytest.approx(pycocotools_ap(clean, results), abs=1e-3)
    assert result.fixed.micro.tp == sum(each["score"] >= 0.5 for each in results[:5] + results[6:])
    assert ({*codes(result.notes)}, result.fixed.micro.fp) == (
        {"ignore-flag", "percent-scores", "repeated-detections"},
        0,
    )
    with pytest.raises(cb.InputError, match="box-format"):
        cb.evaluate(gt, shards(tmp_path / "b", *(list(map(as_corners, part)) for part in (results[:80], results[80:]))))
    with pytest.raises(cb.InputError, match="shards-overlap"):
        cb.evaluate(gt, shards(tmp_path / "c", results, [each | {"score": each["score"] / 2} for each in results]))
    dense = cb.evaluate(crowd_of(150)[0], shards(tmp_path / "d", crowd_of(150)[1][:70], crowd_of(150)[1][70:]))
    assert dense.metrics["AP"] == pytest.approx(1)
    assert f"AP is {pycocotools_ap(*crowd_of(150)):.3f}" in dense.notes[0].message


def epoch(evaluator, gt, results, as_xyxy=as_corners):
    evaluator.reset()
    for image in gt["images"]:
        own = [as_xyxy(each) for each in results if each["image_id"] == image["id"]]
        columns = {"boxes": "bbox", "scores": "score", "labels": "category_id"}
        found = {name: [each[key] for each in own] for name, key in columns.items()}
        evaluator.update([found], image_ids=[image["id"]])
    return evaluator.compute()


def test_once_an_evaluators_reading_is_confirmed_a_later_epoch_only_warns():
    gt, results = plain_scene()
    permuted, evaluator = list(map(FAULTS["classes permuted"], results)), cb.Evaluator(gt)
    assert epoch(evaluator, gt, [each | {"bbox": [0, 0, 5, 5]} for each in results]).metrics["AP"] == 0
    with pytest.raises(cb.InputError, match="class-mapping"):
        epoch(evaluator, gt, permuted)
    assert epoch(evaluator, gt, results).metrics["AP"] == pytest.approx(pycocotools_ap(gt, results))
    assert codes(epoch(pickle.loads(pickle.dumps(evaluator)), gt, permuted).warnings) == ["class-mapping"]


def test_runs_keeps_the_row_of_a_run_that_stops(tmp_path):
    gt, results = plain_scene()
    gt = write_json(tmp_path / "gt.json", gt)
    cb.convert(gt, results, output=tmp_path / "runs/good.json")
    cb.convert(gt, list(map(as_corners, results)), output=tmp_path / "runs/bad.json", allow=["box-format"])
    found = cb.runs(tmp_path / "runs")
    assert [(row["name"], row["metrics"] is None) for row in found.to_dict()["runs"]] == [
        ("bad", True),
        ("good", False),
    ]
    assert "box-format" in found.warnings[0].message


def test_val_saves_its_predictions_before_it_stops(tmp_path):
    gt, results = plain_scene(images=12)
    for image in gt["images"]:
        Image.new("L", (640, 480), 20 * image["id"]).save(tmp_path / image["file_name"])
    data, output, calls = write_json(tmp_path / "gt.json", gt), tmp_path / "run.json", []

    def model(image):
        calls.append(round(image.getpixel((0, 0))[0] / 20))
        own = [as_corners(each) for each in results if each["image_id"] == calls[-1]]
        labels = [each["category_id"] % 3 + 1 for each in own]
        return {"boxes": [each["bbox"] for each in own], "scores": [each["score"] for each in own], "labels": labels}

    with pytest.raises(cb.InputError, match=r"saved in .*run\.json.*class-mapping") as stop:
        cb.val(model, data, output=output, batch=1)
    assert (len(read_json(output)), len(calls)) == (len(results), 12)
    again = cb.val(model, data, output=output, batch=1, **stop.value.fix)
    assert again.metrics["AP"] == pytest.approx(pycocotools_ap(gt, results))
    assert len(calls) < 24


def without_sizes(gt):
    return gt | {"images": [{"id": each["id"], "file_name": each["file_name"]} for each in gt["images"]]}


@pytest.mark.parametrize(("fault", "code"), [("fractions", "relative-boxes"), ("doubled frame", "resized-frame")])
def test_another_unit_stops_although_the_sizes_of_the_images_are_unknown(fault, code):
    gt, results = plain_scene()
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(without_sizes(gt), list(map(FAULTS[fault], results)))
    assert stop.value.code == code


def test_a_result_at_chance_gets_a_warning():
    gt, results = plain_scene()
    rng = np.random.default_rng(1)
    noise = [each | {"bbox": [*rng.uniform(0, 300, 2), *rng.uniform(40, 150, 2)]} for each in results]
    assert codes(cb.evaluate(gt, noise).warnings) == ["at-chance"]


def test_a_forgotten_letterbox_stops_and_a_wrong_one_warns():
    gt, results = plain_scene()
    padded = [each | {"bbox": np.add(each["bbox"], [0, 80, 0, 0]).tolist()} for each in results]
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(gt, padded, input_size="640x640")
    mended = cb.evaluate(gt, padded, input_size="640x640", **stop.value.fix)
    assert mended.metrics["AP"] == pytest.approx(pycocotools_ap(gt, results))
    assert codes(cb.evaluate(gt, padded, input_size="640x640", letterbox="corner").warnings) == ["resized-frame"]


@pytest.mark.parametrize(("score", "images"), [(1, 40), (1, 25), (0.999, 40)])
def test_labels_among_the_predictions_stop(score, images):
    gt, results = plain_scene()
    results = [each | {"score": 0.9 * each["score"]} for each in results]
    labels = [det(each["bbox"], score, each["category_id"], each["image_id"]) for each in gt["annotations"]]
    mixed = sorted(results + labels[: 4 * images], key=lambda each: each["image_id"])
    with pytest.raises(cb.InputError, match="copied-labels"):
        cb.evaluate(gt, mixed, require="AP>=0.9")


def test_a_second_run_in_one_list_stops_and_a_samplers_rounded_repeat_counts_once():
    gt, results = plain_scene()
    again = [each | {"score": each["score"] * 0.999, "bbox": np.add(each["bbox"], 0.1).tolist()} for each in results]
    with pytest.raises(cb.InputError, match=r"appended-runs.*record 161"):
        cb.evaluate(gt, results + again)
    padded = cb.evaluate(gt, results + again[:8])
    assert (codes(padded.notes), padded.metrics["AP"]) == (["repeated-detections"], pycocotools_ap(gt, results))
    by_class = sorted(results, key=lambda each: each["category_id"])
    assert cb.evaluate(gt, by_class).metrics["AP"] == pycocotools_ap(gt, by_class)


def test_one_rerun_mends_several_inputs(cli, tmp_path):
    gt, results = plain_scene()
    runs = {"good": results, **{name: list(map(FAULTS[name], results)) for name in ("corners", "classes permuted")}}
    with pytest.raises(cb.InputError) as stop:
        cb.compare(gt, runs, resamples=0, run_options={"corners": {"score_threshold": 0.3}})
    compared = cb.compare(gt, runs, resamples=0, **stop.value.fix)
    assert compared.runs["AP"].tolist() == pytest.approx([pycocotools_ap(gt, results)] * 3)
    assert compared.results["corners"].fixed.score_threshold == 0.3
    words = ["compare", *(write_json(tmp_path / f"{n}.json", each) for n, each in enumerate([gt, *runs.values()]))]
    flags = shlex.split(cli(*words).err.rpartition("options, pass ")[2].strip().removesuffix("."))
    assert cli(*words, *flags, "--resamples", 0, "--strict").code == 0
    with pytest.raises(cb.InputError) as stop:
        cb.tune(gt, results, apply=(gt, runs["corners"]))
    tuned = cb.tune(gt, results, apply=(gt, runs["corners"]), **stop.value.fix)
    assert tuned.test.micro == tuned.validation.micro


def test_the_report_shows_the_notes_and_the_rules_that_were_followed(tmp_path):
    page = cb.report(*files_of("ignore-flag"), output=tmp_path / "report.html", resamples=0).output.read_text("utf-8")
    assert ("by coco rules" in page, "<code>ignore-flag</code>" in page) == (True, True)
