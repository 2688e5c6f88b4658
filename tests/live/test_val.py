"""`val` with real models. What it saves is compared with what each framework predicts when it is called directly."""

import json
import shutil
import signal
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torchvision
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from scipy.optimize import linear_sum_assignment
from transformers import AutoModelForObjectDetection, AutoProcessor
from ultralytics import YOLO
from ultralytics.data import build_yolo_dataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import DEFAULT_CFG, IterableSimpleNamespace

import cocobridge as cb
from tests.live.frameworks import stubs
from tests.support import FIXTURES, ROOT, dataset, obj, read_json, write_json

stubs.quieten_ultralytics()

DETR = "facebook/detr-resnet-50"
PHOTOS = [files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg", files("ultralytics") / "assets/bus.jpg"]
DATA = {"data": "gt.json", "device": "cpu"}

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Two photos that come with the packages, 320 pixels wide, and rough model-labelled boxes of people and a bus."""
    monkeypatch.chdir(tmp_path)
    people = [obj(box, image=2) for box in ([19, 157, 78, 199], [88, 160, 49, 180], [264, 152, 56, 195])]
    objects = [obj([0, 8, 320, 365]), *people, obj([5, 90, 312, 203], category=2, image=2)]
    gt = dataset(objects, names=("person", "bus"), images=2)
    Path("images").mkdir()
    for entry, photo in zip(gt["images"], PHOTOS, strict=True):
        picture = Image.open(photo)
        picture.thumbnail((320, 1000))
        entry.update(file_name=f"{photo.stem}.png", width=picture.width, height=picture.height)
        picture.save(f"images/{entry['file_name']}")
    write_json(Path("gt.json"), gt)


def pictures():
    return [Path("images", f"{photo.stem}.png") for photo in PHOTOS]


def saved(path, image):
    """Give an image's detections as rows of corners and score, best first."""
    records = [record for record in read_json(path) if record["image_id"] == image]
    return np.array([[*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:]), r["score"]] for r in records])


def assert_same(ours, boxes, scores):
    theirs = np.column_stack([np.asarray(boxes), np.asarray(scores)])
    theirs = theirs[(theirs[:, 2:4] > theirs[:, :2]).all(axis=1)]  # SAHI drops empty boxes.
    ours = ours[(ours[:, 2:4] > ours[:, :2]).all(axis=1)]
    assert len(ours) == len(theirs) > 0
    _, partners = linear_sum_assignment(np.abs(ours[:, None] - theirs).sum(axis=2))  # Scores tie, so orders differ.
    np.testing.assert_allclose(ours, theirs[partners], atol=1e-3)


def codes(result):
    return {warning.code for warning in result.warnings}


def random_yolo(name):
    """Build a model from its YAML, with weights that are random but, unlike new ones, respond to the image."""
    torch.manual_seed(0)
    model = YOLO(name)
    network = model.model.train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    batch = [cv2.resize(cv2.imread(str(path)), (160, 160)) for path in pictures()]
    with torch.no_grad():
        network(torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2) / 255)
    network.names = {number: ("person", "bus")[number % 2] for number in range(80)}
    torch.save({"model": network.eval(), "train_args": {"task": model.task}}, "model.pt")
    return "model.pt"


def test_detr(cli):
    done = cli("val", f"model={DETR}", "data=gt.json", "class_map=*=", "device=cpu", "--json")
    assert done.code == 0, done.err
    assert done.json["metrics"]["AP50"] > 0.9
    assert read_json(done.json["sidecar"])["versions"].keys() >= {"sahi", "torch", "transformers"}

    model, processor = (
        AutoModelForObjectDetection.from_pretrained(DETR),
        AutoProcessor.from_pretrained(DETR, use_fast=False),
    )
    for image, path in enumerate(pictures(), 1):
        picture = Image.open(path)
        with torch.no_grad():
            output = model(**processor(images=picture, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(output, threshold=0.5, target_sizes=[picture.size[::-1]])
        wanted = np.array([model.config.id2label[label] in ("person", "bus") for label in found["labels"].tolist()])
        ours = saved(done.json["output"], image)
        boxes = found["boxes"].numpy().clip(0, picture.size * 2)
        assert_same(ours[ours[:, 4] > 0.5], boxes[wanted], found["scores"][wanted])

    gt = COCO("gt.json")
    evaluation = COCOeval(gt, gt.loadRes(done.json["output"]), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert done.json["metrics"]["AP"] == pytest.approx(evaluation.stats[0], abs=1e-12)


def test_detr_sliced_at_another_size_with_nms():
    options = {"imgsz": 256, "class_map": "*=", **DATA}
    result = cb.val(DETR, slice=256, overlap=0.1, agnostic=True, conf=0.25, **options)
    assert "display-threshold" in codes(result)
    wrapper = AutoDetectionModel.from_pretrained("huggingface", DETR, confidence_threshold=0.25)
    size = {"shortest_edge": 256, "longest_edge": 427}  # As 800 is to 1333.
    wrapper.set_model(wrapper.model, AutoProcessor.from_pretrained(DETR, size=size, use_fast=False))
    sizes = {"slice_height": 256, "slice_width": 256, "overlap_height_ratio": 0.1, "overlap_width_ratio": 0.1}
    direct = get_sliced_prediction(str(pictures()[1]), wrapper, postprocess_class_agnostic=True, **sizes)
    wanted = [each for each in direct.object_prediction_list if each.category.name in ("person", "bus")]
    assert_same(saved(result.output, 2), [e.bbox.to_xyxy() for e in wanted], [e.score.value for e in wanted])

    plain, thinned = (read_json(cb.val(wrapper, iou=iou, **options).output) for iou in (None, 0.01))
    assert 0 < len(thinned) < len(plain)


def test_a_model_whose_scores_sahi_misreads():
    from transformers import DabDetrConfig, DabDetrForObjectDetection, DetrImageProcessor, ResNetConfig

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"hidden_size": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 5}
    DabDetrForObjectDetection(DabDetrConfig(backbone_config=backbone, num_labels=2, **sizes)).save_pretrained("dab")
    DetrImageProcessor().save_pretrained("dab")
    assert "softmax-scores" in codes(cb.val("dab", imgsz=64, **DATA))


def test_ultralytics_straight_from_its_yaml_on_a_converted_split(cli):
    cb.convert("gt.json", output="yolo", to="yolo", split="test")
    done = cli("val", "model=yolo11n.yaml", "data=yolo/data.yaml", "split=test", "imgsz=64", "conf=0.00001", "--json")
    assert done.code == 0, done.err
    assert (done.json["fixed"]["micro"]["objects"], done.json["settings"]["nms_iou"]) == (5, 0.7)


@pytest.mark.parametrize(
    ("name", "options"), [("yolo11n.yaml", {"iou": 0.8, "max_det": 450}), ("yolov10n.yaml", {"iou": 0.3})]
)
def test_ultralytics_gets_every_setting(name, options):
    settings = {"conf": 0.00001, "imgsz": 320, "max_det": 20} | options
    result = cb.val(random_yolo(name), **settings, **DATA)
    for image, path in enumerate(pictures(), 1):
        (direct,) = YOLO("model.pt")(str(path), **settings)
        assert len(direct) == settings["max_det"]
        assert_same(saved(result.output, image), direct.boxes.xyxy, direct.boxes.conf)
    assert "boxes-from-masks" not in codes(result)
    assert read_json(result.sidecar)["settings"]["nms_iou"] == settings["iou"]


def test_boxes_rebuilt_from_masks():
    settings = {"conf": 0.00001, "imgsz": 160, "max_det": 10}
    result = cb.val(random_yolo("yolo11n-seg.yaml"), **settings, **DATA)
    assert ("boxes-from-masks" in codes(result), read_json(result.sidecar)["settings"]["boxes_from"]) == (True, "masks")
    assert (YOLO("model.pt")(str(pictures()[0]), **settings)[0].boxes.xyxy % 1).any()
    assert not (saved(result.output, 1)[:, :4] % 1).any()
    assert all("counts" in record["segmentation"] for record in read_json(result.output))


def test_detectron2_goes_below_its_own_threshold_and_past_its_cap():
    from detectron2 import model_zoo
    from detectron2.engine import DefaultPredictor

    stubs.quieten_detectron2()
    config = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    changes = {"MODEL.DEVICE": "cpu", "MODEL.WEIGHTS": "", "DATASETS.TRAIN": ("unregistered",)}
    changes |= {"MODEL.ROI_HEADS.NUM_CLASSES": 30, "MODEL.PIXEL_STD": [5000.0] * 3}
    config.merge_from_list([part for change in changes.items() for part in change])
    Path("config.yaml").write_text(config.dump())
    config.INPUT.MIN_SIZE_TEST = config.INPUT.MAX_SIZE_TEST = 96
    config.MODEL.ROI_HEADS.SCORE_THRESH_TEST, config.MODEL.ROI_HEADS.NMS_THRESH_TEST = 0.001, 0.6
    config.TEST.DETECTIONS_PER_IMAGE = 150
    torch.manual_seed(0)
    predictor = DefaultPredictor(config)
    torch.save({"model": predictor.model.state_dict()}, "model_final.pth")
    direct = predictor(cv2.imread(str(pictures()[0])))["instances"]
    assert (len(direct), float(direct.scores.min()) < 0.05) == (150, True)
    result = cb.val("model_final.pth", config="config.yaml", imgsz=96, iou=0.6, max_det=150, names=["bus"] * 30, **DATA)
    assert_same(saved(result.output, 1), direct.pred_boxes.tensor, direct.scores)


def test_torchvision_as_a_live_model():
    def network(**thresholds):
        torch.manual_seed(0)
        build = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn
        return build(weights=None, weights_backbone=None, num_classes=3, **thresholds).eval()

    result = cb.val(AutoDetectionModel.from_pretrained("torchvision", model=network()), iou=0.9, max_det=120, **DATA)
    pixels = torchvision.transforms.functional.to_tensor(Image.open(pictures()[0]))
    with torch.no_grad():
        (direct,) = network(box_score_thresh=0.001, box_nms_thresh=0.9, box_detections_per_img=120)([pixels])
    assert len(direct["scores"]) > 100
    assert_same(saved(result.output, 1), direct["boxes"], direct["scores"])


def test_mmdet_goes_below_its_own_threshold(monkeypatch):
    """mmcv-lite has no NMS, so torchvision's stands in."""
    from mmdet.apis import inference_detector, init_detector
    from mmengine import Config

    def nms(boxes, scores, iou_threshold, offset):
        return torchvision.ops.nms(boxes, scores, iou_threshold)

    monkeypatch.setattr(sys.modules["mmcv._ext"], "nms", nms, raising=False)
    config = Config.fromfile(files("mmdet") / ".mim/configs/retinanet/retinanet_r18_fpn_1x_coco.py")
    config.merge_from_dict({"model.backbone.init_cfg": None, "model.bbox_head.num_classes": 2})
    config.dump("retinanet.py")
    config.test_dataloader.dataset.pipeline[1].scale = (96, 96)
    config.model.test_cfg.update(score_thr=0.001, max_per_img=150, nms={"type": "nms", "iou_threshold": 0.6})
    torch.manual_seed(0)
    model = init_detector(config, device="cpu", palette="random")
    model.init_weights()
    torch.save(
        {"state_dict": dict(model.state_dict()), "meta": {"dataset_meta": {"classes": ("person", "bus")}}}, "m.pth"
    )
    direct = inference_detector(model, str(pictures()[0])).pred_instances
    assert (len(direct), float(direct.scores.min()) < 0.05) == (150, True)
    result = cb.val("m.pth", config="retinanet.py", imgsz=96, iou=0.6, max_det=150, **DATA)
    assert_same(saved(result.output, 1), direct.bboxes, direct.scores)


def test_libreyolo_gets_every_setting():
    from libreyolo import LibreYOLO9

    torch.manual_seed(0)
    network = LibreYOLO9(None, size="t", nb_classes=2, device="cpu")
    network.model.eval()
    settings = {"conf": 0.000001, "iou": 0.9, "max_det": 400, "imgsz": 320}
    wrapper = AutoDetectionModel.from_pretrained("libreyolo", model=network, device="cpu")
    result = cb.val(wrapper, names=["person", "bus"], **settings, **DATA)
    direct = network(str(pictures()[0]), **settings).boxes
    assert len(direct.conf) > 300
    assert_same(saved(result.output, 1), direct.xyxy, direct.conf)


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["model=broken.pt"], 4, "cannot be loaded"),
        (["model=broken.pt", "model_type=huggingface"], 4, "cannot be loaded"),
        (["model=broken.pt", "model_type=yolov5"], 4, "pip install yolov5"),
        (["model=broken.pt", "model_type=darknet"], 2, "choose from"),
        (["model=yolo11n-cls.yaml"], 4, "cannot be run as a detector"),
    ],
)
def test_an_unusable_model(cli, words, code, said):
    Path("broken.pt").write_text("not weights")
    done = cli("val", "data=gt.json", *words)
    assert (done.code, said in done.err, done.out) == (code, True, ""), done.err


def test_images_that_are_turned_resized_or_broken():
    options = {"imgsz": 160, "conf": 0.00001, "max_det": 5, **DATA}
    upright = cb.val(random_yolo("yolo11n.yaml"), **options).output
    picture, exif = Image.open(pictures()[1]).copy(), Image.Exif()
    exif[274] = 6
    for stored in (picture.rotate(90, expand=True), picture):  # Annotated as it is shown, then as it is stored.
        stored.save(pictures()[1], exif=exif)
        assert cb.val("model.pt", **options).output.read_text() == upright.read_text()
    picture.resize((64, 64)).save(pictures()[1])
    with pytest.raises(cb.InputError, match=r"is 64 x 64 pixels, but .* 1 of 2 images are finished"):
        cb.val("model.pt", **options)
    pictures()[1].write_text("no image")
    with pytest.raises(cb.InputError, match="cannot be read as an image"):
        cb.val("model.pt", **options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_said():
    assert "device-unavailable" in codes(cb.val("yolo11n.yaml", "gt.json", imgsz=64, device="cuda:0"))


def test_ctrl_c_in_a_real_process_and_only_json_on_stdout():
    gt = dataset([obj([5, 90, 312, 203])], names=("person", "bus"), images=20, size=(0, 0))
    for image in gt["images"]:
        shutil.copy(pictures()[1], f"images/{image['file_name']}")
    write_json(Path("gt.json"), gt)
    program = "import tests.live.frameworks; from cocobridge._cli.main import main; raise SystemExit(main())"
    words = [f"model={random_yolo('yolo11n.yaml')}", "data=gt.json", "imgsz=320", "max_det=5", "conf=0.00001", "--json"]
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); {program}", "val", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(p.read_bytes().count(b"\n") > 2 for p in Path().glob("runs/val/*l")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out, "images are finished and kept" in err) == (130, "", True), err
    (partial,) = cb.runs("runs").table["images"]
    again = subprocess.run([*command, "--quiet"], capture_output=True, text=True, check=True)
    assert (2 <= json.loads(again.stdout)["resumed"] == partial < 20, again.stderr) == (True, "")
    assert len(read_json("runs/val/model.json")) == 100


@pytest.mark.parametrize(
    ("folder", "iou_type", "task"),
    [("shapes", "bbox", "detect"), ("shapes", "segm", "segment"), ("poses", "keypoints", "pose")],
)
def test_ultralytics_loads_the_yolo_that_convert_writes(folder, iou_type, task):
    source, images = FIXTURES / folder / "gt.json", FIXTURES / folder / "ultralytics/dataset/images/val"
    done = cb.convert(source, output="yolo", to="yolo", iou_type=iou_type, image_dir=images)
    data = check_det_dataset("yolo/data.yaml", autodownload=False)
    settings = IterableSimpleNamespace(**vars(DEFAULT_CFG) | {"task": task})
    loaded = build_yolo_dataset(settings, data["val"], 1, data, mode="val").labels
    assert len(loaded) == done.images
    assert sum(len(image["cls"]) for image in loaded) == sum(not a["iscrowd"] for a in read_json(source)["annotations"])
    assert data["names"] == yaml.safe_load((images.parents[1] / "data.yaml").read_text())["names"]


@pytest.mark.parametrize("width", [1.005, 1.02])
def test_the_warning_of_boxes_outside_is_where_ultralytics_skips_the_image(width):
    gt = read_json("gt.json")
    gt["annotations"][0]["bbox"] = [0, 0, 320 * width, 100]
    done = cb.convert(gt, output="yolo", to="yolo", image_dir="images")
    data = check_det_dataset("yolo/data.yaml", autodownload=False)
    skipped = len(build_yolo_dataset(DEFAULT_CFG, data["val"], 1, data, mode="val").labels) == 1
    assert ("outside-image" in codes(done), skipped) == (width > 1.01, width > 1.01)


def test_budget_of_a_detectron2_lazy_config():
    from detectron2 import model_zoo
    from detectron2.config import LazyConfig

    LazyConfig.save(model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.py"), "config.yaml")
    settings = cb.convert("gt.json", [], output="run.json", training="config.yaml").settings
    names = ("architecture", "iterations_configured", "batch_size", "learning_rate", "optimizer")
    assert [settings[name] for name in names] == ["GeneralizedRCNN", 90000, 16, 0.02, "SGD"]
