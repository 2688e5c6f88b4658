"""What `report` writes, and what it refuses. The page in a browser is in test_page.py."""

import io
import re
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._report.charts import Lines
from cocobridge._report.figures import save_charts
from cocobridge._report.png import to_png
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.examples import example_images
from cocobridge._tasks.detection.loading import load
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


def test_the_tables_name_iou_thresholds_that_are_not_cocos():
    cb.report(GT, [RCNN, YOLO], output="report.html", iou_thresholds=[0.3], resamples=0)
    titles = re.findall(r"<h[24]>(\w+)[^<]* \(AP at IoU 0\.3\)</h", page())
    assert titles == ["Differences", "Differences", "All", "Classes", "Slices"]


def test_several_runs_with_their_plots(cli, monkeypatch):
    drawn = {}

    def draw_one_of_each_kind(chart, path):
        if chart.kind in drawn:
            path.write_bytes(drawn[chart.kind])
            return set()
        missing = to_png(chart, path)
        drawn[chart.kind] = path.read_bytes()
        return missing

    monkeypatch.setattr("cocobridge._report.png.to_png", draw_one_of_each_kind)
    written = cli("report", GT, RCNN, YOLO, "--plots", "figures", "--resamples", 0, "--json").json
    expected = read_json(STUDY / "expected.json")["stats"]
    assert [list(run["metrics"].values()) for run in written["runs"]] == [
        pytest.approx(expected[name]["test"], abs=1e-12) for name in ("detectron2", "ultralytics")
    ]
    assert sorted(map(Path, written["plots"])) == sorted(Path("figures").iterdir())
    assert {"f1_by_threshold.png", "confusion_2_ultralytics.png"} < {Path(path).name for path in written["plots"]}
    assert [len(Image.open(io.BytesIO(each)).getcolors(2**24)) > 20 for each in drawn.values()] == [True] * 4


def test_threads_leave_matplotlibs_settings_alone():
    def draw(number):
        to_png(Lines(name="", title="$a_$", lines=[], across="x", up="y"), Path(f"{number}.png"))

    before, seen = dict(mpl.rcParams), []
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(draw, number) for number in range(2)]
        while wait(jobs, 0.02).not_done:
            seen.append(dict(mpl.rcParams))
    assert [job.result() for job in jobs] == [None, None]
    assert all(each == before for each in (*seen, dict(mpl.rcParams)))


def test_live_runs_in_a_list_are_told_to_be_a_dict():
    with pytest.raises(cb.InputError, match="Give several runs as a dict by name"):
        cb.report(dataset([obj(BOX)]), [[det(BOX, 0.9)], [det(BOX, 0.8)]], output="report.html")


def test_under_vocs_rules_the_page_has_vocs_metrics():
    boxes = [(60 * i, 0, 50, 50) for i in range(4)]
    gt = dataset([*map(obj, boxes), obj((0, 99, 50, 50), iscrowd=1)])
    cb.report(gt, [det(boxes[0], 0.9), det(boxes[1], 0.1)], output="report.html", rules="voc07")
    assert "<dt>AP50</dt><dd>0.545</dd>" in page()  # 6 of the 11 points are at a recall of 0.5 or less.
    assert all(text in page() for text in ("AP50 per class", "those of voc07", "4 objects to find", "Of its 5 annot"))
    assert not any(text in page() for text in ("<dt>AP</dt>", "APs"))
    assert re.search(r"missed</a>.*?<small>3<.*?under threshold</a>.*?<small>1<", page(), re.DOTALL)


def test_records_are_one_run_and_a_dict_names_several():
    gt, found = dataset([obj(BOX)]), [det(BOX, 0.9)]
    assert cb.report(gt, found, output="report.html").runs[["name", "tp"]].to_numpy().tolist() == [["run", 1]]
    several = cb.report(gt, {"old": [], "new": found}, output="report.html", resamples=0)
    assert several.runs[["name", "fn"]].to_numpy().tolist() == [["old", 1], ["new", 0]]


def test_nothing_to_score_still_makes_a_page():
    assert cb.report(dataset([]), [], output="report.html").results["run"].metrics["AP"] is None
    assert "No label looks wrong." in page()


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


def test_letters_that_no_font_has_are_a_warning_for_the_plots():
    chart = Lines(name="a", title="Größe \U00018b00", lines=[], across="x", up="y")
    (path,), (warning,) = save_charts("figures", {"a": chart}, {})
    assert (path.is_file(), warning.code, "lack the characters \U00018b00, so" in warning.message) == (
        True,
        "font-missing",
        True,
    )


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


def test_the_sample_has_every_class_with_errors_and_the_top_confusions():
    """Each class has one miss, in an image of its own; the crowded images, which have most errors, hold none."""
    names = [f"class {number}" for number in range(150)]
    objects = [obj(BOX, 1 + number, 1 + number) for number in range(150)] + [obj(BOX, 1, 400)]
    found = [det((99 + i, 99, 9, 9), 0.9, 1, image) for image in range(151, 400) for i in range(3)]
    run = load(dataset(objects, names, images=400), [*found, det(BOX, 0.6, 2, 400)], InputOptions(), Scoring())
    images, needed = example_images([run], [], 20)
    assert {399, *range(2, 150)} < set(images[:needed])
    assert (needed, len(images)) == (150, 161)  # One more for the background, and then the twelve worst.


def test_photos_shrink_to_keep_the_page_small_and_misfits_are_told(monkeypatch):
    monkeypatch.setattr("cocobridge._report.page.MOST_BYTES", 700_000)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (480, 640, 3), dtype=np.uint8))
    for image in range(1, 8):
        noise.save(f"img{image}.jpg")
    noise.rotate(90, expand=True).save("img8.jpg")
    gt = dataset([obj(BOX, image=image) for image in range(1, 10)], images=9)
    written = cb.report(gt, [det(BOX, 0.1)], output="report.html", image_dir=".")
    assert (len(page().encode()) < 700_000, page().count("data:image/jpeg")) == (True, 8)
    said = {warning.code: warning.message for warning in written.warnings}
    assert "'img9.jpg'" in said["photos-missing"]
    assert "'img8.jpg', which is 480x640 and annotated as 640x480" in said["photo-shape"]


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_boxes_in_fractions_of_unknown_sizes_are_not_sliced_by_size(tmp_path):
    rows = [f"{image},/m/1,0.1,{right},0.1,0.5,0" for image, right in (("a", 0.5), ("b", 1))]
    (tmp_path / "gt.csv").write_text("\n".join(["ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf", *rows]))
    (tmp_path / "found.csv").write_text("ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/1,0.9,0.1,0.5,0.1,0.5")
    files = tmp_path / "gt.csv", tmp_path / "found.csv"
    cb.report(*files, output=tmp_path / "report.html", resamples=0, rules="coco")
    assert (tmp_path / "report.html").is_file()
    with pytest.raises(cb.OptionError, match="have no size"):
        cb.report(*files, output=tmp_path / "by.html", resamples=0, by="size", rules="coco")
