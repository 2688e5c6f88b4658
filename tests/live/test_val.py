"""`val` with real models. What it saves is compared with what each framework predicts when it is called directly."""

import json
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torchvision
import yaml
from PIL import Image
from pycocotools import mask as mask_api
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from ultralytics.data import build_yolo_dataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import DEFAULT_CFG, IterableSimpleNamespace

import cocobridge as cb
from tests.live.frameworks import stubs
from tests.live.val_support import (
    CLASSES,
    DATA,
    assert_same,
    codes,
    detectron2_model,
    photos,  # noqa: F401
    pictures,
    random_yolo,
    records,
    truth_near,
)
from tests.support import FIXTURES, ROOT, dataset, obj, read_json, write_json

stubs.quieten_ultralytics()

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def assert_same_masks(ours, masks, rows):
    theirs = [mask_api.encode(np.asfortranarray(masks[row], np.uint8)) for row in rows]
    assert [r["segmentation"]["counts"] for r in ours] == [each["counts"].decode() for each in theirs]
    assert mask_api.area(theirs).any()


def test_detectron2_masks_past_its_own_cap():
    from detectron2.engine import DefaultPredictor

    config = detectron2_model("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
    result = cb.val("model_final.pth", config="config.yaml", imgsz=128, iou=0.8, max_det=120, batch=1, **DATA)
    config.INPUT.MIN_SIZE_TEST = config.INPUT.MAX_SIZE_TEST = 128
    config.MODEL.ROI_HEADS.NMS_THRESH_TEST, config.TEST.DETECTIONS_PER_IMAGE = 0.8, 120
    direct = DefaultPredictor(config)(cv2.imread(str(pictures()[0])))["instances"]
    ours = records(result.output, 1)
    assert_same_masks(ours, direct.pred_masks.numpy(), assert_same(ours, direct.pred_boxes.tensor, direct.scores))
    assert (len(ours) > 100, list(result.results)) == (True, ["bbox", "segm"])


def test_detectron2_keypoints_through_an_object_of_sahi():
    from detectron2.engine import DefaultPredictor

    config = detectron2_model("COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x.yaml", **{"TEST.DETECTIONS_PER_IMAGE": 5})
    wrapper = AutoDetectionModel.from_pretrained(
        "detectron2", "model_final.pth", config_path="config.yaml", device="cpu"
    )
    ours = records(cb.val(wrapper, max_det=5, batch=1, **DATA).output, 2)
    direct = DefaultPredictor(config)(cv2.imread(str(pictures()[1])))["instances"]
    rows = assert_same(ours, direct.pred_boxes.tensor, direct.scores)
    exported = direct.pred_keypoints[rows].numpy() - [0.5, 0.5, 0]
    np.testing.assert_allclose([r["keypoints"] for r in ours], exported.reshape(5, -1), atol=1e-4)


def test_detectron2_prints_the_same_ap():
    from detectron2.data import build_detection_test_loader
    from detectron2.data.datasets import register_coco_instances
    from detectron2.engine import DefaultPredictor
    from detectron2.evaluation import COCOEvaluator, inference_on_dataset

    config = detectron2_model("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml", **{"DATALOADER.NUM_WORKERS": 0})
    truth_near(cb.val("model_final.pth", config="config.yaml", **DATA).output)
    register_coco_instances("five", {}, "gt.json", "images")
    loader, evaluator = build_detection_test_loader(config, "five"), COCOEvaluator("five", output_dir="own")
    theirs = inference_on_dataset(DefaultPredictor(config).model, loader, evaluator)["bbox"]
    result = cb.val("model_final.pth", config="config.yaml", rules="detectron2", **DATA)
    assert 5 < theirs["AP"] < 95
    assert [result.metrics[key] for key in ("AP", "AP50")] == pytest.approx(
        [theirs["AP"] / 100, theirs["AP50"] / 100], abs=1e-3
    )
    assert read_json(result.sidecar)["settings"].items() >= {"conf": 0.05, "max_det": 100, "nms_iou": 0.5}.items()


def torchvision_model(**thresholds):
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    few = {"rpn_post_nms_top_n_test": 10, "min_size": 64, "max_size": 96}
    return torchvision.models.detection.MaskRCNN(backbone, 3, **few, **thresholds).eval()


def test_torchvision_masks():
    result = cb.val(torchvision_model(), iou=0.9, max_det=4, batch=1, **DATA)
    pixels = torchvision.transforms.functional.to_tensor(Image.open(pictures()[0]))
    with torch.no_grad():
        (direct,) = torchvision_model(box_score_thresh=0.001, box_nms_thresh=0.9, box_detections_per_img=4)([pixels])
    ours = records(result.output, 1)
    rows = assert_same(ours, direct["boxes"], direct["scores"])
    assert_same_masks(ours, direct["masks"][:, 0].numpy() > 0.5, rows)
    assert [r["category_id"] for r in ours] == direct["labels"][rows].tolist()


def test_torchvision_from_its_weights_and_sliced_as_sahi_does():
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=3, min_size=64, max_size=64)
    torch.save(network.state_dict(), "weights.pth")
    Path("model.yaml").write_text(f"model_name: {name}\nnum_classes: 3")
    options = {"model_type": "torchvision", "config": "model.yaml", "imgsz": 64, "conf": 0.3, **DATA}
    result = cb.val("weights.pth", slice=100, overlap=0.1, agnostic=True, **options)
    wrapper = AutoDetectionModel.from_pretrained("torchvision", model=network, confidence_threshold=0.3)
    sizes = {"slice_height": 100, "slice_width": 100, "overlap_height_ratio": 0.1, "overlap_width_ratio": 0.1}
    direct = get_sliced_prediction(str(pictures()[0]), wrapper, postprocess_class_agnostic=True, **sizes)
    wanted = direct.object_prediction_list
    assert_same(records(result.output, 1), [e.bbox.to_xyxy() for e in wanted], [e.score.value for e in wanted])
    assert read_json(result.sidecar)["settings"]["merging"] == "GREEDYNMM IOS 0.5, class-agnostic"


def test_a_checkpoint_of_torchvisions_training_script():
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, weights_backbone=None)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [8, 11])
    states = {"model": network, "optimizer": optimizer, "lr_scheduler": schedule}
    torch.save({key: each.state_dict() for key, each in states.items()} | {"args": Namespace(model=name)}, "last.pth")
    options = {"imgsz": 64, "limit": 1, "class_map": "*=person", "conf": 0, **DATA}
    ours = read_json(cb.val("last.pth", model_type="torchvision", **options).output)
    assert ours == read_json(cb.val(network, **options).output) != []


def test_torchvisions_first_coco_weights_have_no_eps(monkeypatch):
    """Random weights stand in for them, with a variance so small that the eps matters."""
    weights, build = FasterRCNN_ResNet50_FPN_Weights.COCO_V1, torchvision.models.detection.fasterrcnn_resnet50_fpn
    torch.manual_seed(0)
    state, file = build(weights_backbone=None).state_dict(), Path(weights.url).name
    state["backbone.body.bn1.running_var"].fill_(1e-6)
    state["backbone.body.bn1.weight"].fill_(2e-5)
    torch.save(state, file)
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: dict(state))
    options = {"imgsz": 64, "limit": 1, "class_map": "*=person", "conf": 0, **DATA}
    ours = read_json(cb.val(file, model_type="torchvision", **options).output)
    theirs = read_json(cb.val(build(weights=weights), **options).output)
    assert [r["score"] for r in ours] == pytest.approx([r["score"] for r in theirs], rel=1e-3) != []


def test_mmdet_is_not_put_on_an_apple_gpu_unasked(mmdet_model, monkeypatch):
    mmdet_model("retinanet/retinanet_r18_fpn_1x_coco", **{"model.bbox_head.stacked_convs": 1})
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert cb.val("m.pth", "gt.json", config="config.py", limit=1).to_dict()["device"] == "cpu"


def test_a_model_that_only_sahi_knows():
    from sahi.models.torchvision import TorchVisionDetectionModel

    class Mine(TorchVisionDetectionModel):
        pass

    names = {"1": "person", "2": "bus"}
    wrapper = Mine(model=torchvision_model(box_detections_per_img=3), category_mapping=names, device="cpu")
    result = cb.val(wrapper, **DATA)
    assert (codes(result) >= {"through-sahi", "boxes-from-masks"}, len(read_json(result.output)) > 0) == (True, True)


@pytest.fixture
def mmdet_model(monkeypatch):
    """mmcv-lite has no NMS, so torchvision's stands in."""
    from mmdet.apis import init_detector
    from mmengine import Config

    def nms(boxes, scores, iou_threshold, offset):
        return torchvision.ops.nms(boxes, scores, iou_threshold)

    def build(name, **changes):
        config = Config.fromfile(files("mmdet") / f".mim/configs/{name}.py")
        config.merge_from_dict({"model.backbone.init_cfg": None, "model.bbox_head.num_classes": 2} | changes)
        next(step for step in config.test_dataloader.dataset.pipeline if "scale" in step).scale = (96, 96)
        config.dump("config.py")
        torch.manual_seed(0)
        model = init_detector(config, device="cpu", palette="random")
        torch.save({"state_dict": dict(model.state_dict()), "meta": {"dataset_meta": {"classes": CLASSES}}}, "m.pth")
        return model

    monkeypatch.setattr(sys.modules["mmcv._ext"], "nms", nms, raising=False)
    return build


def test_an_mmdet_detr_goes_past_its_own_cap(mmdet_model):
    from mmdet.apis import inference_detector

    small = {"model.encoder.num_layers": 1, "model.decoder.num_layers": 1, "model.num_queries": 130}
    model = mmdet_model("detr/detr_r18_8xb2-500e_coco", **small)
    result = cb.val("m.pth", config="config.py", **DATA)
    model.bbox_head.test_cfg["max_per_img"] = 130
    direct = inference_detector(model, str(pictures()[0])).pred_instances
    assert_same(records(result.output, 1), direct.bboxes, direct.scores)
    assert read_json(result.sidecar)["settings"]["max_det"] == len(direct) == 130


def test_mmdet_masks(mmdet_model):
    from mmdet.apis import inference_detector

    model = mmdet_model(
        "rtmdet/rtmdet-ins_tiny_8xb32-300e_coco",
        **{"model.test_cfg.max_per_img": 5, "model.test_cfg.mask_thr_binary": 0.3},
    )
    ours = records(cb.val("m.pth", config="config.py", max_det=5, batch=1, **DATA).output, 1)
    direct = inference_detector(model, str(pictures()[0])).pred_instances
    assert_same_masks(ours, direct.masks.numpy(), assert_same(ours, direct.bboxes, direct.scores))


def test_mmdet_prints_the_same_ap(mmdet_model):
    from mmengine import Config
    from mmengine.runner import Runner

    mmdet_model("retinanet/retinanet_r18_fpn_1x_coco", **{"model.bbox_head.stacked_convs": 1})
    truth_near(cb.val("m.pth", config="config.py", **DATA).output)
    config = Config.fromfile("config.py")
    data = {"data_root": "", "ann_file": "gt.json", "data_prefix": {"img": "images"}, "metainfo": {"classes": CLASSES}}
    config.merge_from_dict({"test_dataloader": {"dataset": data, "num_workers": 0, "persistent_workers": False}})
    config.merge_from_dict({"test_evaluator.ann_file": "gt.json", "work_dir": "own"})
    runner = Runner.from_cfg(config)
    runner.model.load_state_dict(torch.load("m.pth")["state_dict"])
    theirs = runner.test()
    ours = cb.val("m.pth", config="config.py", rules="mmdet", **DATA).framework_metrics
    assert 0.05 < theirs["coco/bbox_mAP"] < 0.95
    assert {key: ours[key] for key in ("coco/bbox_mAP", "coco/bbox_mAP_50")} == pytest.approx(
        {key: theirs[key] for key in ("coco/bbox_mAP", "coco/bbox_mAP_50")}, abs=1e-3
    )


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["model=broken.pt"], 4, "cannot be loaded"),
        (["model=broken.pt", "model_type=huggingface"], 4, "cannot be loaded"),
        (["model=broken.pt", "model_type=yolov5"], 4, "pip install yolov5"),
        (["model=broken.pt", "model_type=darknet"], 2, "Choose from"),
        (["model=yolo11n-cls.yaml", "task=detect"], 2, "the model can only do classify"),
    ],
)
def test_an_unusable_model(cli, words, code, said):
    Path("broken.pt").write_text("not weights")
    done = cli("val", "data=gt.json", *words)
    assert (done.code, said in done.err, done.out) == (code, True, ""), done.err


def test_ctrl_c_in_a_real_process_and_only_json_on_stdout():
    gt = dataset([obj([5, 9, 31, 20])], names=("person", "bus"), images=20, size=(0, 0))
    for image in gt["images"]:
        shutil.copy(pictures()[1], f"images/{image['file_name']}")
    write_json(Path("gt.json"), gt)
    program = "from cocobridge._cli.main import main; raise SystemExit(main())"
    words = [f"model={random_yolo()}", "data=gt.json", "imgsz=320", "max_det=5", "batch=1", "--json"]
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); {program}", "val", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(p.read_bytes().count(b"\n") > 2 for p in Path().glob("runs/val/*l")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out, "images are finished and saved" in err) == (130, "", True), err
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
    gt["annotations"][0]["bbox"] = [0, 0, 160 * width, 100]
    done = cb.convert(gt, output="yolo", to="yolo", image_dir="images")
    data = check_det_dataset("yolo/data.yaml", autodownload=False)
    skipped = len(build_yolo_dataset(DEFAULT_CFG, data["val"], 1, data, mode="val").labels) == 4
    assert ("outside-image" in codes(done), skipped) == (width > 1.01, width > 1.01)


def test_budget_of_a_detectron2_lazy_config():
    from detectron2 import model_zoo
    from detectron2.config import LazyConfig

    LazyConfig.save(model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.py"), "config.yaml")
    settings = cb.convert("gt.json", [], output="run.json", training="config.yaml").settings
    names = ("architecture", "iterations_configured", "batch_size", "learning_rate", "optimizer")
    assert [settings[name] for name in names] == ["GeneralizedRCNN", 90000, 16, 0.02, "SGD"]
