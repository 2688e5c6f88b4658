"""`val` and `Evaluator` on a CUDA GPU, beside the same model on the CPU. Skipped without one."""

from importlib.resources import files

import numpy as np
import pytest
import torch
import torchvision

import cocobridge as cb
from tests.live.frameworks import stubs
from tests.live.val_support import (
    CLASSES,
    calibrated,
    codes,
    detectron2_model,
    maps,
    photos,  # noqa: F401
    random_yolo,
)
from tests.support import FIXTURES, read_json

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore::cocobridge.InputWarning"),
]


def ultralytics():
    stubs.quieten_ultralytics()
    return {"model": random_yolo("yolo11-seg.yaml")}


def sliced():
    return ultralytics() | {"slice": 96, "task": "detect"}


def libreyolo():
    from libreyolo import LibreYOLO9

    model = LibreYOLO9(None, size="t", nb_classes=2, device="cpu")
    calibrated(model.model)
    return {"model": model.save("best.pt"), "imgsz": 96, "conf": 1e-6}


def huggingface():
    import transformers as tf

    backbone = tf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    config = tf.DetrConfig(backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=1, num_labels=2)
    return {"model": (tf.DetrForObjectDetection(config), tf.DetrImageProcessor()), "imgsz": 96}


def detectron2():
    detectron2_model("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
    return {"model": "model_final.pth", "config": "config.yaml"}


def mmdet():
    from mmdet.apis import init_detector

    small = {"model.backbone.init_cfg": None, "model.bbox_head.num_classes": 2, "model.decoder.num_layers": 1}
    config = str(files("mmdet") / ".mim/configs/detr/detr_r18_8xb2-500e_coco.py")
    model = init_detector(config, device="cpu", palette="random", cfg_options=small)
    model.dataset_meta = {"classes": CLASSES}
    return {"model": model, "imgsz": 96}


def of_torchvision():
    build = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn
    return {"model": build(weights_backbone=None, num_classes=3), "imgsz": 96}


def best_scores(result):
    return [max(r["score"] for r in read_json(result.output) if r["image_id"] == image) for image in range(1, 6)]


@pytest.fixture
def computed_in(monkeypatch):
    """The devices and types in which convolutions gave their results, in full float32 where that is asked for."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    seen = set()

    def note(module, _, output):
        if isinstance(module, torch.nn.Conv2d):
            seen.add((output.device.type, str(output.dtype).removeprefix("torch.")))

    with torch.nn.modules.module.register_module_forward_hook(note):
        yield seen


@pytest.mark.parametrize("build", [ultralytics, sliced, libreyolo, huggingface, detectron2, mmdet, of_torchvision])
def test_detections(build, computed_in):
    torch.manual_seed(0)
    given = build() | {"data": "gt.json", "max_det": 10}
    on_cpu, on_gpu = cb.val(**given, device="cpu"), cb.val(**given, device=0)
    assert best_scores(on_gpu) == pytest.approx(best_scores(on_cpu), abs=1e-3)
    assert (read_json(on_gpu.sidecar)["settings"]["device"], ("cuda", "float32") in computed_in) == ("cuda:0", True)
    for dtype in ("float16", "bfloat16"):
        half = cb.val(**given, device="cuda", half=True, amp_dtype=dtype)
        assert (("cuda", dtype) in computed_in, read_json(half.sidecar)["settings"]["amp_dtype"]) == (True, dtype)
        assert (len(best_scores(half)), "half-unused" in codes(half)) == (5, False)


@pytest.mark.parametrize("half", [False, True])
def test_maps(half, computed_in):
    network = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=2)
    given = {"model": calibrated(network), "data": maps("semantic"), "image_dir": "images", "imgsz": 96}
    on_cpu, on_gpu = cb.val(**given), cb.val(**given, device="cuda", half=half)
    assert on_gpu.metrics["mIoU"] == pytest.approx(on_cpu.metrics["mIoU"], abs=0.02 if half else 1e-3)
    assert ("cuda", "float16" if half else "float32") in computed_in


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_an_evaluator_takes_tensors_on_the_gpu(dtype):
    gt, found = (read_json(FIXTURES / "shapes" / name) for name in ("gt.json", "bbox.json"))
    figures = []
    for device in ("cuda", "cpu"):
        evaluator = cb.Evaluator(gt)
        for image in gt["images"]:
            rows = [r for r in found if r["image_id"] == image["id"]]
            boxes = np.reshape([r["bbox"] for r in rows], (-1, 4))
            output = {
                "boxes": torch.tensor(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), dtype=dtype),
                "scores": torch.tensor([r["score"] for r in rows], dtype=dtype, requires_grad=True),
                "labels": torch.tensor([r["category_id"] for r in rows], dtype=torch.int64),
            }
            evaluator.update(
                [{k: v.to(device) for k, v in output.items()}], image_ids=torch.tensor([image["id"]], device=device)
            )
        figures.append(evaluator.compute().metrics)
    assert figures[0] == figures[1]
    assert figures[0]["AP50"] == pytest.approx(
        read_json(FIXTURES / "shapes/expected.json")["stats"]["bbox"][1], abs=0.02
    )
