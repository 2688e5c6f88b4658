"""`val` saves what each framework's own prediction gives, for the further tasks and heads that it has."""

import shutil
from pathlib import Path

import cv2
import libreyolo
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from pycocotools import mask as mask_api
from ultralytics import RTDETR, YOLO

import cocobridge as cb
from tests.live.frameworks import stubs
from tests.live.val_support import (
    CLASSES,
    DATA,
    assert_same,
    calibrated,
    codes,
    detectron2_model,
    maps,
    panoptic_truth,
    photos,  # noqa: F401
    pictures,
    random_yolo,
    records,
    truth_near,
)
from tests.support import read_json, write_json

stubs.quieten_ultralytics()

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

FOLDER = {"image_dir": "images", "device": "cpu", "batch": 1}


def libre(family, size, **more):
    torch.manual_seed(0)
    model = getattr(libreyolo, family)(None, size=size, device="cpu", **more)
    model.model.eval()
    return model


def second(result):
    """Return what was saved for the second photo."""
    (path,) = result.output.glob("2.*")
    return np.load(path) if path.suffix == ".npy" else np.array(Image.open(path))


def class_folders():
    for number, path in enumerate(pictures()):
        Path(f"set/{CLASSES[number % 2]}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"set/{CLASSES[number % 2]}")
    return "set"


def second_scores(result):
    return next(row[1:] for row in np.loadtxt(result.output, str, delimiter=",") if "2.png" in row[0]).astype(float)


def test_ultralytics_classes():
    result = cb.val(random_yolo("yolo11-cls.yaml"), class_folders())
    assert second_scores(result) == pytest.approx(YOLO("model.pt")(pictures()[1])[0].probs.data, abs=1e-5)


@pytest.mark.parametrize(("name", "task", "field"), [("sem", "semantic", "semantic_mask"), ("depth", "depth", "depth")])
def test_ultralytics_maps(name, task, field):
    result = cb.val(random_yolo(f"yolo26-{name}.yaml"), maps(task), **FOLDER)
    np.testing.assert_allclose(second(result), getattr(YOLO("model.pt")(pictures()[1])[0], field).data, rtol=1e-5)
    assert (result.task, len(np.unique(second(result))) > 1) == (task, True)


def test_ultralytics_rt_detr():
    torch.manual_seed(0)
    network = RTDETR("rtdetr-l.yaml").model
    network = calibrated(type(network)("rtdetr-l.yaml", nc=2, verbose=False), 128)
    network.names = dict(enumerate(CLASSES))
    torch.save({"model": network, "train_args": {"task": "detect", "imgsz": 128}}, "model.pt")
    truth_near(cb.val("model.pt", **DATA).output)
    cb.convert("gt.json", output="yolo", to="yolo", image_dir="images")
    own = YOLO("model.pt").val(data="yolo/data.yaml", project=Path("own").absolute(), plots=False, workers=0)
    result = cb.val("model.pt", "yolo/data.yaml", rules="ultralytics")
    assert 0.05 < own.box.map == pytest.approx(result.metrics["AP"], abs=1e-3)
    assert read_json(result.sidecar)["settings"]["nms_iou"] is None


def test_libreyolo_masks():
    model = libre("LibreRTMDet", "t", nb_classes=2, task="segment")
    calibrated(model.model)
    cb.convert("gt.json", output="yolo", to="yolo", iou_type="segm", image_dir="images")
    same = {"data": "yolo/data.yaml", "imgsz": 96, "max_det": 8, "workers": 0}
    model.val(save_json=True, save_dir="own", **same)
    theirs = next(read_json(p) for p in Path("own").glob("*.json") if "segmentation" in p.read_text())
    ours = read_json(cb.val(model, **same).output)
    assert sorted(r["segmentation"]["counts"] for r in ours) == sorted(r["segmentation"]["counts"] for r in theirs)
    assert any(mask_api.area(r["segmentation"]) for r in ours)


def test_libreyolo_keypoints():
    model = libre("LibreYOLONAS", "n", nb_classes=1, task="pose")
    ours = records(cb.val(model, max_det=5, batch=1, names=["person"], **DATA).output, 2)
    direct = model(str(pictures()[1]), conf=0.001, iou=0.6, max_det=5)
    rows = assert_same(ours, direct.boxes.xyxy, direct.boxes.conf)
    np.testing.assert_allclose([r["keypoints"] for r in ours], direct.keypoints.data[rows].flatten(1), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "size", "task", "field", "options"),
    [
        ("LibrePIDNet", "s", "semantic", "semantic_mask", {"imgsz": 128}),
        ("LibreZipDepth", "b", "depth", "depth_map", {"imgsz": 96}),
        ("LibreQuickSRNet", "m2", "restore", "restored", {}),
    ],
)
def test_libreyolo_maps(family, size, task, field, options):
    model = libre(family, size, nb_classes=2 if task == "semantic" else 1)
    result = cb.val(model, maps(task, scale=2), **options, **FOLDER)
    np.testing.assert_allclose(second(result), getattr(model(str(pictures()[1]), **options), field).data, rtol=1e-5)
    assert (result.task, "relative-depth" in codes(result)) == (task, task == "depth")


def test_libreyolo_classes():
    model = libre("LibreMobileNetV4", "s", nb_classes=2)
    assert second_scores(cb.val(model, class_folders())) == pytest.approx(
        model(str(pictures()[1])).probs.data, abs=1e-5
    )


def test_libreyolo_points():
    model = libre("LibreFOMO", "s", nb_classes=2)
    cb.convert("gt.json", output="yolo", to="yolo", image_dir="images")
    result = cb.val(model, "yolo/data.yaml", batch=1)
    direct = model(str(pictures()[1]), conf=0.001).points
    ours = read_json(result.output)["results"][1]["detections"]
    assert (result.task, len(ours) > 0, [each["point_xy"] for each in ours]) == ("points", True, direct.xy.tolist())


def test_detectron2_panoptic_and_semantic():
    from detectron2.engine import DefaultPredictor

    small = {"MODEL.SEM_SEG_HEAD.CONVS_DIM": 32, "MODEL.SEM_SEG_HEAD.NUM_CLASSES": 2, "MODEL.ROI_HEADS.NUM_CLASSES": 1}
    small |= {
        "MODEL.PANOPTIC_FPN.COMBINE.STUFF_AREA_LIMIT": 1,
        "MODEL.PANOPTIC_FPN.COMBINE.INSTANCES_CONFIDENCE_THRESH": 0.3,
    }
    config = detectron2_model("COCO-PanopticSegmentation/panoptic_fpn_R_50_1x.yaml", **small)
    direct = DefaultPredictor(config)(cv2.imread(str(pictures()[1])))
    result = cb.val("model_final.pth", panoptic_truth(), config="config.yaml", **FOLDER)
    ids, segments = direct["panoptic_seg"]
    assert np.array_equal(np.array(Image.open(result.output.with_suffix("") / "2.png"))[..., 0], ids)
    wanted = [{"id": each["id"], "category_id": 1 if each["isthing"] else 2} for each in segments]
    assert read_json(result.output)["annotations"][1]["segments_info"] == wanted != []
    result = cb.val("model_final.pth", maps("semantic"), config="config.yaml", task="semantic", **FOLDER)
    assert np.array_equal(second(result), direct["sem_seg"].argmax(dim=0))


def test_detectron2_panoptic_with_the_names_of_coco():
    from detectron2.data import MetadataCatalog
    from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES
    from detectron2.engine import DefaultPredictor

    trained_on = "coco_2017_train_panoptic_separated"
    changes = {"MODEL.SEM_SEG_HEAD.CONVS_DIM": 32, "MODEL.ROI_HEADS.NUM_CLASSES": 80, "DATASETS.TRAIN": (trained_on,)}
    changes["MODEL.PANOPTIC_FPN.COMBINE.STUFF_AREA_LIMIT"] = 1
    config = detectron2_model("COCO-PanopticSegmentation/panoptic_fpn_R_50_1x.yaml", **changes)
    truth = write_json(Path("panoptic.json"), read_json(panoptic_truth()) | {"categories": COCO_CATEGORIES})
    result = cb.val("model_final.pth", truth, config="config.yaml", limit=1, **FOLDER)
    ids = {number: key for key, number in MetadataCatalog.get(trained_on).stuff_dataset_id_to_contiguous_id.items()}
    segments = DefaultPredictor(config)(cv2.imread(str(pictures()[0])))["panoptic_seg"][1]
    wanted = [{"id": each["id"], "category_id": ids[each["category_id"]]} for each in segments]
    assert read_json(result.output)["annotations"][0]["segments_info"] == wanted
    assert any(each["category_id"] >= 171 for each in wanted)  # Those are the names that its metadata shortens.


def test_torchvision_classes_and_semantic():
    torch.manual_seed(0)
    photo, models = Image.open(pictures()[1]), torchvision.models
    network = calibrated(models.mobilenet_v3_small(num_classes=2))
    scores = network(models.MobileNet_V3_Small_Weights.IMAGENET1K_V1.transforms()(photo)[None]).softmax(dim=1)[0]
    assert second_scores(cb.val(network, class_folders())) == pytest.approx(scores.detach(), abs=1e-5)

    network = calibrated(models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=2))
    steps = models.segmentation.LRASPP_MobileNet_V3_Large_Weights.DEFAULT.transforms(resize_size=107)
    result = cb.val(network, maps("semantic"), imgsz=107, **FOLDER)
    assert np.array_equal(second(result), network(steps(photo)[None])["out"][0].argmax(dim=0))
