import pandas as pd
import pytest

import cocobridge as cb
from cocobridge._geometry import geometry_named
from cocobridge._tasks.detection.benchmarks import benchmarks_for
from tests import synthetic
from tests.support import FIXTURES, SHARED, dataset, det, needs_shared, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

SHAPES = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"
COCO100 = SHARED / "frameworks/coco100"
KINDS = {"bbox": {}, "segm": {"masks": True}, "keypoints": {"keypoints": True}}


def assert_adds_up(entry):
    if None not in (entry["standard"], entry["framework"]):
        deltas = [cause["delta"] for cause in entry["causes"]]
        assert entry["standard"] + sum(deltas) == pytest.approx(entry["framework"], abs=1e-11)
        assert all(deltas)


def names_for(iou_type):
    """Some rules take only their own data set's classes or keypoints."""
    own = ("kitti", "bdd100k", "crowdpose")
    return [each.label for each in benchmarks_for(geometry_named(iou_type)) if each.family not in own]


@pytest.mark.parametrize(("iou_type", "against"), [(kind, name) for kind in KINDS for name in names_for(kind)])
def test_steps_lead_from_one_evaluation_to_the_other(iou_type, against):
    data = synthetic.dataset(3, images=20, **KINDS[iou_type])
    result = cb.diff(*data, against=against, iou_type=iou_type)
    for end, rules in (("standard", "coco"), ("framework", against)):
        figures = cb.evaluate(*data, iou_type=iou_type, rules=rules).metrics
        assert {name: result.metrics[name][end] for name in figures} == pytest.approx(figures, abs=1e-12)
    classes = [entry for one in result.to_dict()["per_class"] for entry in one["metrics"].values()]
    for entry in [*result.metrics.values(), *classes]:
        assert_adds_up(entry)


@needs_shared
@pytest.mark.parametrize("name", ["coco100", "indoor85", "cartucho85"])
def test_steps_add_up_on_public_data(name):
    folder = SHARED / "frameworks" / name
    gt, detections = read_json(folder / "gt.json"), read_json(folder / "detections.json")
    for against in names_for("bbox"):
        for entry in cb.diff(gt, detections, against=against).metrics.values():
            assert_adds_up(entry)


@needs_shared
def test_single_steps_equal_pycocotools_with_that_one_change():
    theirs = read_json(COCO100 / "pycocotools/expected.json")
    files = COCO100 / "gt.json", COCO100 / "detections.json"
    steps = cb.diff(*files, against="ultralytics").waterfall.set_index(["metric", "cause"])["value"]
    assert steps["AP", "crowds-dropped"] == pytest.approx(theirs["bbox_crowd_annotations_dropped"]["AP"], abs=1e-12)
    masks = cb.diff(*files, against="mmdet", iou_type="segm")
    assert masks.metrics["APs"]["standard"] == pytest.approx(theirs["segm_bbox_key_kept"]["APs"], abs=1e-12)
    after = masks.waterfall.set_index(["metric", "cause"])["value"]["APs", "mask-area"]
    assert after == pytest.approx(theirs["segm_bbox_key_removed"]["APs"], abs=1e-12)
    assert set(masks.flips.query("cause == 'mask-area'")["size"]) == {"small", "medium", "large"}


BOX = (0, 0, 100, 100)
CROWDED = (
    dataset([obj(BOX), obj((200, 0, 300, 300), iscrowd=1), obj(BOX, 2)], names=("=cat", "[bold]dog")),
    [det(BOX, 0.8), det((210, 10, 30, 30), 0.9), det(BOX, 0.7, 2)],
)


def test_drill_down_to_the_class_and_the_detection():
    result = cb.diff(*CROWDED, against="ultralytics")
    classes = result.per_class.query("metric == 'AP'").set_index("name")
    assert classes["crowds-dropped"].to_dict() == pytest.approx({"=cat": -0.5, "[bold]dog": 0})
    flips = result.flips
    assert flips.pop("iou_threshold").tolist() == [step / 100 for step in range(50, 100, 5)]
    assert flips.drop_duplicates().to_numpy().tolist() == [
        ["crowds-dropped", "all", "ignored", "false positive", 1, 1, "img1.jpg", "=cat", 0.9, 210, 10, 30, 30]
    ]


def test_detections_over_the_cap_flip():
    row = [(30 * i, 0, 20, 20) for i in range(3)]
    detections = [det(box, 0.9 - i / 10) for i, box in enumerate(row)]
    flips = cb.diff(dataset(map(obj, row)), detections, against="detectron2", max_dets=2).flips
    assert flips[["record", "before", "after"]].drop_duplicates().to_numpy().tolist() == [
        [2, "true positive", "over the cap"]
    ]


def test_nothing_differs(cli):
    result = cb.diff(*SHAPES, against="libreyolo")
    assert (len(result.waterfall), len(result.flips)) == (0, 0)
    assert "None of the differences in these rules changes" in cli("diff", *SHAPES, "--against", "libreyolo").out


def test_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    files = write_json(tmp_path / "gt.json", CROWDED[0]), write_json(tmp_path / "pred.json", CROWDED[1])
    words = "diff", *files, "--against", "ultralytics@8.4.36"
    ran = cli(*words, "--flips", tmp_path / "flips.csv", "--csv", tmp_path / "classes.csv")
    assert ran.code == 0
    assert "crowds-dropped -0.2500 -0.2500 -0.2500" in " ".join(ran.out.split())
    assert "[bold]dog" in ran.out
    assert max(map(len, ran.out.splitlines())) <= 80
    assert set(pd.read_csv(tmp_path / "flips.csv")["class"]) == {"'=cat"}
    assert "crowds-dropped" in pd.read_csv(tmp_path / "classes.csv")
    assert cli(*words, "--json").json == cb.diff(*files, against="ultralytics@8.4.36").to_dict()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--against", "yolo"], "no rules called"),
        (["--tolerance", "0.1"], "Add --reported"),
        (["--flips", "flips.csv"], "Add --against"),
        (["--against", "mmdet", "--flips", "a.csv", "--csv", "./a.csv"], "Give two names"),
        (["--against", "mmdet", "--flips", SHAPES[1]], "would replace input"),
        (["--reported", SHAPES[0], "--tolerance", "nan"], "from 0 to 1"),
    ],
)
def test_usage_errors(cli, words, message):
    ran = cli("diff", *SHAPES, *words)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
