"""The frameworks' own objects, and what torch saves of them, score as pycocotools scores the same detections."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask

import cocobridge
from cocobridge._core.shapes.masks import decode
from cocobridge._io.files.pickles import load_pickle
from cocobridge._io.files.source import Source
from tests import synthetic
from tests.formats.reading import Read
from tests.live.frameworks import common
from tests.live.regenerate import driver

DATA = {"bbox": {}, "segm": {"masks": True}, "keypoints": {"keypoints": True}}
NAME_THEIR_IMAGES = ("mmdet", "ultralytics", "libreyolo")
CASES = (
    [(name, "bbox") for name in (*NAME_THEIR_IMAGES, "detectron2", "supervision", "sahi", "huggingface")]
    + [(name, "segm") for name in (*NAME_THEIR_IMAGES, "detectron2", "supervision")]
    + [(name, "keypoints") for name in ("detectron2", "ultralytics", "libreyolo")]
)


def file_names(gt):
    return [image["file_name"] for image in gt["images"]]


def check(gt, detections, source, iou_type="bbox", **options):
    metrics = cocobridge.evaluate(gt, source, iou_type=iou_type, **options).metrics
    expected = common.reference(gt, detections, iou_type).stats[:3]
    assert [metrics["AP"], metrics["AP50"], metrics["AP75"]] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("framework", "iou_type"), CASES)
def test_in_every_container(framework, iou_type):
    gt, detections = synthetic.dataset(7, **DATA[iou_type])
    objects, names = driver(framework).live(gt, detections), file_names(gt)
    options = {"names": list(common.classes(gt).values())} if framework == "huggingface" else {}
    listed = options if framework in NAME_THEIR_IMAGES else options | {"image_list": names}
    check(gt, detections, objects, iou_type, **listed)
    check(gt, detections, iter(objects), iou_type, **listed)
    check(gt, detections, dict(zip(names, objects, strict=True)), iou_type, **options)
    by_id = {image["id"]: each for image, each in zip(gt["images"], objects, strict=True)}
    check(gt, detections, by_id, iou_type, **options)
    single = Read(gt, objects[0], **options, image_list=names[:1])
    assert single.classes == [each["category_id"] for each in detections if each["image_id"] == gt["images"][0]["id"]]
    assert single.detections.format == framework


def test_detectron2_model_output_is_left_unchanged():
    gt, detections = synthetic.dataset(7, keypoints=True)
    outputs = [{"instances": each} for each in driver("detectron2").live(gt, detections)]
    before = outputs[0]["instances"].pred_keypoints.clone()
    check(gt, detections, outputs, "keypoints", image_list=file_names(gt))
    assert torch.equal(outputs[0]["instances"].pred_keypoints, before)


def test_mmdet_dicts_and_inferencer():
    from mmdet.apis import DetInferencer

    gt, detections = synthetic.dataset(7, masks=True)
    samples = driver("mmdet").live(gt, detections)
    check(gt, detections, [sample.to_dict() for sample in samples], "segm")
    check(gt, detections, {"predictions": samples, "visualization": []}, "segm")
    returned = {"predictions": [DetInferencer.pred2dict(None, sample) for sample in samples], "visualization": []}
    check(gt, detections, returned, "segm", image_list=file_names(gt))


def test_mmdet_per_class_arrays(tmp_path):
    from mmdet.structures.bbox import bbox2result

    gt, detections = synthetic.dataset(7)
    found = [sample.pred_instances for sample in driver("mmdet").live(gt, detections)]
    arrays = [bbox2result(torch.cat([each.bboxes, each.scores[:, None]], 1), each.labels, 5) for each in found]
    (tmp_path / "results.pkl").write_bytes(pickle.dumps(arrays, 2))
    for source in (arrays, tmp_path / "results.pkl"):
        check(gt, detections, source, image_list=file_names(gt))


@pytest.mark.parametrize("iou_type", ["bbox", "keypoints"])
def test_ultralytics_summary(iou_type):
    gt, detections = synthetic.dataset(7, **DATA[iou_type])
    summaries = [json.loads(json.dumps(each.summary())) for each in driver("ultralytics").live(gt, detections)]
    check(gt, detections, summaries, iou_type, image_list=file_names(gt))


@pytest.mark.parametrize("shape", [(301, 500), (500, 333), (90, 120)])
def test_ultralytics_masks_leave_the_letterbox(shape):
    """A mask goes into the network's frame by Ultralytics' own resize, and must come back to where it was."""
    from ultralytics.data.augment import LetterBox
    from ultralytics.engine.results import Results

    down, across = np.ogrid[: shape[0], : shape[1]]
    disc = np.hypot(down - shape[0] / 3, across - shape[1] / 3) < min(shape) / 4
    framed = LetterBox(320, auto=True)(image=np.dstack([disc * np.uint8(255)] * 3))[..., 0] > 127
    boxes, masks = torch.tensor([[0, 0, 9, 9, 0.9, 0]]), torch.from_numpy(framed[None]).byte()
    results = Results(np.zeros((*shape, 3), np.uint8), "a.jpg", {0: "disc"}, boxes=boxes, masks=masks)
    image = {"id": 1, "file_name": "a.jpg", "height": shape[0], "width": shape[1]}
    gt = {"images": [image], "categories": [{"id": 1, "name": "disc"}], "annotations": []}
    back = decode(Read(gt, results).detections.masks.rles(np.arange(1))[0]).astype(bool)
    assert (back & disc).sum() / (back | disc).sum() > 0.98


def test_a_real_ultralytics_model_streams(tmp_path):
    from ultralytics import YOLO

    gt = synthetic.ground_truth(7, images=2, classes={id_: f"class {id_}" for id_ in range(1, 81)})
    common.write_images(gt, tmp_path)
    model = YOLO("yolo11n.yaml")
    settings = {"conf": 0, "max_det": 5, "imgsz": 64, "verbose": False}
    expected = model.predict(tmp_path, **settings)
    found = Read(gt, model.predict(tmp_path, stream=True, **settings))
    assert found.scores == torch.cat([each.boxes.conf for each in expected]).tolist() != []
    assert found.classes == [int(label) + 1 for each in expected for label in each.boxes.cls]


def drawn(polygons, image):
    return coco_mask.merge(coco_mask.frPyObjects(polygons, image["height"], image["width"]))


def test_sahi_lists_polygons_and_paths(tmp_path):
    from sahi.prediction import PredictionResult

    gt, detections = synthetic.dataset(7, masks=True)
    results, names = driver("sahi").live(gt, detections), file_names(gt)
    pairs = list(zip(gt["images"], results, strict=True))
    records = [(image, record) for image, result in pairs for record in result.to_coco_predictions(image["id"])]
    own = [record | {"segmentation": drawn(record["segmentation"], image)} for image, record in records]
    check(gt, own, [record for _, record in records], "segm")
    check(gt, own, [result.to_coco_predictions() for result in results], "segm", image_list=names)
    check(gt, own, [result.object_prediction_list for result in results], "segm", image_list=names)
    common.write_images(gt, tmp_path)
    paths = [PredictionResult(each.object_prediction_list, str(tmp_path / image["file_name"])) for image, each in pairs]
    check(gt, own, paths, "segm")


@pytest.mark.parametrize(("model", "field"), [("maskrcnn", "masks"), ("keypointrcnn", "keypoints")])
def test_a_real_torchvision_model_with_gradients(model, field):
    import torchvision

    torch.manual_seed(0)
    settings = {"weights_backbone": None, "num_classes": 2, "min_size": 64, "box_score_thresh": 0}
    settings |= {"box_detections_per_img": 3, "rpn_post_nms_top_n_test": 10}
    outputs = torchvision.models.get_model(f"{model}_resnet50_fpn", **settings).eval()([torch.rand(3, 64, 64)])
    assert outputs[0]["scores"].requires_grad
    gt = {"images": [{"id": 1, "width": 64, "height": 64}], "categories": [{"id": 1, "name": "a"}], "annotations": []}
    found = Read(gt, outputs).detections
    assert found.score.tolist() == outputs[0]["scores"].tolist() != []
    if field == "masks":
        assert found.masks.areas.tolist() == (outputs[0]["masks"] > 0.5).sum((1, 2, 3)).tolist()
    else:
        assert found.keypoints.tolist() == outputs[0]["keypoints"].tolist()


@pytest.mark.parametrize("binary_maps", [False, True])
def test_hugging_face_instance_segmentation(binary_maps):
    from transformers import Mask2FormerImageProcessor

    logits = torch.full((1, 2, 384, 384), -9.0)
    logits[0, 0, :96], logits[0, 1, 192:] = 9, 9
    outputs = SimpleNamespace(class_queries_logits=torch.eye(2, 3)[None] * 9, masks_queries_logits=logits)
    found = Mask2FormerImageProcessor().post_process_instance_segmentation(outputs, return_binary_maps=binary_maps)
    categories = [{"id": 0, "name": "a"}, {"id": 1, "name": "b"}]
    gt = {"images": [{"id": 1, "width": 384, "height": 384}], "categories": categories, "annotations": []}
    assert [row[1:3] for row in Read(gt, found).rows] == [(0, [0, 0, 384, 96]), (1, [0, 192, 384, 192])]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_are_widened_exactly(dtype):
    gt, detections = synthetic.dataset(7)
    found = driver("huggingface").live(gt, detections)[0]
    found |= {key: found[key].to(dtype).requires_grad_() for key in ("boxes", "scores")}
    read = Read(gt, found, image_list=file_names(gt)[:1], labels="index")
    assert read.scores == found["scores"].tolist()
    assert [box[:2] for box in read.boxes] == found["boxes"][:, :2].tolist()


SAVERS = {
    "zip": torch.save,
    "legacy": lambda value, path: torch.save(value, path, _use_new_zipfile_serialization=False),
    "pickle 2": lambda value, path: path.write_bytes(pickle.dumps(value, 2)),
    "pickle 5": lambda value, path: path.write_bytes(pickle.dumps(value, 5)),
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_tensors_come_back_as_torch_saved_them(save, tmp_path):
    whole = torch.arange(-12, 12).reshape(4, 6) / 4
    types = ["double", "float", "half", "bfloat16", "long", "int", "short", "char", "bool"]
    tensors = [getattr(whole, name)() for name in types] + [whole.abs().byte(), whole.clone().requires_grad_()]
    tensors += [whole.T, whole[1:, ::2], whole[2, 3], whole[:0], whole[:1].expand(3, 6), torch.empty(0, 4)]
    save({"tensors": tensors, "size": whole.shape}, tmp_path / "saved.pth")
    loaded = load_pickle(Source(tmp_path / "saved.pth"))
    assert loaded["size"] == (4, 6)
    assert [(each.shape, each.tolist()) for each in loaded["tensors"]] == [(t.shape, t.tolist()) for t in tensors]


def test_saved_framework_objects_are_refused_by_name(tmp_path):
    gt, detections = synthetic.dataset(7)
    torch.save(driver("detectron2").live(gt, detections), tmp_path / "instances.pth")
    with pytest.raises(cocobridge.InputError, match=r"detectron2\.structures\.instances\.Instances"):
        cocobridge.evaluate(gt, tmp_path / "instances.pth")
