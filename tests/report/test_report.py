"""What `report` writes, and what it refuses. The page in a browser is in test_page.py."""

import shutil
from pathlib import Path

import matplotlib as mpl
import pytest
from PIL import Image

import cocobridge as cb
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

STUDY = FIXTURES / "study"
GT, RCNN, YOLO = (
    STUDY / name
    for name in ("test.json", "detectron2/test/coco_instances_results.json", "ultralytics/test/predictions.json")
)
pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
BOX = (10, 10, 50, 50)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page():
    return Path("report.html").read_text(encoding="utf-8")


def test_several_runs_with_their_figures(cli):
    before = dict(mpl.rcParams)
    written = cli("report", GT, RCNN, YOLO, "--plots", "figures", "--resamples", 0, "--json").json
    expected = read_json(STUDY / "expected.json")["stats"]
    assert [list(run["metrics"].values()) for run in written["runs"]] == [
        pytest.approx(expected[name]["test"], abs=1e-12) for name in ("detectron2", "ultralytics")
    ]
    assert sorted(map(Path, written["plots"])) == sorted(Path("figures").iterdir())
    assert {"f1_by_threshold.png", "confusion_2_ultralytics.png"} < {Path(path).name for path in written["plots"]}
    assert all(len(Image.open(path).getcolors(2**24)) > 20 for path in written["plots"])
    assert dict(mpl.rcParams) == before


def test_records_are_one_run_and_a_dict_names_several():
    gt, found = dataset([obj(BOX)]), [det(BOX, 0.9)]
    assert cb.report(gt, found, output="report.html").runs[["name", "tp"]].to_numpy().tolist() == [["run", 1]]
    several = cb.report(gt, {"old": [], "new": found}, output="report.html", resamples=0)
    assert several.runs[["name", "fn"]].to_numpy().tolist() == [["old", 1], ["new", 0]]


def test_nothing_to_score_still_makes_a_page():
    assert cb.report(dataset([]), [], output="report.html").results["run"].metrics["AP"] is None
    assert "No image has an error." in page()


@pytest.mark.parametrize(("folder", "iou_type"), [("shapes", "segm"), ("poses", "keypoints")])
def test_masks_and_keypoints(cli, folder, iou_type):
    files = FIXTURES / folder / "gt.json", FIXTURES / folder / f"{iou_type}.json"
    assert cli("report", *files, "--iou-type", iou_type).code == 0
    assert f"<dd>{read_json(FIXTURES / folder / 'expected.json')['stats'][iou_type][0]:.3f}</dd>" in page()


def test_a_sidecar_tells_the_framework_and_the_budget_until_the_results_change():
    cb.convert(GT, RCNN, output="rcnn.json", training=STUDY / "detectron2", meta={"x_note": "<i>mine"})
    assert not cb.report(GT, "rcnn.json", output="report.html").warnings
    assert all(text in page() for text in ("those of detectron2", "iterations run", "&lt;i&gt;mine"))
    write_json(Path("rcnn.json"), read_json("rcnn.json")[1:])
    with pytest.warns(cb.InputWarning, match="has changed since"):
        cb.report(GT, "rcnn.json", output="report.html")
    assert "iterations run" not in page()


def test_against_for_each_run(cli):
    assert cli("report", GT, RCNN, YOLO, "--against", "voc07", "--against", "mmdet", "--resamples", 0).code == 0
    assert page().index("those of voc07") < page().index("those of mmdet")


def test_letters_that_no_font_has_are_a_warning_for_the_figures():
    with pytest.warns(cb.InputWarning, match="No font"):
        written = cb.report(dataset([obj(BOX)], ["\U00018b00"]), [det(BOX, 0.9)], output="report.html", plots="figures")
    assert written.plots


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("-o", "report.json"), "ends in .html"),
        (("-o", "log.html"), "would replace input"),
        (("--plots", "log.html"), "not a folder"),
        (("--against", "yolov0"), "no rules called"),
        (("--against", "mmdet", "--against", "voc12"), "2 times"),
        (("--resamples", "5"), "resamples is 5"),
    ],
)
def test_wrong_usage_writes_nothing(cli, words, said):
    shutil.copy(RCNN, "log.html")
    refused = cli("report", GT, "log.html", *words)
    assert (refused.code, said in refused.err) == (2, True)
    assert [path.read_bytes() for path in Path().iterdir()] == [RCNN.read_bytes()]
