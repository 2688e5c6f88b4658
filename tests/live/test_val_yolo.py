"""`val` beside the validation of Ultralytics and of LibreYOLO."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import libreyolo
import numpy as np
import pytest
import torch
import yaml
from libreyolo import LibreYOLO9
from PIL import Image
from pycocotools import mask as mask_api
from ultralytics import YOLO

import cocobridge as cb
from cocobridge._inference.adapters.base import Adapter
from tests.live.frameworks import stubs
from tests.live.val_support import (
    CLASSES,
    DATA,
    assert_same,
    calibrated,
    codes,
    photos,  # noqa: F401
    pictures,
    random_yolo,
    records,
    truth_near,
)
from tests.support import read_json, write_json

stubs.quieten_ultralytics()

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def as_yolo(iou_type="bbox"):
    cb.convert("gt.json", output="yolo", to="yolo", iou_type=iou_type, image_dir="images")
    return str(Path("yolo/data.yaml").absolute())


def own_val(model, data, **options):
    """Return Ultralytics' figures, and the records that it saves."""
    done = YOLO(model).val(data=data, project=Path("own").absolute(), plots=False, save_json=True, workers=0, **options)
    return done.results_dict, done.save_dir / "predictions.json"


def assert_as_saved(ours, theirs):
    """Return pairs of records. Ultralytics rounds boxes to three decimals."""
    pairs = []
    for image in range(1, 6):
        mine, own = records(ours, image), records(theirs, image)
        boxes = [[*r["bbox"][:2], *np.add(r["bbox"][:2], np.maximum(r["bbox"][2:], 0))] for r in own]
        rows = assert_same(mine, boxes, [r["score"] for r in own], atol=5e-3)
        pairs += zip(mine, [own[row] for row in rows], strict=True)
    return pairs


@pytest.mark.parametrize(
    ("name", "options"), [("yolo11.yaml", {"batch": 2, "max_det": 24}), ("yolo26.yaml", {"imgsz": 192, "iou": 0.5})]
)
def test_ultralytics_boxes_and_map(name, options):
    model = random_yolo(name)
    truth_near(cb.val(model, **DATA, **options).output)
    data = as_yolo()
    figures, saved = own_val(model, data, **options)
    result = cb.val(model, data, rules="ultralytics", **options)
    assert 0.05 < figures["metrics/mAP50-95(B)"] < 0.95
    assert {key: result.framework_metrics[key] for key in figures} == pytest.approx(figures, abs=1e-3)
    plain = cb.val(model, **DATA, **options)
    assert_as_saved(plain.output, saved)
    used = {"nms_iou": options.get("iou", 0.7), "imgsz": options.get("imgsz", 96), "batch_padding": True}
    assert read_json(plain.sidecar)["settings"].items() >= used.items()


def test_ultralytics_masks():
    model = random_yolo("yolo11-seg.yaml")
    result = cb.val(model, max_det=20, **DATA)
    pairs = assert_as_saved(result.output, own_val(model, as_yolo("segm"), max_det=20)[1])
    assert all(ours["segmentation"] == theirs["segmentation"] for ours, theirs in pairs)
    assert any(mask_api.area(ours["segmentation"]) for ours, _ in pairs)
    assert list(result.results) == ["bbox", "segm"]
    assert "segmentation" not in read_json(cb.val(model, task="detect", **DATA).output)[0]


def test_ultralytics_keypoints():
    gt = read_json("gt.json")
    gt["annotations"][0].update(keypoints=[20, 30, 2] * 17, num_keypoints=17)
    write_json(Path("gt.json"), gt)
    model = random_yolo("yolo11-pose.yaml")
    result = cb.val(model, max_det=20, **DATA)
    for ours, theirs in assert_as_saved(result.output, own_val(model, as_yolo("keypoints"), max_det=20)[1]):
        assert ours["keypoints"] == pytest.approx(theirs["keypoints"], abs=5e-3)
    assert list(result.results) == ["bbox", "keypoints"]


def test_ultralytics_rotated_boxes():
    gt = read_json("gt.json")
    gt["annotations"][0]["segmentation"] = [[30, 10, 90, 40, 80, 60, 20, 30]]
    write_json(Path("gt.json"), gt)
    model = random_yolo("yolo11-obb.yaml")
    result = cb.val(model, max_det=20, conf=0.001, **DATA)
    theirs = own_val(model, as_yolo("obb"), max_det=20, conf=0.001)[1]
    for image in range(1, 6):
        centres = [[np.reshape(r["poly"], (4, 2)) for r in records(path, image)] for path in (result.output, theirs)]
        np.testing.assert_allclose(*(np.sort(each, axis=1) for each in centres), atol=0.1)
    assert result.iou_type == "obb"


def test_ultralytics_in_a_fixed_frame_and_exported():
    model = random_yolo()
    framed = cb.val(model, imgsz="96x128", max_det=9, **DATA)
    assert read_json(framed.sidecar)["settings"].items() >= {"input_size": "96x128", "batch_padding": False}.items()
    exported = cb.val(YOLO(model).export(format="torchscript", imgsz=(96, 128), batch=2), max_det=9, **DATA)
    assert_as_saved(exported.output, framed.output)


@pytest.mark.parametrize(
    ("export", "inside"),
    [
        ({"format": "onnx", "simplify": False, "iou": 0.5}, {"conf": 0.25, "nms_iou": 0.5}),
        ({"format": "onnx", "simplify": False, "conf": 0.001, "max_det": 9}, {"conf": 0.001, "max_det": 9}),
        ({"format": "torchscript"}, {"conf": None, "nms_iou": None, "max_det": None}),
    ],
)
def test_an_export_with_nms_inside(export, inside):
    result = cb.val(YOLO(random_yolo()).export(nms=True, **export), **DATA)
    assert read_json(result.sidecar)["settings"].items() >= inside.items()
    assert ("display-threshold" in codes(result)) == (inside["conf"] != 0.001)


def test_a_name_without_its_suffix():
    random_yolo(path="yolo11n.pt")
    assert cb.val("yolo11n", **DATA).output.read_text() == cb.val("yolo11n.pt", **DATA).output.read_text()


def random_libreyolo():
    torch.manual_seed(0)
    model = LibreYOLO9(None, size="t", nb_classes=2, device="cpu")
    calibrated(model.model)
    model.names = dict(enumerate(CLASSES))
    return model


@pytest.mark.parametrize(("imgsz", "more"), [("96", "half"), ("96x128", "eval_max_det=20")])
def test_a_libreyolo_command_line_with_the_name_changed(cli, capsys, imgsz, more):
    import json

    from libreyolo.cli import entrypoint

    random_libreyolo().save("best.pt")
    truth_near(cb.val("best.pt", imgsz=imgsz, **DATA).output)
    words = ["val", "model=best.pt", f"data={as_yolo()}", f"imgsz={imgsz}", "batch=2", "workers=0", "device=cpu"]
    words += ["save_json=true", "project=out", "name=one", "verbose=false", more, "--json"]
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr("sys.argv", ["libreyolo", *words])
        entrypoint()
    theirs = json.loads(capsys.readouterr().out)["metrics"]
    ours = cli(*words, "--rules", "libreyolo").json
    assert 0.05 < theirs["mAP50_95"] < 0.95
    assert {key: ours["metrics"][key] for key in theirs} == pytest.approx(theirs, abs=1e-3)
    assert (Path(ours["output"]).parent.name, ours["settings"]["framework"]) == ("one2", "libreyolo")
    saved = [sorted(r["score"] for r in read_json(path)) for path in (ours["output"], "out/one/predictions.json")]
    assert saved[0] == pytest.approx(saved[1])


@pytest.mark.parametrize("kind", ["onnx", "torchscript"])
def test_an_export_of_libreyolo(kind):
    file = random_libreyolo().export(format=kind, output_path=f"best.{kind}", imgsz=96, simplify=False)
    truth_near(cb.val(file, **DATA).output)
    theirs = libreyolo.LibreYOLO(file, device="cpu").val(data=as_yolo(), workers=0, save_dir="own")
    result = cb.val(file, "yolo/data.yaml", rules="libreyolo", device="cpu")
    assert read_json(result.sidecar)["settings"]["framework"] == "libreyolo"
    assert 0.02 < theirs["metrics/mAP50-95"] == pytest.approx(result.metrics["AP"], abs=1e-3)


@pytest.mark.parametrize("how", ["autocast", "weights"])
@pytest.mark.parametrize(
    ("family", "size", "task"),
    [
        ("LibreYOLO9", "t", "detect"),
        ("LibreYOLOX", "n", "detect"),
        ("LibreDFINE", "n", "detect"),
        ("LibreYOLONAS", "n", "pose"),
    ],
)
def test_libreyolo_in_bfloat16(monkeypatch, family, size, task, how):
    """The CPU's autocast stands in for a GPU's."""
    torch.manual_seed(0)
    model = getattr(libreyolo, family)(None, size=size, nb_classes=1, task=task, device="cpu")
    options = {
        "names": ["person"],
        "limit": 1,
        "conf": 0,
        "max_det": 5,
        "imgsz": None if task == "pose" else 256,
        **DATA,
    }
    full = read_json(cb.val(model, **options).output)
    if how == "weights":
        model.model.bfloat16()
    else:
        monkeypatch.setattr(Adapter, "autocasts", True)
    half = read_json(cb.val(model, amp_dtype="bfloat16", **options).output)
    assert half[0]["score"] == pytest.approx(full[0]["score"], rel=0.2)


@pytest.fixture
def served(monkeypatch, tmp_path):
    """A zipped data set on loopback, the requests for it, and the frameworks' stores moved to this test's folder."""
    as_yolo()
    Path("www").mkdir()
    shutil.make_archive("www/yolo", "zip", ".", "yolo")
    shutil.rmtree("yolo")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("ultralytics.data.utils.DATASETS_DIR", tmp_path / "store")
    monkeypatch.setattr("libreyolo.data.utils.DATASETS_DIR", tmp_path / "store")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "www")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/yolo.zip", asked
        server.shutdown()


@pytest.fixture(params=["ultralytics", "libreyolo"])
def weights(request):
    return random_yolo() if request.param == "ultralytics" else random_libreyolo().save("best.pt")


def described(path, download):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    keys = {"path": "yolo", "train": "images/val", "val": "images/val", "names": list(CLASSES), "download": download}
    Path(path).write_text(yaml.safe_dump(keys))


def test_a_data_set_known_by_name_is_downloaded_once(cli, served, weights, monkeypatch, tmp_path):
    described("known/five.yaml", served[0])
    monkeypatch.setattr("libreyolo.data.utils.BUILTIN_DATASETS_DIR", tmp_path / "known")
    monkeypatch.setattr("ultralytics.utils.checks.ROOT", tmp_path / "known")
    words = ("val", f"model={weights}", "data=five.yaml", "imgsz=64", "--json")
    done = cli(*words)
    assert (done.code, "will look for it or download it" in done.err, bool(served[1])) == (0, True, True), done.err
    served[1].clear()
    assert (cli(*words).json["metrics"], served[1]) == (done.json["metrics"], [])
    assert cb.runs("runs").table["images"].tolist() == [5, 5]
    assert cli("val", f"model={weights}", "data=six.yaml").code == 3


def test_a_download_script_runs_only_with_leave(cli, served, weights):
    script = f"import shutil, urllib.request\nurllib.request.urlretrieve({served[0]!r}, 'got.zip')\n"
    described("mine/data.yaml", script + "shutil.unpack_archive('got.zip', 'store')\n")
    words = ("val", f"model={weights}", "data=mine/data.yaml", "imgsz=64")
    refused = cli(*words)
    assert (refused.code, "--allow-download-scripts" in refused.err, served[1]) == (4, True, []), refused.err
    done = cli(*words, "allow_download_scripts=true")
    assert (done.code, served[1]) == (0, ["/yolo.zip"]), done.err
    assert cli(*words).code == 0


def test_images_that_are_turned_resized_or_broken():
    options = {"max_det": 5, **DATA}
    upright = cb.val(random_yolo(), **options).output
    picture, exif = Image.open(pictures()[1]).copy(), Image.Exif()
    exif[274] = 6
    for stored in (picture.rotate(90, expand=True), picture):  # Annotated as it is shown, then as it is stored.
        stored.save(pictures()[1], exif=exif)
        assert cb.val("model.pt", **options).output.read_text() == upright.read_text()
    picture.resize((64, 64)).save(pictures()[1])
    with pytest.raises(cb.InputError, match=r"is 64 x 64 pixels, but .* 4 of 5 images are finished"):
        cb.val("model.pt", **options)
    pictures()[1].write_text("no image")
    with pytest.raises(cb.InputError, match=r"2\.png cannot be read as an image"):
        cb.val("model.pt", **options)
    picture.save(pictures()[1])
    resumed = cb.val("model.pt", **options)
    assert resumed.to_dict()["resumed"] == 4
    assert_as_saved(resumed.output, upright)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_said():
    assert codes(cb.val(random_yolo(), "gt.json", device=0, half=True)) >= {"device-unavailable", "half-unused"}


def test_slices_of_a_model_with_masks():
    model, options = random_yolo("yolo11-seg.yaml"), {"slice": 96, "max_det": 30, **DATA}
    with_masks, boxes = cb.val(model, **options), cb.val(model, task="detect", **options)
    assert ("boxes-from-masks" in codes(with_masks), "boxes-from-masks" in codes(boxes)) == (True, False)
    assert [read_json(each.sidecar)["settings"]["boxes_from"] for each in (with_masks, boxes)] == ["masks", "head"]
    assert list(with_masks.results) == ["bbox", "segm"]
