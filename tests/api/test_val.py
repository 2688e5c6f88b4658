"""All of `val` that needs no model: a stand-in gives known detections. tests/live/test_val.py runs real ones."""

import shutil
from pathlib import Path

import pytest

import cocobridge as cb
from cocobridge._inference import models
from cocobridge._inference.journal import Found
from tests.support import FIXTURES, read_json, write_json

SHAPES = FIXTURES / "shapes"
GT = read_json(SHAPES / "gt.json")
NAMES = dict(enumerate(sorted(category["name"] for category in GT["categories"])))
WORDS = ("val", "model=best.pt", "data=coco")

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A data set laid out as COCO's is, and a file of weights."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SHAPES / "ultralytics/dataset/images/val", "coco/val2017")
    Path("coco/annotations").mkdir()
    shutil.copy(SHAPES / "gt.json", "coco/annotations/instances_val2017.json")
    Path("best.pt").write_bytes(b"weights")


@pytest.fixture
def replay(project, monkeypatch):
    """Stand in for the detector with the fixture's detections, under class numbers of its own."""
    numbers = {c["id"]: list(NAMES.values()).index(c["name"]) for c in GT["categories"]}
    ids = {image["file_name"]: image["id"] for image in GT["images"]}

    class Replay:
        model_type, labels, names, packages = "ultralytics", "index", NAMES, ("not-installed",)
        shown, stop_after, stop, masks = [], None, KeyboardInterrupt, False

        def __init__(self, model, model_type, config, options):
            self.options, self.settings, self.warnings = options, options.settings, list

        def detect(self, picture, size_wh):
            if len(self.shown) == self.stop_after:
                raise self.stop
            self.shown.append(picture.name)
            return [self.found(r) for r in read_json(SHAPES / "bbox.json") if r["image_id"] == ids[picture.name]]

        def found(self, record):
            x, y, width, height = map(round, record["bbox"]) if self.masks else record["bbox"]
            outline = [[x, y, x + width, y, x + width, y + height, x, y + height]] if self.masks else None
            return Found(numbers[record["category_id"]], record["score"], [x, y, x + width, y + height], outline)

    monkeypatch.setattr("cocobridge._inference.validation.Detector", Replay)
    return Replay


def codes(done):
    return [warning["code"] for warning in done.json["warnings"]]


def saved_files():
    return sorted(path.name for path in Path("runs/val").iterdir())


def test_scores_and_saves_a_run(cli, replay):
    done = cli(*WORDS, "--json")
    expected = read_json(SHAPES / "expected.json")["stats"]["bbox"]
    assert [-1 if v is None else v for v in done.json["metrics"].values()] == pytest.approx(expected, abs=1e-9)
    assert (saved_files(), codes(done)) == (["best.json", "best.meta.json"], [])
    (run,) = cli("runs", "runs", "--json").json["runs"]
    assert (run["metrics"], run["fixed"]) == (done.json["metrics"], done.json["fixed"])
    recorded = {"conf": 0.001, "max_det": 300, "slice": 0, "scored_on": "images", "boxes_from": "head"}
    assert run["settings"].items() >= (recorded | {"framework": "ultralytics", "architecture": "best"}).items()


def test_a_second_run_gets_a_name_of_its_own(replay):
    assert [cb.val("best.pt", "coco").output.name for _ in range(2)] == ["best.json", "best-2.json"]


def test_a_yolo_split(replay):
    result = cb.val("best.pt", SHAPES / "ultralytics/dataset/data.yaml", split="train")
    assert (
        result.metrics["AP50"] == cb.evaluate(SHAPES / "ultralytics/dataset/data.yaml", result.output).metrics["AP50"]
    )
    assert (len(replay.shown), read_json(result.sidecar)["ground_truth"]["options"]) == (12, {"split": "train"})


def test_pairs_and_flags_are_one(cli, replay):
    pairs = "conf=0.01 iou=0.6 --json max_det=50 imgsz=320 slice=64 overlap=0.25 agnostic=True meta=fold=3 quiet=false"
    flags = "--conf 0.01 --iou 0.6 --max-det 50 --imgsz 320 --slice 64 --overlap 0.25 --agnostic --meta fold=3 --json"
    first = cli(*WORDS, *pairs.split(), "--class-map", "split=").json["settings"]
    assert first == cli("val", "--model", "best.pt", "--data", "coco", *flags.split()).json["settings"]
    wanted = {"conf": 0.01, "nms_iou": 0.6, "max_det": 50, "imgsz": 320, "slice": 64, "overlap": 0.25, "fold": "3"}
    assert first.items() >= (wanted | {"merging": "NMS IOU 0.5, class-agnostic"}).items()


@pytest.mark.parametrize(
    "word",
    [
        *("batch=16", "conf=25", "conf=nan", "conf=high", "iou=-1", "max_det=0", "max_dets=0", "slice=0"),
        *("overlap=0.2", "agnostic=True", "agnostic=maybe", "iou_type=keypoints", "iou_threshold=50"),
        *(
            "score_threshold=bird=0.5",
            "meta=epoch=3",
            "output=best.pt",
            "output=coco/annotations/instances_val2017.json",
        ),
    ],
)
def test_usage_errors_come_before_any_image(cli, replay, word):
    assert (cli(*WORDS, word).code, replay.shown, Path("runs").exists()) == (2, [], False)


def test_a_split_that_a_file_cannot_have(cli, replay):
    done = cli("val", "model=best.pt", "data=coco/annotations/instances_val2017.json", "split=test")
    assert (done.code, "holds one split" in done.err) == (2, True)


@pytest.mark.parametrize(("conf", "warned"), [(0.05, False), (0.25, True)])
def test_a_display_threshold_is_warned_of(cli, replay, conf, warned):
    assert ("display-threshold" in codes(cli(*WORDS, f"conf={conf}", "--json"))) == warned


@pytest.mark.parametrize(("iou_type", "warned"), [("bbox", True), ("segm", False)])
def test_boxes_rebuilt_from_masks(cli, replay, iou_type, warned):
    replay.masks = True
    done = cli(*WORDS, f"iou_type={iou_type}", "--json")
    assert ("boxes-from-masks" in codes(done), done.json["settings"]["boxes_from"]) == (warned, "masks")


def test_an_interrupted_run_is_kept_and_goes_on(cli, replay):
    replay.stop_after = 5
    stopped = cli(*WORDS)
    assert (stopped.code, "5 of 12 images are finished and kept" in stopped.err) == (130, True)
    (partial,) = cli("runs", "runs", "--json").json["runs"]
    first = sorted(image["id"] for image in GT["images"])[:5]
    assert (partial["images"], partial["sidecar"]["image_ids"]) == (5, first)
    kept = read_json(f"runs/{partial['name']}.json")
    assert len(kept) == sum(record["image_id"] in first for record in read_json(SHAPES / "bbox.json")) > 0

    replay.stop_after = None
    assert cli(*WORDS, "--json").json["resumed"] == 5
    assert (len(replay.shown), saved_files()) == (12, ["best.json", "best.meta.json"])
    assert cb.val("best.pt", "coco").output.read_bytes() == Path("runs/val/best.json").read_bytes()


def test_a_killed_run_goes_on_from_its_last_whole_line(cli, replay):
    replay.stop_after, replay.stop = 5, SystemExit(137)
    cli(*WORDS)
    (journal,) = Path("runs/val").iterdir()
    journal.write_bytes(journal.read_bytes()[:-3])
    replay.stop_after = None
    assert (cli(*WORDS, "--json").json["resumed"], len(replay.shown)) == (4, 13)


@pytest.mark.parametrize("change", ["settings", "weights"])
def test_another_run_is_not_resumed(cli, replay, change):
    replay.stop_after = 5
    cli(*WORDS)
    before, replay.stop_after = saved_files(), None
    if change == "weights":
        Path("best.pt").write_bytes(b"retrained")
    assert cli(*WORDS, *["imgsz=320"] * (change == "settings"), "--json").json["resumed"] == 0
    assert set(before) < set(saved_files())


def test_an_unknown_class_stops_the_run_early_and_loses_nothing(cli, replay):
    replay.names = NAMES | {0: "ring"}
    refused = cli(*WORDS)
    assert (refused.code, "--class-map" in refused.err, 0 < len(replay.shown) < 12) == (4, True, True)
    done = cli(*WORDS, f"class_map=ring={NAMES[0]}", "--json")
    assert (done.code, len(replay.shown)) == (0, 12)


@pytest.mark.parametrize(("word", "folder"), [("plots=True", "runs/val/best_plots"), ("--plots=figures", "figures")])
def test_plots_on_request(cli, replay, word, folder):
    assert cli(*WORDS, word, "--json").json["plots"] == folder
    assert Path(folder, "confusion.png").read_bytes().startswith(b"\x89PNG")


def test_missing_images(cli, replay):
    Path("coco/val2017").rename("photos")
    done = cli(*WORDS)
    assert (done.code, "12 of the 12 images" in done.err, "--image-dir" in done.err) == (3, True, True)
    assert cli(*WORDS, "image_dir=photos").code == 0


def test_a_roboflow_folder(replay):
    shutil.copytree("coco/val2017", "export/valid")
    write_json(Path("export/valid/_annotations.coco.json"), GT)
    assert cb.val("best.pt", "export").metrics == cb.val("best.pt", "coco").metrics


def test_without_sahi(cli, project, monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    done = cli(*WORDS)
    assert (done.code, 'pip install ".[sahi]"' in done.err) == (4, True)


@pytest.mark.parametrize(("model", "code"), [("bset.pt", 3), ("weights/yolo11n.pt", 3), ("coco/model", 3), ("coco", 4)])
def test_a_model_that_is_missing_or_of_no_known_kind(cli, project, model, code):
    assert cli("val", f"model={model}", "data=coco").code == code


@pytest.mark.parametrize(
    ("model", "config", "expected"),
    [
        ("best.pt", None, "ultralytics"),
        ("yolo11n.yaml", None, "ultralytics"),
        ("LibreYOLO9t.pt", None, "libreyolo"),
        ("facebook/detr-resnet-50", None, "huggingface"),
        ("model_final.pth", "config.yaml", "detectron2"),
        ("epoch_12.pth", "retinanet.py", "mmdet"),
    ],
)
def test_the_framework_is_told_from_the_names(project, model, config, expected):
    assert models.guess_model_type(model, config) == expected
