"""`val` with transformers: two published models, and tiny ones at random weights for the other tasks."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image
from pycocotools import mask as mask_api

import cocobridge as cb
from tests.live.val_support import (
    CLASSES,
    DATA,
    PHOTOS,
    assert_same,
    backbone,
    codes,
    maps,
    panoptic_truth,
    photos,  # noqa: F401
    pictures,
    records,
)
from tests.support import read_json, write_json

DETR = "facebook/detr-resnet-50"
LABELS = {"id2label": dict(enumerate(CLASSES))}

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def direct(model, processor, path):
    picture = Image.open(path)
    with torch.no_grad():
        return model.eval()(**processor(images=picture, return_tensors="pt")), [picture.size[::-1]]


def saved(kind, config, processor):
    torch.manual_seed(0)
    model = kind(config)
    model.save_pretrained("model")
    processor.save_pretrained("model")
    return model, processor


def test_detr_keeps_every_detection_whatever_the_batch(cli):
    model = tf.AutoModelForObjectDetection.from_pretrained(DETR)
    categories = [{"id": number, "name": name} for number, name in model.config.id2label.items()]
    write_json(Path("gt.json"), read_json("gt.json") | {"categories": categories})
    done = cli("val", f"model={DETR}", "data=gt.json", "imgsz=160", "device=cpu", "--json")
    assert done.code == 0, done.err
    assert done.json["settings"].items() >= {"max_det": 100, "nms_iou": None, "batch_padding": False}.items()
    processor = tf.AutoImageProcessor.from_pretrained(DETR, size={"shortest_edge": 160, "longest_edge": 267})
    for image, path in enumerate(pictures(), 1):
        output, sizes = direct(model, processor, path)
        (found,) = processor.post_process_object_detection(output, threshold=0.001, target_sizes=sizes)
        ours = records(done.json["output"], image)
        rows = assert_same(ours, found["boxes"], found["scores"], atol=5e-3)
        assert [r["category_id"] for r in ours] == found["labels"][rows].tolist()


def test_a_detector_with_sigmoid_scores():
    sizes = {"hidden_size": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 5}
    config = tf.DabDetrConfig(backbone_config=backbone(4), **LABELS, **sizes)
    model, processor = saved(
        tf.DabDetrForObjectDetection, config, tf.ConditionalDetrImageProcessor(size={"height": 64, "width": 96})
    )
    output, sizes = direct(model, processor, pictures()[0])
    (found,) = processor.post_process_object_detection(output, threshold=0.001, target_sizes=sizes, top_k=7)
    for given in ("model", (model, processor)):
        assert_same(records(cb.val(given, max_det=7, **DATA).output, 1), found["boxes"], found["scores"])


def test_resnet_50():
    for name, photo in (("minibus", PHOTOS[1]), ("military uniform", PHOTOS[0]), ("tench", PHOTOS[0])):
        Path(f"set/{name}").mkdir(parents=True)
        shutil.copy(photo, f"set/{name}")
    result, pipeline = cb.val("microsoft/resnet-50", "set"), tf.pipeline("image-classification", "microsoft/resnet-50")
    tops = {path.parent.name: [each["label"] for each in pipeline(str(path))] for path in Path("set").glob("*/*")}
    assert result.metrics["accuracy_top5"] == pytest.approx(np.mean([name in top for name, top in tops.items()]))
    assert result.metrics["accuracy_top1"] == pytest.approx(np.mean([name == top[0] for name, top in tops.items()]))
    assert 0 < result.metrics["accuracy_top5"] < 1
    assert cb.evaluate("set", result.output, task="classify").metrics == result.metrics


def test_semantic():
    config = tf.SegformerConfig(
        hidden_sizes=[8] * 4, depths=[1] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8, **LABELS
    )
    model, processor = saved(tf.SegformerForSemanticSegmentation, config, tf.SegformerImageProcessor(size=64))
    result = cb.val("model", maps("semantic"), image_dir="images", batch=1)
    (found,) = processor.post_process_semantic_segmentation(*direct(model, processor, pictures()[1]))
    assert (result.task, np.array_equal(Image.open(result.output / "2.png"), found)) == ("semantic", True)


def test_depth():
    config = tf.GLPNConfig(hidden_sizes=[8] * 4, depths=[1] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8)
    model, processor = saved(tf.GLPNForDepthEstimation, config, tf.GLPNImageProcessor())
    result = cb.val("model", maps("depth"), image_dir="images")
    (found,) = processor.post_process_depth_estimation(*direct(model, processor, pictures()[1]))
    np.testing.assert_allclose(np.load(result.output / "2.npy"), found["predicted_depth"], rtol=1e-5)
    assert (result.task, "relative-depth" in codes(result)) == ("depth", False)


def test_restoration():
    config = tf.Swin2SRConfig(embed_dim=8, depths=[1], num_heads=[1], upscale=2, upsampler="pixelshuffledirect")
    model, processor = saved(tf.Swin2SRForImageSuperResolution, config, tf.Swin2SRImageProcessor())
    result = cb.val("model", maps("restore", scale=2), image_dir="images")
    found = direct(model, processor, pictures()[1])[0].reconstruction[0, :, :320, :214].permute(1, 2, 0)
    np.testing.assert_allclose(Image.open(result.output / "2.png"), found.clamp(0, 1) * 255, atol=0.501)


def test_one_model_for_panoptic_and_instances():
    sizes = {"feature_size": 32, "mask_feature_size": 32, "hidden_dim": 32, "encoder_layers": 1, "decoder_layers": 2}
    config = tf.Mask2FormerConfig(backbone_config=backbone(1, 2, 3, 4), num_queries=1, init_std=1.0, **sizes, **LABELS)
    processor = tf.Mask2FormerImageProcessor(size={"height": 64, "width": 64})
    model, _ = saved(tf.Mask2FormerForUniversalSegmentation, config, processor)
    model.class_predictor.weight.data.zero_()
    model.class_predictor.bias.data = torch.tensor([0.0, 5.0, 0.0])
    output, sizes = direct(model, processor, pictures()[0])

    result = cb.val((model, processor), panoptic_truth(), image_dir="images", batch=1)
    (found,) = processor.post_process_panoptic_segmentation(output, target_sizes=sizes, label_ids_to_fuse=set())
    assert np.array_equal(np.array(Image.open(result.output.with_suffix("") / "1.png"))[..., 0], found["segmentation"])
    assert read_json(result.output)["annotations"][0]["segments_info"] == [{"id": 1, "category_id": 2}]

    (ours,) = records(cb.val((model, processor), task="segment", batch=1, **DATA).output, 1)
    (found,) = processor.post_process_instance_segmentation(output, 0.001, target_sizes=sizes, return_binary_maps=True)
    assert np.array_equal(mask_api.decode(ours["segmentation"]), found["segmentation"][0])
