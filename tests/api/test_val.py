"""All of `val` that needs no framework: a Python callable gives known detections. tests/live runs real models."""

import json
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from copy import deepcopy
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools import mask as mask_api
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from cocobridge._inference import models, validation
from cocobridge._inference.adapters.base import Adapter
from cocobridge._io.live.per_image import Output
from tests.support import FIXTURES, ROOT, dataset, obj, read_json, write_json

SHAPES = FIXTURES / "shapes"
GT = read_json(SHAPES / "gt.json")
NAMES = dict(enumerate(sorted(category["name"] for category in GT["categories"])))
NUMBERS = {c["id"]: list(NAMES.values()).index(c["name"]) for c in GT["categories"]}
IDS = {image["file_name"]: image["id"] for image in GT["images"]}
IN_ORDER = sorted(IDS, key=IDS.get)
BOXES = read_json(SHAPES / "bbox.json")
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


class Replay:
    """A model that gives the fixture's detections, under class numbers of its own."""

    def __init__(self):
        self.names, self.shown, self.stop_at, self.stop, self.records = NAMES, [], None, KeyboardInterrupt, BOXES

    def __call__(self, image):
        name = Path(image.filename).name
        if name == self.stop_at:
            raise self.stop
        self.shown.append(name)
        records = [record for record in self.records if record["image_id"] == IDS[name]]
        masks = {"masks": [r["segmentation"] for r in records]} if self.records is not BOXES else {}
        return masks | {
            "boxes": [[*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:])] for r in records],
            "scores": [r["score"] for r in records],
            "labels": [NUMBERS[r["category_id"]] for r in records],
        }


@pytest.fixture
def replay(project, monkeypatch):
    """Have any file of weights load as that model."""
    model = Replay()
    monkeypatch.setattr(validation, "open_model", lambda _, *more: models.open_model(model, *more))
    return model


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
    assert run["settings"].items() >= (recorded | {"framework": "callable", "architecture": "best"}).items()


def test_a_second_run_gets_a_name_of_its_own(replay):
    assert [cb.val("best.pt", "coco").output.name for _ in range(2)] == ["best.json", "best-2.json"]


@pytest.mark.parametrize(
    ("place", "expected"),
    [({}, ["model.json", "model-2.json"]), ({"name": "a"}, ["a/predictions.json", "a2/predictions.json"])],
)
def test_two_runs_at_once_get_a_name_each(project, place, expected):
    both_started = Barrier(2, timeout=30)

    def run(score):
        def model(image):
            if Path(image.filename).name == IN_ORDER[0]:
                both_started.wait()
            return {"boxes": [[0, 0, 9, 9]], "scores": [score], "labels": [NAMES[0]]}

        return cb.val(model, "coco", **place).output

    with (
        redirect_stdout(sys.stdout),
        ThreadPoolExecutor(2) as pool,
    ):  # Each run redirects it, and they end in any order.
        outputs = list(pool.map(run, (0.25, 0.75)))
    assert {path.relative_to("runs/val").as_posix() for path in outputs} == set(expected)
    assert [read_json(path)[0]["score"] for path in outputs] == [0.25, 0.75]
    assert not list(Path("runs/val").glob(".*"))


def test_a_yolo_split(replay):
    result = cb.val("best.pt", SHAPES / "ultralytics/dataset/data.yaml", split="train")
    assert (
        result.metrics["AP50"] == cb.evaluate(SHAPES / "ultralytics/dataset/data.yaml", result.output).metrics["AP50"]
    )
    assert (len(replay.shown), read_json(result.sidecar)["ground_truth"]["options"]) == (12, {"split": "train"})


def test_pairs_and_flags_are_one(cli, replay):
    pairs = "conf=0.01 iou=0.6 --json max_det=50 imgsz=320 half batch=2 workers=0 meta=fold=3 quiet=false"
    flags = "--conf 0.01 --iou 0.6 --max-det 50 --imgsz 320 --half --batch 2 --workers 0 --meta fold=3 --json"
    first = cli(*WORDS, *pairs.split(), "--class-map", "split=").json["settings"]
    assert first == cli("val", "--model", "best.pt", "--data", "coco", *flags.split()).json["settings"]
    wanted = {"conf": 0.01, "nms_iou": 0.6, "max_det": 50, "imgsz": None, "fold": "3"}
    assert first.items() >= wanted.items()


@pytest.mark.parametrize(
    "word",
    [
        *(
            "limit=0",
            "where=light=day",
            "where=image_id>9999",
            "batch=0",
            "conf=25",
            "conf=nan",
            "conf=high",
            "iou=-1",
            "max_det=0",
            "max_dets=0",
            "slice=0",
        ),
        *(
            "overlap=0.2",
            "agnostic=True",
            "agnostic=maybe",
            "imgsz=64x",
            "amp_dtype=int8",
            "task=ocr",
            "luma=True",
            "iou_threshold=50",
        ),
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
    assert (done.code, "holds only one split" in done.err) == (2, True)


@pytest.mark.parametrize(("conf", "warned"), [(0.05, False), (0.25, True)])
def test_a_display_threshold_is_warned_of(cli, replay, conf, warned):
    assert ("display-threshold" in codes(cli(*WORDS, f"conf={conf}", "--json"))) == warned


def with_masks():
    return [{"bbox": mask_api.toBbox(r["segmentation"]).tolist()} | r for r in read_json(SHAPES / "segm.json")]


def test_one_pass_scores_each_output(cli, replay):
    replay.records = with_masks()
    done = cli(*WORDS, "--json").json
    assert (done["task"], done["iou_type"], len(replay.shown)) == ("segment", "bbox", 12)
    assert done["mask_metrics"]["AP"] == pytest.approx(read_json(SHAPES / "expected.json")["stats"]["segm"][0])
    for key, iou_type in (("box_metrics", "bbox"), ("mask_metrics", "segm")):
        assert done[key] == cb.evaluate(SHAPES / "gt.json", done["output"], iou_type=iou_type).metrics
    assert cli(*WORDS, "task=segment", "--json").json["metrics"] == done["mask_metrics"]
    assert "mask_metrics" not in cli(*WORDS, "task=detect", "--json").json
    assert "Each output of the model" in cli(*WORDS).out


def test_masks_for_a_truth_of_boxes(replay):
    replay.records = with_masks()
    result = cb.val(replay, SHAPES / "ultralytics/dataset/data.yaml")
    assert (list(result.results), "output-unscored" in [each.code for each in result.warnings]) == (["bbox"], True)
    assert "segmentation" in read_json(result.output)[0]


def test_rotated_boxes(project):
    corners = [30, 10, 90, 40, 80, 60, 20, 30]
    gt = dataset([obj([20, 10, 70, 50], segmentation=[corners])], size=(0, 0))
    gt["images"][0]["file_name"] = IN_ORDER[0]

    def model(image):
        obb = SimpleNamespace(xywhr=[[55, 35, 4500**0.5, 500**0.5, np.arctan(0.5)]], conf=[0.9], cls=[0])
        return SimpleNamespace(obb=obb, boxes=None, names={0: "cat"}, path="", orig_shape=image.size[::-1])

    result = cb.val(model, gt, image_dir="coco/val2017")
    assert (result.to_dict()["task"], result.to_dict()["obb_metrics"]["AP"]) == ("obb", pytest.approx(1))
    saved = np.reshape(read_json(result.output)[0]["poly"], (4, 2)).round(6).tolist()
    assert sorted(saved) == sorted(np.reshape(corners, (4, 2)).tolist())


@pytest.mark.parametrize("as_corners", [False, True])
def test_nms_of_rotated_boxes_goes_by_their_own_overlap(project, as_corners):
    """Three ships at 30 degrees. The second lies beside the first, and the third on it, with an IoU of 3 / 5."""
    along, across, ships = np.array([3**0.5, -1]) / 2, np.array([1, 3**0.5]) / 2, []
    for centre in (100 + step * across for step in (0, 4, 1)):
        corners = [centre + 40 * a * along + 2 * b * across for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        ships.append((np.ravel(corners).tolist(), [*centre, 80, 4, 30]))
    gt = dataset([obj([60, 70, 80, 60], segmentation=[corners]) for corners, _ in ships[:2]], size=(0, 0))
    gt["images"][0]["file_name"] = IN_ORDER[0]
    found = {"boxes": [each[not as_corners] for each in ships], "scores": [0.9, 0.8, 0.7], "labels": ["cat"] * 3}
    for iou, false_positives in ((0.59, 0), (0.61, 1)):
        counts = cb.val(lambda _: found, gt, image_dir="coco/val2017", task="obb", iou=iou).fixed.micro
        assert (counts.tp, counts.fp) == (2, false_positives)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (
            {"keypoints": [[[5, 5, 1]] * 2]},
            "a box of 4 numbers and 2 keypoints .* image had .* 3 keypoints",
        ),
        ({}, "and 0 keypoints"),
        ({"boxes": [[9, 0, 3, 9]]}, r"negative width or height\. Return a dict of `boxes` \(x1"),
    ],
)
def test_an_output_that_cannot_be_saved_names_its_image(project, later, message):
    def model(image):
        more = {"keypoints": [[[5, 5, 1]] * 3]} if Path(image.filename).name == IN_ORDER[0] else later
        return {"boxes": [[0, 0, 9, 9]], "scores": [0.9], "labels": [NAMES[0]]} | more

    with pytest.raises(cb.InputError, match=f"failed on .*{IN_ORDER[1]}.*{message}"):
        cb.val(model, "coco")


@pytest.mark.parametrize(("options", "origin"), [({}, "default"), ({"score_threshold": 0.5}, "given")])
def test_the_origin_of_the_threshold_is_recorded(replay, options, origin):
    sidecar = read_json(cb.val("best.pt", "coco", limit=1, **options).sidecar)
    assert sidecar["settings"]["score_threshold_origin"] == origin


def test_nms_and_the_cap_for_a_model_without_them(project):
    def model(image):
        boxes = [[0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 8], [20, 20, 30, 30], [40, 40, 50, 50]]
        return {"boxes": boxes, "scores": [0.8, 0.9, 0.7, 0.6, 0.0001], "labels": [2, 2, 4, 2, 2]}

    def scores(**options):
        return [
            r["score"] for r in read_json(cb.val(model, "coco", **options).output) if r["image_id"] == min(IDS.values())
        ]

    assert scores() == [0.9, 0.8, 0.7, 0.6]
    assert scores(iou=0.7) == [0.9, 0.7, 0.6]
    assert scores(iou=0.85, max_det=2) == [0.9, 0.8]
    assert "max-det-too-low" in [each.code for each in cb.val(model, "coco", max_det=2).warnings]


def test_rules_and_slices_reach_the_scoring(replay):
    Path("sets.csv").write_text("image,set\n" + "".join(f"{name},{n % 2}\n" for n, name in enumerate(IN_ORDER)))
    options = {"rules": "mmdet", "attributes": "sets.csv", "where": "set=1"}
    result = cb.val(replay, "coco", **options)
    assert result.metrics == cb.evaluate(SHAPES / "gt.json", BOXES, **options).metrics
    assert sorted(replay.shown) == sorted(IN_ORDER[1::2])


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"limit": 5}, IN_ORDER[:5]),
        ({"where": "light!=day"}, IN_ORDER[1::2]),
        ({"where": "light=night,day", "limit": 1}, IN_ORDER[:1]),
        ({"where": ["light=night", f"class={NAMES[0]}"], "limit": 4}, IN_ORDER[1:8:2]),
    ],
)
def test_the_model_runs_on_a_part_alone(replay, options, names):
    """The other images need not even be there."""
    lights = "".join(f"{name},{'night' if n % 2 else 'day'}\n" for n, name in enumerate(IN_ORDER))
    Path("lights.csv").write_text(f"image,light\n{lights}")
    for name in {*IN_ORDER} - {*names}:
        Path("coco/val2017", name).unlink()
    result, ids = cb.val(replay, "coco", attributes="lights.csv", **options), [IDS[name] for name in names]
    assert (sorted(replay.shown), [each.code for each in result.notes]) == (sorted(names), ["some-images"])

    def ap(**more):
        with redirect_stdout(None):
            truth = COCO(SHAPES / "gt.json")
            scoring = COCOeval(truth, truth.loadRes(deepcopy(BOXES)), "bbox")
            vars(scoring.params).update(imgIds=ids, **more)
            scoring.evaluate(), scoring.accumulate(), scoring.summarize()
        return pytest.approx(scoring.stats[0])

    one_class = {"catIds": [key for key, number in NUMBERS.items() if number == 0]}
    assert result.metrics["AP"] == ap(**one_class if isinstance(options.get("where"), list) else {})
    assert cb.runs("runs").table[["images", "AP"]].values.tolist() == [[len(names), ap()]]
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(SHAPES / "gt.json", result.output)
    assert cb.evaluate(SHAPES / "gt.json", result.output, **stop.value.fix).metrics["AP"] == ap()


@pytest.mark.parametrize("where", ["crowding>=4", f"class={NAMES[1]}", ["size!=small", "image_id<110"]])
def test_a_part_is_a_baseline_for_the_same_conditions(replay, where):
    ours, theirs = cb.val(replay, "coco", where=where), cb.evaluate(SHAPES / "gt.json", BOXES, where=where)
    same = ("metrics", "fixed", "where", "where_hash", "ground_truth_hash", "objects_hash")
    assert [ours.to_dict().get(key) for key in same] == [theirs.to_dict().get(key) for key in same]


def test_a_part_that_is_interrupted(cli, replay):
    replay.stop_at = IN_ORDER[8]
    cli(*WORDS, f"where=image_id>={IDS[IN_ORDER[6]]}")
    (partial,) = cli("runs", "runs", "--json").json["runs"]
    assert partial["sidecar"]["image_ids"] == [IDS[name] for name in IN_ORDER[6:8]]


def test_a_libreyolo_command_line(cli, replay):
    words = "batch=4 imgsz=480x640 half=false amp_dtype=bfloat16 workers=2 device=auto eval_max_det=100 save_json=true"
    words += " --no-faster-coco-eval project=out name=try --no-verbose --rules libreyolo --json"
    done = cli("val", "model=best.pt", "data_dir=coco", *words.split()).json
    stats = read_json(SHAPES / "expected.json")["stats"]["bbox"]
    wanted = {"mAP50": stats[1], "mAP50_95": stats[0], "precision": stats[0], "recall": stats[8]}
    for group in ("metrics", "box_metrics"):
        assert {key: done[group][key] for key in wanted} == pytest.approx(wanted)
    later = [cli(*WORDS, *words.split(), f"exist_ok={again}").json["output"] for again in (False, True)]
    assert [Path(path).parent.name for path in (done["output"], *later)] == ["try", "try2", "try"]
    assert min(done["speed"][f"{part}_ms"] for part in ("loading", "inference", "scoring")) > 0


def test_faster_coco_eval_on_request(replay):
    result = cb.val(replay, "coco", faster_coco_eval=True)
    assert result.eval_backend.name == "faster-coco-eval"
    assert result.metrics == pytest.approx(result.results["bbox"].metrics)


@pytest.mark.parametrize("word", ["--help-json", "help_json=true"])
def test_help_json(cli, word):
    defaults = {each["name"]: each["default"] for each in cli("val", word).json["arguments"]}
    assert (defaults["batch"], defaults["verbose"]) == (16, True)


def test_a_function_from_a_file(cli, project):
    Path("net.py").write_text("def run(image):\n    return dict(boxes=[[0, 0, 9, 9]], scores=[1], labels=['star'])")
    done = cli("val", "model=net.py:run", "data=coco", "--json").json
    assert (Path(done["output"]).name, done["fixed"]["micro"]["fp"]) == ("run.json", 12)


@pytest.mark.parametrize("model", ["nets/net.py:run", "nets.whole:run"])
def test_a_function_imports_what_lies_beside_it(cli, project, monkeypatch, model):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    Path("nets").mkdir()
    Path("nets/its_boxes.py").write_text("BOXES = [[0, 0, 9, 9]]")
    Path("nets/its_scores.py").write_text("SCORES = [1]")
    text = "from {0}its_boxes import BOXES\ndef run(image):\n    from {0}its_scores import SCORES\n"
    text += "    return dict(boxes=BOXES, scores=SCORES, labels=['star'])"
    Path("nets/net.py").write_text(text.format(""))
    Path("nets/whole.py").write_text(text.format("nets."))
    before = list(sys.path)
    assert (cli("val", f"model={model}", "data=coco", "--json").json["fixed"]["micro"]["fp"], sys.path) == (12, before)


@pytest.mark.parametrize("text", ["import sys\nsys.exit()", "import sys\ndef run(image):\n    sys.exit(0)"])
def test_a_model_that_exits_has_failed(cli, project, text):
    Path("net.py").write_text(text)
    done = cli("val", "model=net.py:run", "data=coco")
    assert (done.code, "it called sys.exit(" in done.err) == (4, True)


@pytest.mark.skipif(sys.platform == "win32", reason="calls the C library by its POSIX name")
@pytest.mark.parametrize("quiet", [[], ["--quiet"]])
def test_what_compiled_code_prints_stays_out_of_the_json(project, quiet):
    Path("net.py").write_text(
        "import ctypes, os\nos.write(1, b'loaded')\ndef run(image):\n    ctypes.CDLL(None).printf(b'buffered')\n"
        "    return dict(boxes=[[0, 0, 9, 9]], scores=[1], labels=['star'])"
    )
    program = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from cocobridge._cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "val", "model=net.py:run", "data=coco", "limit=1", "--json", *quiet]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["fixed"]["micro"]["fp"] == 1
    assert done.stderr == "" if quiet else "loadedbuffered" in done.stderr


@pytest.mark.parametrize("fault", ["image", "model", "nan"])
def test_a_failure_names_its_image_and_loses_nothing(cli, replay, fault):
    picture = Path("coco/val2017", IN_ORDER[5])
    content = picture.read_bytes()
    if fault == "image":
        picture.write_bytes(content[:200])
    elif fault == "model":
        replay.stop_at, replay.stop = picture.name, RuntimeError("out of memory")
    else:
        replay.records = [r | {"score": np.nan} if r["image_id"] == IDS[picture.name] else r for r in with_masks()]
    done = cli(*WORDS)
    assert (done.code, picture.name in done.err, "5 of 12 images are finished" in done.err) == (4, True, True)
    picture.write_bytes(content)
    replay.stop_at, replay.records = None, with_masks() if fault == "nan" else BOXES
    assert cli(*WORDS, "--json").json["resumed"] == 5


@pytest.mark.parametrize(("changed", "resumed"), [(False, 5), (True, 0)])
def test_a_live_model_goes_on_if_it_predicts_as_before(replay, changed, resumed):
    replay.stop_at = IN_ORDER[5]
    with pytest.raises(KeyboardInterrupt):
        cb.val(replay, "coco")
    replay.stop_at, replay.records = None, with_masks() if changed else BOXES
    assert cb.val(replay, "coco").to_dict()["resumed"] == resumed


def test_batches_hold_one_size_and_a_failing_one_is_run_image_by_image(project, monkeypatch):
    seen = []

    class Batching(Adapter):
        name = "batching"

        def load(self, model, config):
            self.choose_task("detect")

        def predict(self, prepared):
            seen.append([each.shape for each in prepared])
            if len(prepared) == 3:
                raise MemoryError
            return [Output(scores=[0.5], labels=[0], boxes_xyxy=[[0, 0, *each.shape[1::-1]]]) for each in prepared]

    monkeypatch.setattr(validation, "open_model", lambda *given: Batching(given[-1]))
    result = cb.val("best.pt", "coco", batch=3)
    assert ({len(set(shapes)) for shapes in seen}, max(map(len, seen))) == ({1}, 3)
    sizes = {image["id"]: [image["width"], image["height"]] for image in GT["images"]}
    assert {record["image_id"]: record["bbox"][2:] for record in read_json(result.output)} == sizes

    Batching.predict = lambda _, images: [Output(scores=[0.5], labels=[0], boxes_xyxy=[[9, 2, 4, 8]]) for _ in images]
    result = cb.val("best.pt", "coco")
    assert (read_json(result.output)[0]["bbox"], result.warnings[0].code) == ([9, 2, 0, 6], "inverted-boxes")


def test_an_interrupted_run_is_kept_and_goes_on(cli, replay):
    replay.stop_at = IN_ORDER[5]
    stopped = cli(*WORDS)
    assert (stopped.code, "5 of 12 images are finished and saved" in stopped.err) == (130, True)
    (partial,) = cli("runs", "runs", "--json").json["runs"]
    first = sorted(image["id"] for image in GT["images"])[:5]
    assert (partial["images"], partial["sidecar"]["image_ids"]) == (5, first)
    kept = read_json(f"runs/{partial['name']}.json")
    assert len(kept) == sum(record["image_id"] in first for record in read_json(SHAPES / "bbox.json")) > 0

    replay.stop_at = None
    assert cli(*WORDS, "--json").json["resumed"] == 5
    assert (len(replay.shown), saved_files()) == (12, ["best.json", "best.meta.json"])
    assert cb.val("best.pt", "coco").output.read_bytes() == Path("runs/val/best.json").read_bytes()


def test_a_killed_run_goes_on_from_its_last_whole_line(cli, replay):
    replay.stop_at, replay.stop = IN_ORDER[5], SystemExit(137)
    cli(*WORDS)
    (journal,) = Path("runs/val").iterdir()
    journal.write_bytes(journal.read_bytes()[:-3])
    replay.stop_at = None
    assert (cli(*WORDS, "--json").json["resumed"], len(replay.shown)) == (4, 13)


@pytest.mark.parametrize("change", ["settings", "weights"])
def test_another_run_is_not_resumed(cli, replay, change):
    replay.stop_at = IN_ORDER[5]
    cli(*WORDS)
    before, replay.stop_at = saved_files(), None
    if change == "weights":
        Path("best.pt").write_bytes(b"retrained")
    assert cli(*WORDS, f"conf={0.01 if change == 'settings' else 0.001}", "--json").json["resumed"] == 0
    assert set(before) < set(saved_files())


def test_names_of_another_vocabulary_stop_the_run_before_it_starts(replay):
    replay.names = NAMES | {0: f"{NAMES[0]}s", 1: f"{NAMES[1]}s", 9: "frisbee"}
    for given in (None, "*="):
        with pytest.raises(cb.InputError, match=f"(?s)(?=.*'frisbee')(?=.*'{NAMES[0]}')(?=.*'{NAMES[1]}s')") as stop:
            cb.val(replay, "coco", class_map=given)
        assert stop.value.fix["class_map"] == {f"{NAMES[0]}s": NAMES[0], f"{NAMES[1]}s": NAMES[1], "*": ""}
    assert (stop.value.code, replay.shown) == ("classes-unmatched", [])
    expected = read_json(SHAPES / "expected.json")["stats"]["bbox"][0]
    assert cb.val(replay, "coco", **stop.value.fix).metrics["AP"] == pytest.approx(expected)
    assert cb.val(replay, "coco", class_map="*=", allow=["classes-unmatched"]).metrics["AP"] < expected


def test_a_further_class_stops_the_run_only_when_it_is_predicted(cli, replay, monkeypatch):
    replay.names = NAMES | {9: "frisbee"}
    assert cli(*WORDS).code == 0
    replay.shown.clear()
    monkeypatch.setitem(NUMBERS, BOXES[-1]["category_id"], 9)
    refused = cli(*WORDS)
    assert (refused.code, "--class-map" in refused.err, 0 < len(replay.shown) < 12) == (4, True, True)
    assert (cli(*WORDS, "class_map=frisbee=").code, len(replay.shown)) == (0, 12)


@pytest.mark.parametrize(("word", "folder"), [("plots=True", "runs/val/best_plots"), ("--plots=figures", "figures")])
def test_plots_on_request(cli, replay, word, folder):
    assert cli(*WORDS, word, "--json").json["plots"] == folder
    assert Path(folder, "confusion.png").read_bytes().startswith(b"\x89PNG")


def test_missing_images(cli, replay):
    Path("coco/val2017").rename("photos")
    done = cli(*WORDS)
    assert (done.code, "12 of the 12 images" in done.err, "--image-dir" in done.err) == (3, True, True)
    assert cli(*WORDS, "image_dir=photos").code == 0


def test_a_data_yaml_that_names_a_coco_file(replay):
    Path("coco/set.yaml").write_text("val: val2017\nannotations: {val: annotations/instances_val2017.json}")
    assert cb.val(replay, "coco/set.yaml", conf=np.float32(0.001)).metrics == cb.val(replay, "coco").metrics


def test_a_roboflow_folder(replay):
    shutil.copytree("coco/val2017", "export/valid")
    write_json(Path("export/valid/_annotations.coco.json"), GT)
    assert cb.val("best.pt", "export").metrics == cb.val("best.pt", "coco").metrics


def test_without_sahi(cli, project, monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    done = cli(*WORDS, "model_type=yolov5")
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
        ("yolo9-t", None, "libreyolo"),
        ("yolox-s", None, "libreyolo"),
        ("yolo9_e2e-t", None, "libreyolo"),
        ("yolo11n", None, "ultralytics"),
        ("yolov8s-seg", None, "ultralytics"),
        ("package.nets:run", None, "callable"),
        ("facebook/detr-resnet-50", None, "huggingface"),
        ("model_final.pth", "config.yaml", "detectron2"),
        ("epoch_12.pth", "retinanet.py", "mmdet"),
    ],
)
def test_the_framework_is_told_from_the_names(project, model, config, expected):
    assert models.guess_model_type(model, config) == expected


@pytest.mark.parametrize(("key", "expected"), [(b"model_family", "libreyolo"), (b"stride", "ultralytics")])
def test_an_export_is_told_by_its_metadata(project, key, expected):
    Path("best.onnx").write_bytes(bytes(1000) + key)
    assert models.guess_model_type("best.onnx", None) == expected


def test_a_damaged_archive_is_left_for_the_framework_to_report(project):
    with zipfile.ZipFile("best.pt", "w") as archive:
        archive.writestr("best/data.pkl", b"model_family")
    Path("best.pt").write_bytes(Path("best.pt").read_bytes().replace(b"model_family", b"model_famil?"))
    assert models.guess_model_type("best.pt", None) == "ultralytics"


@pytest.mark.parametrize(
    ("inside", "recorded", "warned"), [(0.25, 0.25, True), (None, None, True), (1e-4, 0.001, False)]
)
def test_the_thresholds_inside_an_export_are_recorded(replay, monkeypatch, inside, recorded, warned):
    def exported(_, *more):
        adapter = models.open_model(replay, *more)
        adapter.built_in = {"conf": inside, "nms_iou": 0.45, "max_det": 100}
        return adapter

    monkeypatch.setattr(validation, "open_model", exported)
    result = cb.val("best.pt", "coco")
    assert read_json(result.sidecar)["settings"].items() >= {"conf": recorded, "nms_iou": 0.45, "max_det": 100}.items()
    assert ("display-threshold" in [each.code for each in result.warnings]) == warned
