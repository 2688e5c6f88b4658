"""`merge`, `class_agnostic`, `iou_thresholds` and `size_limits` in detection, against pycocotools."""

import numpy as np
import pytest
from hypothesis import given, settings

import cocobridge as cb
from cocobridge._core.codes import STOPS
from tests import scenes, synthetic
from tests.support import FIXTURES, dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT, FOUND = synthetic.dataset(1, images=20)
FILES = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"
GRID = {"iou_thresholds": "0.5,0.25", "size_limits": (40, 64)}
PARAMS = {"iouThrs": np.array([0.25, 0.5]), "areaRng": [[0, 1e10], [0, 40**2], [40**2, 64**2], [64**2, 1e10]]}
AS_GIVEN = {"allow": STOPS, "rules": "coco"}


def assert_as_pycocotools(result, gt, found, iou_type="bbox", **params):
    stats = scenes.reference(gt, found, iou_type, **params).stats
    assert [-1 if each is None else each for each in result.metrics.values()] == pytest.approx(
        stats.tolist(), abs=1e-12
    )


def relabelled(rows, new):
    return [each | {"category_id": new.get(each["category_id"], each["category_id"])} for each in rows]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_other_grids(iou_type):
    gt, found = synthetic.dataset(2, masks=iou_type == "segm", keypoints=iou_type == "keypoints")
    sizes = [each for row, each in enumerate(PARAMS["areaRng"]) if (iou_type, row) != ("keypoints", 1)]
    assert_as_pycocotools(
        cb.evaluate(gt, found, iou_type=iou_type, **GRID), gt, found, iou_type, **PARAMS | {"areaRng": sizes}
    )


@settings(max_examples=40)
@given(scenes.scenes(iou_types=("bbox",), id_traps=False))
def test_class_agnostic_breaks_ties_as_pycocotools_does(scene):
    _, gt, found, _ = scene
    assert_as_pycocotools(cb.evaluate(gt, found, class_agnostic=True, **AS_GIVEN), gt, found, useCats=0)


@pytest.mark.parametrize(
    "merge",
    ["circle,triangle=round", ["2=round", "Triangle=round"], {"round": ["circle", 7]}, {"circle": "round", 7: "round"}],
)
def test_merged_classes_are_one_on_both_sides(merge):
    result = cb.evaluate(GT, FOUND, merge=merge)
    assert_as_pycocotools(
        result, GT | {"annotations": relabelled(GT["annotations"], {7: 2})}, relabelled(FOUND, {7: 2})
    )
    assert result.per_class[["id", "name"]].to_numpy().tolist() == [
        [2, "round"],
        [4, "diamond"],
        [9, "hexagon"],
        [12, "star"],
    ]


def test_predictions_may_name_the_merged_class_or_any_class():
    gt = dataset([obj((0, 0, 10, 10), 1), obj((20, 0, 10, 10), 2)], names=("car", "bus"))
    found = [det((x, 0, 10, 10.5), 0.9 - x / 99, "vehicle") for x in (0, 20)]
    for options in ({"merge": "car,bus=vehicle", "score_threshold": {"vehicle": 0.1}}, {"class_agnostic": True}):
        assert cb.evaluate(gt, found, **options).fixed.micro.f1 == 1
        evaluator = cb.Evaluator(gt, **options)
        evaluator.update(
            [{"boxes": [[0, 0, 10, 11], [20, 0, 30, 11]], "scores": [0.9, 0.8], "labels": [2, 1]}], image_ids=[1]
        )
        assert evaluator.compute().fixed.micro.f1 == 1
    assert cb.evaluate(gt, relabelled(found, {"vehicle": 1}), merge="bus=car").per_class["recall"].tolist() == [1]


def test_a_framework_or_another_backend_follows():
    expected = cb.evaluate(GT, FOUND, merge="circle=star", **GRID).metrics
    for more in ({"backend": "pycocotools"}, {"rules": "detectron2"}, {"rules": "mmdet"}):
        assert cb.evaluate(GT, FOUND, merge="circle=star", **GRID, **more).metrics["AP"] == pytest.approx(
            expected["AP"]
        )


def test_every_command_follows(tmp_path):
    options = {"merge": "circle,star=other", "score_threshold": 0.4}
    expected = cb.evaluate(*FILES, **options, **GRID)
    cb.convert(*FILES, output=tmp_path / "runs/a.json")
    several = (
        cb.compare(FILES[0], {"a": FILES[1], "b": FILES[1]}, resamples=100, **options, **GRID),
        cb.runs(tmp_path / "runs", **options, **GRID),
        cb.report(*FILES, output=tmp_path / "a.html", **options, **GRID),
    )
    assert [next(iter(each.results.values())).metrics for each in several] == [expected.metrics] * 3
    assert cb.errors(*FILES, **options, **GRID).fixed == expected.fixed
    tuned = cb.tune(*FILES, merge=options["merge"], per_class=True)
    assert tuned.validation == cb.evaluate(*FILES, **options | {"score_threshold": tuned.score_threshold}).fixed
    cb.calibrate(*FILES, class_agnostic=True, output=tmp_path / "calibrated.json")
    assert cb.evaluate(FILES[0], tmp_path / "calibrated.json").metrics == cb.evaluate(*FILES).metrics


def test_slices_by_size_follow_the_limits():
    slices = cb.evaluate(GT, FOUND, size_limits="40,64", by="size", resamples=0).slices
    sides = np.sqrt([each["area"] for each in GT["annotations"] if not each["iscrowd"]])
    assert slices["objects"].tolist() == np.histogram(sides, [0, 40, 64, 1e5])[0].tolist()


@pytest.mark.parametrize("words", [["evaluate", *FILES], ["compare", *FILES, FILES[1], "--resamples", 0]])
def test_the_tables_say_when_a_grid_is_not_cocos(cli, words):
    for more in ([], ["--markdown"], ["--latex"]):
        out = cli(*words, *more, "--iou-thresholds", "0.25,0.5", "--size-limits", "16,64").out
        assert out.count("AP at IoU 0.25,0.5 and sizes split at 16 and 64 pixels") >= 2
    usual = ",".join(str(each / 100) for each in range(50, 100, 5))
    assert cli(*words, "--iou-thresholds", usual, "--size-limits", "32,96", "--json").out == cli(*words, "--json").out


@pytest.mark.parametrize(
    "options", [{"merge": "circle=star"}, {"class_agnostic": True}, {"iou_thresholds": [0.3]}, {"size_limits": [9, 99]}]
)
def test_a_baseline_records_them(options, tmp_path):
    plain, changed = cb.evaluate(*FILES), cb.evaluate(*FILES, **options)
    baseline = write_json(tmp_path / "saved.json", changed.to_dict())
    assert cb.evaluate(*FILES, **options, baseline=baseline, max_drop=0).passed
    for result, saved in ((plain, baseline), (changed, FIXTURES / "stored/result-v1-bbox.json")):
        with pytest.raises(cb.InputError, match=f"other settings.*{next(iter(options))}"):
            cb.assert_matches_baseline(result, saved)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--merge", "circle,sqare=x"], "'sqare'"),
        (["--merge", "circle,star"], "'circle,star'"),
        (["--merge", "circle="], "'circle='"),
        (["--merge", "circle=a", "--merge", "circle=b"], "'circle'"),
        (["--merge", "circle=star", "--class-agnostic"], "--merge"),
        (["--iou-thresholds", ""], "''"),
        (["--iou-thresholds", "0.5,50"], "50"),
        (["--iou-thresholds", "0.5,nan"], "nan"),
        (["--iou-thresholds", "0.5,0.5"], "0.5,0.5"),
        (["--size-limits", "64,16"], "64,16"),
        (["--size-limits", "16"], "16"),
        *((["--iou-thresholds", "0.3", "--rules", rules], rules) for rules in ("voc07", "ultralytics", "crowdhuman")),
        (["--size-limits", "16,64", "--rules", "voc12"], "voc12"),
        (["--class-agnostic", "--rules", "lvis"], "lvis"),
    ],
)
def test_wrong_usage_names_the_value(cli, words, named):
    outcome = cli("evaluate", *FILES, *words)
    assert outcome.code == 2
    assert named in outcome.err


def test_the_note_says_what_differs_from_coco():
    def note(**options):
        return next(each.message for each in cb.evaluate(*FILES, **options).notes if each.code == "other-grid")

    thresholds, sizes = note(iou_thresholds="0.25,0.5"), note(size_limits="16,64")
    assert ("IoU thresholds 0.25,0.5" in thresholds, "sizes" in thresholds) == (True, False)
    assert ("split at 16 and 64 pixels" in sizes, "IoU" in sizes) == (True, False)
