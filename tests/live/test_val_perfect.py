"""`val` undoes what a processor of transformers did: a network that gives its training target scores 1.

Each network is a tiny real one. It is run, so that it has to accept its input, and then its output is replaced.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image
from torch.nn.functional import interpolate, one_hot

import cocobridge as cb
from cocobridge._core.codes import STOPS
from tests.live.val_support import backbone, codes
from tests.support import dataset, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

NAMES = ("cat", "traffic light", "sky")
LABELS = {"id2label": dict(enumerate(NAMES))}
SIZES = [(240, 120), (120, 200), (240, 120), (180, 180), (200, 140), (150, 250)]
COLOURS = torch.tensor([[0, 0, 1], [1, 0, 0], [0, 1, 0], [1, 1, 1], [0, 0, 0]], dtype=torch.float32)
CLASS_OF = np.array([2, 0, 1, 0])
"""A photo shows each segment in its own colour: the sky, a cat, a traffic light and another cat. Black is padding."""
PADDED = {
    "size": {"max_height": 128, "max_width": 128},
    "do_pad": True,
    "pad_size": {"height": 128, "width": 128},
}
SMALL = {"encoder_layers": 1, "decoder_layers": 2, "num_queries": 6}
SMALL_VIT = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}


def boxes_in(width, height):
    return [
        [width // 20, height // 10, width // 4, height // 2],
        [2 * width // 5, height // 2, width // 4, 2 * height // 5],
        [7 * width // 10, height // 10, width // 4, height // 3],
    ]


def segments_in(width, height):
    ids = np.zeros((height, width), np.uint8)
    for number, (x, y, w, h) in enumerate(boxes_in(width, height), 1):
        ids[y : y + h, x : x + w] = number
    return ids


def depth_of(ids):
    return (8 - 2 * ids).astype(np.float32) if isinstance(ids, np.ndarray) else 8.0 - 2 * ids.clamp(max=3)


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch):
    """The photos, with their truth for each task."""
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for folder in ("images", "panoptic", "semantic", "raw", "depth"):
        Path(folder).mkdir()
    objects, entries = [], []
    for image, size in enumerate(SIZES, 1):
        ids = segments_in(*size)
        Image.fromarray((COLOURS.numpy()[ids] * 255).astype(np.uint8)).save(f"images/{image}.png")
        Image.fromarray(np.dstack([ids + 1, 0 * ids, 0 * ids])).save(f"panoptic/{image}.png")
        Image.fromarray(CLASS_OF[ids].astype(np.uint8)).save(f"semantic/{image}.png")
        Image.fromarray((CLASS_OF[ids] + 1).astype(np.uint8) * (ids != 3)).save(f"raw/{image}.png")
        np.save(f"depth/{image}.npy", depth_of(ids))
        info = [{"id": n + 1, "category_id": int(c) + 1, "area": int((ids == n).sum())} for n, c in enumerate(CLASS_OF)]
        entries.append({"image_id": image, "file_name": f"{image}.png", "segments_info": info})
        for (x, y, w, h), label in zip(boxes_in(*size), CLASS_OF[1:].tolist(), strict=True):
            objects.append(obj([x, y, w, h], label + 1, image, segmentation=[[x, y, x + w, y, x + w, y + h, x, y + h]]))
    gt = dataset(objects, names=NAMES, images=len(SIZES))
    for entry, (width, height) in zip(gt["images"], SIZES, strict=True):
        entry.update(file_name=f"{entry['id']}.png", width=width, height=height)
    write_json(Path("gt.json"), gt)
    categories = [{"id": n, "name": name, "isthing": int(name != "sky")} for n, name in enumerate(NAMES, 1)]
    write_json(Path("panoptic.json"), {"annotations": entries, "categories": categories})


def val(model, processor, data, **options):
    return cb.val((model, processor), data, image_dir="images", device="cpu", **options)


def replaced(model, change):
    """`change` gets the network's output and its arguments, and changes the output."""

    def hook(_, arguments, named, output):
        change(output, named)

    model.register_forward_hook(hook, with_kwargs=True)
    return model


def seen_in(pixel_values, processor):
    """Return the segment at each pixel of the network's input."""
    if processor.do_normalize:
        mean, std = (torch.tensor(each)[:, None, None] for each in (processor.image_mean, processor.image_std))
        pixel_values = pixel_values * std + mean
    if getattr(processor, "do_flip_channel_order", False):
        pixel_values = pixel_values.flip(1)
    return (pixel_values[:, None] - COLOURS[None, :, :, None, None]).abs().sum(dim=2).argmin(dim=1)


def boxes_seen_in(pixel_values, processor):
    """Return centres and sizes, as fractions of the input."""
    seen = seen_in(pixel_values, processor)
    boxes = []
    for mask in (image == number for image in seen for number in (1, 2, 3)):
        xs, ys = (torch.where(mask.sum(dim=axis) > mask.sum(dim=axis).max() / 2)[0] for axis in (0, 1))
        boxes.append([(xs[0] + xs[-1] + 1) / 2, (ys[0] + ys[-1] + 1) / 2, xs[-1] + 1 - xs[0], ys[-1] + 1 - ys[0]])
    return torch.tensor(boxes).reshape(len(seen), 3, 4) / torch.tensor(seen.shape[:0:-1] * 2)


def sure_of(labels, columns):
    return 20.0 * one_hot(torch.as_tensor(labels), columns) - 10


def detr():
    return tf.DetrForObjectDetection(tf.DetrConfig(backbone_config=backbone(4), d_model=32, **SMALL, **LABELS))


def deformable_detr():
    config = tf.DeformableDetrConfig(backbone_config=backbone(2, 3, 4), d_model=32, **SMALL, **LABELS)
    return tf.DeformableDetrForObjectDetection(config)


def rt_detr():
    sizes = {"encoder_hidden_dim": 32, "d_model": 32, "decoder_in_channels": [32] * 3, "encoder_in_channels": [8] * 3}
    return tf.RTDetrForObjectDetection(tf.RTDetrConfig(backbone_config=backbone(2, 3, 4), **sizes, **SMALL, **LABELS))


def yolos():
    return tf.YolosForObjectDetection(tf.YolosConfig(image_size=[128, 128], **SMALL_VIT, **LABELS))


@pytest.mark.parametrize("settings", [PADDED, {"size": {"height": 96, "width": 128}}], ids=["padded", "stretched"])
@pytest.mark.parametrize(
    ("build", "kind"), [(detr, "Detr"), (deformable_detr, "DeformableDetr"), (rt_detr, "RTDetr"), (yolos, "Yolos")]
)
def test_boxes(build, kind, settings):
    processor, gt, targets = getattr(tf, f"{kind}ImageProcessor")(**settings), read_json("gt.json"), {}
    for image in gt["images"]:
        own = [each for each in gt["annotations"] if each["image_id"] == image["id"]]
        photo = Image.open(f"images/{image['file_name']}")
        sample = processor(photo, {"image_id": image["id"], "annotations": own}, return_tensors="pt")
        targets[sample["pixel_values"].numpy().tobytes()] = sample["labels"][0]

    def change(output, named):
        labels = [targets[each.numpy().tobytes()] for each in named["pixel_values"]]
        output.logits = torch.stack([sure_of(each["class_labels"] - 1, output.logits.shape[-1]) for each in labels])
        output.pred_boxes = torch.stack([each["boxes"] for each in labels])

    assert val(replaced(build(), change), processor, "gt.json").metrics["AP"] == pytest.approx(1)


def words():
    vocabulary = "[PAD] [UNK] [CLS] [SEP] [MASK] . cat traffic light sky the task is panoptic instance semantic kitten"
    return tf.BertTokenizer({word: number for number, word in enumerate(vocabulary.split())})


def owl(kind):
    text = SMALL_VIT | {"vocab_size": 20, "max_position_embeddings": 8}
    config = getattr(tf, f"{kind}Config")(
        text_config=text, vision_config=SMALL_VIT | {"image_size": 256, "patch_size": 64}, projection_dim=32
    )
    images, tokenizer = getattr(tf, f"{kind}ImageProcessor")(size={"height": 256, "width": 256}), words()

    def change(output, named):
        asked = tokenizer.batch_decode(named["input_ids"][: output.logits.shape[-1]], skip_special_tokens=True)
        places = [[name.replace("kitten", "cat") for name in asked].index(NAMES[label]) for label in CLASS_OF[1:]]
        output.pred_boxes = boxes_seen_in(named["pixel_values"], images)
        output.logits = sure_of(places, len(asked)).expand(len(output.pred_boxes), -1, -1)
        model.asked = asked

    model = replaced(getattr(tf, f"{kind}ForObjectDetection")(config), change)
    return model, getattr(tf, f"{kind}Processor")(images, tokenizer)


@pytest.mark.parametrize("kind", ["OwlViT", "Owlv2"])
def test_class_names_are_the_prompts(kind):
    model, processor = owl(kind)
    assert (val(model, processor, "gt.json").metrics["AP75"], model.asked) == (pytest.approx(1), list(NAMES))
    result = val(model, processor, "gt.json", class_map="kitten=cat", imgsz=320)
    assert (result.metrics["AP75"], model.asked) == (pytest.approx(1), ["kitten", *NAMES[1:]])


@pytest.mark.parametrize(("most_tokens", "passes"), [(256, 1), (7, 2)])
def test_grounding_dino_scores_each_name_by_its_tokens(most_tokens, passes):
    text = tf.BertConfig(vocab_size=20, **SMALL_VIT)
    config = tf.GroundingDinoConfig(
        backbone_config=backbone(2, 3, 4), text_config=text, d_model=32, max_text_len=most_tokens, **SMALL
    )
    images, tokenizer, sentences = tf.GroundingDinoImageProcessor(**PADDED), words(), set()

    def change(output, named):
        tokens = tokenizer.convert_ids_to_tokens(named["input_ids"][0])
        sentences.add(" ".join(tokens))
        assert len(tokens) <= most_tokens
        output.pred_boxes = boxes_seen_in(named["pixel_values"], images)
        own = torch.tensor([[token in NAMES[label].split() for token in tokens] for label in CLASS_OF[1:]])
        output.logits = (20.0 * own - 10).expand(len(output.pred_boxes), -1, -1)

    model = replaced(tf.GroundingDinoForObjectDetection(config), change)
    result = val(model, tf.GroundingDinoProcessor(images, tokenizer), "gt.json")
    assert (result.metrics["AP75"], result.fixed.micro.f1, len(sentences)) == (pytest.approx(1), 1, passes)


def mask2former():
    sizes = {"feature_size": 32, "mask_feature_size": 32, "hidden_dim": 32}
    config = tf.Mask2FormerConfig(backbone_config=backbone(1, 2, 3, 4), **sizes, **SMALL, **LABELS)
    return tf.Mask2FormerForUniversalSegmentation(config), tf.Mask2FormerImageProcessor(
        size={"height": 128, "width": 128}
    )


def padded_mask2former():
    return mask2former()[0], tf.Mask2FormerImageProcessor(size=PADDED["size"], pad_size=PADDED["pad_size"])


def detr_with_masks():
    wide = tf.ResNetConfig(
        embedding_size=8, hidden_sizes=[16] * 4, depths=[1] * 4, out_features=[f"stage{n}" for n in (1, 2, 3, 4)]
    )
    config = tf.DetrConfig(backbone_config=wide, d_model=128, **SMALL, **LABELS)
    return tf.DetrForSegmentation(config), tf.DetrImageProcessor(**PADDED)


def eomt(**settings):
    config = tf.EomtConfig(image_size=128, num_queries=6, num_blocks=1, **SMALL_VIT, **LABELS)
    settings = settings or {"size": {"shortest_edge": 128, "longest_edge": 128}, "do_pad": True}
    return tf.EomtForUniversalSegmentation(config), tf.EomtImageProcessor(**settings)


def eomt_in_patches():
    return eomt(size={"shortest_edge": 128, "longest_edge": None}, do_split_image=True)


def oneformer():
    sizes = {"conv_dim": 32, "mask_dim": 32, "hidden_dim": 32, "text_encoder_n_ctx": 2}
    config = tf.OneFormerConfig(backbone_config=backbone(1, 2, 3, 4), **sizes, **SMALL, **LABELS)
    about = {n: {"name": name, "isthing": name != "sky"} for n, name in enumerate(NAMES)}
    Path("classes.json").write_text(json.dumps(about))
    images = tf.OneFormerImageProcessor(
        size={"shortest_edge": 96, "longest_edge": 256}, repo_path=".", class_info_file="classes.json"
    )
    return tf.OneFormerForUniversalSegmentation(config), tf.OneFormerProcessor(images, words())


@pytest.mark.parametrize(
    ("task", "data", "metric"),
    [("panoptic", "panoptic.json", "PQ"), ("segment", "gt.json", "AP75"), ("semantic", "semantic", "mIoU")],
)
@pytest.mark.parametrize("build", [mask2former, padded_mask2former, detr_with_masks, eomt, eomt_in_patches, oneformer])
def test_masks_of_queries(build, task, data, metric):
    """The two halves of the sky come between the things. The last query is a weak one that covers everything."""
    model, processor = build()
    images = getattr(processor, "image_processor", processor)

    def change(output, named):
        seen = seen_in(named["pixel_values"], images)
        on_left = torch.arange(seen.shape[-1]) < seen.shape[-1] // 3
        masks = [(seen == 0) & on_left, seen == 1, (seen == 0) & ~on_left, seen == 2, seen == 3, seen >= 0]
        logits = sure_of([2, 0, 2, 1, 0, 3], 4)
        logits[-1, 0] = 6
        names = ("logits", "pred_masks") if "logits" in output else ("class_queries_logits", "masks_queries_logits")
        output[names[0]], output[names[1]] = logits.expand(len(seen), -1, -1), 20.0 * torch.stack(masks, dim=1) - 10
        if "task_inputs" in named:
            word = task.replace("segment", "instance")
            assert torch.equal(named["task_inputs"][:1], processor(Image.open("images/1.png"), [word])["task_inputs"])

    assert val(replaced(model, change), processor, data, task=task).metrics[metric] > 0.95


@pytest.mark.parametrize(
    ("build", "data"), [(oneformer, "semantic"), (eomt_in_patches, "semantic"), (lambda: owl("Owlv2"), "gt.json")]
)
def test_a_saved_folder_is_the_same_model(build, data):
    model, processor = build()
    model._forward_hooks.clear()
    model.save_pretrained("model")
    processor.save_pretrained("model")
    options = {"task": "semantic" if data == "semantic" else None, "limit": 1, "allow": STOPS}
    live, saved = val(model, processor, data, **options), cb.val("model", data, image_dir="images", **options)
    files = [each.output / "1.png" if each.output.is_dir() else each.output for each in (live, saved)]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_prompts_reach_a_model_on_slices():
    assert val(*owl("OwlViT"), "gt.json", slice=256).metrics["AP75"] == pytest.approx(1)


def segformer(**settings):
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    model = tf.SegformerForSemanticSegmentation(tf.SegformerConfig(**sizes, **LABELS))
    return model, tf.SegformerImageProcessor(size=128, **settings)


def mobilevit():
    sizes = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "aspp_out_channels": 8}
    processor = tf.MobileViTImageProcessor(size={"shortest_edge": 144}, crop_size=128)
    return tf.MobileViTForSemanticSegmentation(tf.MobileViTConfig(**sizes, **LABELS)), processor


def beit():
    config = tf.BeitConfig(image_size=128, out_indices=[1, 2, 3, 4], use_auxiliary_head=False, **SMALL_VIT, **LABELS)
    return tf.BeitForSemanticSegmentation(config), tf.BeitImageProcessor(size=160, crop_size=128, do_center_crop=True)


def with_true_classes(model, processor):
    def change(output, named):
        seen = seen_in(named["pixel_values"], processor).clamp(max=3)
        output.logits = sure_of(torch.tensor(CLASS_OF)[seen], 3).permute(0, 3, 1, 2)

    return replaced(model, change), processor


@pytest.mark.parametrize("build", [segformer, mobilevit, beit])
def test_semantic_maps_with_and_without_a_centre_crop(build):
    model, processor = with_true_classes(*build())
    before = processor.to_dict()
    assert (val(model, processor, "semantic").metrics["mIoU"] > 0.95, processor.to_dict()) == (True, before)


@pytest.mark.parametrize("names", [None, NAMES, ("background", *NAMES)])
def test_reduced_labels(names):
    """The second cat is labelled 0, which such a model has never been taught."""
    model, processor = with_true_classes(*segformer(do_reduce_labels=True))
    target = processor(Image.open("images/1.png"), Image.open("raw/1.png"), return_tensors="pt")["labels"]
    assert target.unique().tolist() == [0, 1, 2, 255]
    result = val(model, processor, "raw", names=names)
    assert (result.metrics["mIoU"] > 0.95, [each.code for each in result.notes]) == (True, ["labels-reduced"])
    assert cb.runs("runs", task="semantic").table["mIoU"].tolist() == [result.metrics["mIoU"]]


def dpt(**settings):
    vit = tf.Dinov2Config(image_size=112, out_indices=[1, 2, 3, 4], reshape_hidden_states=False, **SMALL_VIT)
    config = tf.DPTConfig(backbone_config=vit, neck_hidden_sizes=[8] * 4, fusion_hidden_size=8)
    return tf.DPTForDepthEstimation(config), tf.DPTImageProcessor(**settings or {"size": 168})


def padded_dpt():
    return dpt(do_resize=False, do_pad=True, size_divisor=56)


def zoedepth():
    vit = tf.Dinov2Config(image_size=112, out_indices=[1, 2, 3, 4], reshape_hidden_states=False, **SMALL_VIT)
    config = tf.ZoeDepthConfig(
        backbone_config=vit, neck_hidden_sizes=[8] * 4, fusion_hidden_size=8, bottleneck_features=8
    )
    return tf.ZoeDepthForDepthEstimation(config), tf.ZoeDepthImageProcessor(size=168, ensure_multiple_of=28)


@pytest.mark.parametrize(("build", "inverse"), [(dpt, False), (dpt, True), (padded_dpt, False), (zoedepth, False)])
def test_depth(build, inverse):
    """DPT's configuration does not say whether its depth is metric, or relative and inverse."""
    model, processor = build()

    def change(output, named):
        depth = depth_of(seen_in(named["pixel_values"], processor))
        depth = interpolate(depth[:, None], output.predicted_depth.shape[-2:], mode="bilinear")[:, 0]
        output.predicted_depth = 30 / depth + 1 if inverse else depth

    result = val(replaced(model, change), processor, "depth")
    assert (result.metrics["abs_rel"] < 0.03, "relative-depth" in codes(result)) == (True, inverse)
    assert cb.runs("runs", task="depth").table["abs_rel"].tolist() == [result.metrics["abs_rel"]]
