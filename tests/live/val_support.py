"""Small photos and tiny real architectures at random weights, for the tests of `val`."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from scipy.optimize import linear_sum_assignment

from tests.live.frameworks import stubs
from tests.support import dataset, obj, read_json, write_json

PHOTOS = [files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg", files("ultralytics") / "assets/bus.jpg"]
CLASSES = ("person", "bus")
SIZES = [(160, 120), (107, 160), (160, 120), (150, 91), (160, 120)]
DATA = {"data": "gt.json", "device": "cpu"}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos()


def write_photos():
    """Five cuts from two photos that come with the packages, and a ground truth that only lists them."""
    torch.set_num_threads(1)
    gt = dataset([obj([5, 5, 60, 60], segmentation=[[5, 5, 65, 5, 65, 65]])], names=CLASSES, images=len(SIZES))
    Path("images").mkdir()
    for number, (entry, size) in enumerate(zip(gt["images"], SIZES, strict=True)):
        entry.update(file_name=f"{number + 1}.png", width=size[0], height=size[1])
        photo = Image.open(PHOTOS[number % 2])
        photo.crop((30 * number, 40 * number, *photo.size)).resize(size).save(f"images/{entry['file_name']}")
    write_json(Path("gt.json"), gt)


def pictures():
    return sorted(Path("images").glob("*.png"))


def records(path, image):
    return [record for record in read_json(path) if record["image_id"] == image]


def assert_same(ours, boxes, scores, atol=1e-3):
    """Compare COCO records with corners and scores. Return the row of each record, since scores tie."""
    ours = np.array([[*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:]), r["score"]] for r in ours])
    theirs = np.column_stack([np.asarray(boxes), np.asarray(scores)])
    assert len(ours) == len(theirs) > 0
    _, partners = linear_sum_assignment(np.abs(ours[:, None] - theirs) @ [1, 1, 1, 1, 100])
    np.testing.assert_allclose(ours, theirs[partners], atol=atol)
    return partners


def truth_near(results):
    """Make the ground truth some of a model's own detections, a little moved, so that its AP is neither 0 nor 1."""
    gt, random, objects = read_json("gt.json"), np.random.default_rng(0), []
    for image in gt["images"]:
        for record in records(results, image["id"])[:24:3]:
            x, y, width, height = record["bbox"]
            corners = np.array([x, y, x + width, y + height]) + random.normal(0, 0.04, 4) * ([width, height] * 2)
            left, top, right, bottom = corners.clip(0, [image["width"], image["height"]] * 2).tolist()
            if min(right - left, bottom - top) > 2:
                outline = {"segmentation": [[left, top, right, top, right, bottom, left, bottom]]}
                objects.append(
                    obj([left, top, right - left, bottom - top], record["category_id"], image["id"], **outline)
                )
    write_json(Path("gt.json"), gt | {"annotations": dataset(objects)["annotations"]})


def codes(result):
    return {warning.code for warning in result.warnings}


def calibrated(network, size=96):
    """Set the statistics of batch normalisation, without which random weights do not respond to the image."""
    for layer in network.train().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    batch = np.stack([Image.open(path).resize((size - 32, size - 32)) for path in pictures()])
    batch = np.pad(batch, [(0, 0), (16, 16), (16, 16), (0, 0)], constant_values=114)  # As a letterbox.
    with torch.no_grad():
        network(torch.from_numpy(batch).permute(0, 3, 1, 2) / 255)
    return network.eval()


def random_yolo(name="yolo11.yaml", path="model.pt"):
    """Save one of Ultralytics' architectures, with two classes and a quarter of the smallest width."""
    from ultralytics import YOLO

    layers = yaml.safe_load(next(Path(str(files("ultralytics"))).glob(f"cfg/models/*/{name}")).read_text())
    tiny = {"nc": 2, "scales": {"n": [0.33, 0.125, 1024]}}
    Path(f"tiny-{name}").write_text(yaml.safe_dump(layers | tiny))
    torch.manual_seed(0)
    model = YOLO(f"tiny-{name}")
    for parameter_name, parameter in model.model.named_parameters():
        if "cv3" in parameter_name and parameter_name.endswith(".2.bias"):
            parameter.data.fill_(-4)
        if "cv2" in parameter_name and parameter_name.endswith(".2.bias") and len(parameter) == 64:
            parameter.data = -2 * (torch.arange(16.0) - 1).abs().repeat(4)  # Boxes of a few strides.
    for layer in model.model.modules():
        if isinstance(getattr(layer, "act", None), torch.nn.SiLU):
            layer.act = torch.nn.Tanh()  # Bounded, or every score would be 1 and every box the whole image.
    network = calibrated(model.model)
    network.names = dict(enumerate(CLASSES))
    torch.save({"model": network, "train_args": {"task": model.task, "imgsz": 96}}, path)
    return path


def backbone(*stages):
    from transformers import ResNetConfig

    return ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=[f"stage{n}" for n in stages]
    )


def maps(task, scale=1):
    """Write a folder of true maps for the photos."""
    Path("truth").mkdir()
    for path in pictures():
        photo = Image.open(path)
        grey = np.array(photo.convert("L"))
        if task == "depth":
            np.save(f"truth/{path.stem}.npy", 1 + grey.astype(np.float32) / 50)
        elif task == "semantic":
            Image.fromarray(grey // 128).save(f"truth/{path.name}")
        else:
            photo.resize((photo.width * scale, photo.height * scale)).save(f"truth/{path.name}")
    return "truth"


def panoptic_truth():
    """Each photo is all bus."""
    Path("panoptic").mkdir()
    entries = []
    for path in pictures():
        width, height = Image.open(path).size
        Image.new("RGB", (width, height), (1, 0, 0)).save(f"panoptic/{path.name}")
        info = [{"id": 1, "category_id": 2, "area": width * height}]
        entries.append({"image_id": int(path.stem), "file_name": path.name, "segments_info": info})
    categories = [{"id": number, "name": name, "isthing": 2 - number} for number, name in enumerate(CLASSES, 1)]
    return write_json(Path("panoptic.json"), {"annotations": entries, "categories": categories})


def detectron2_model(name, **more):
    """Save a narrow model of the zoo, and return its configuration."""
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    stubs.quieten_detectron2()
    config = model_zoo.get_config(name)
    changes = {"MODEL.DEVICE": "cpu", "MODEL.WEIGHTS": "model_final.pth", "DATASETS.TRAIN": ("unregistered",)}
    changes |= {"MODEL.ROI_HEADS.NUM_CLASSES": 2, "MODEL.PIXEL_STD": [5000.0] * 3, "MODEL.FPN.OUT_CHANNELS": 16}
    changes |= {
        "MODEL.RESNETS.WIDTH_PER_GROUP": 8,
        "MODEL.RESNETS.RES2_OUT_CHANNELS": 16,
        "MODEL.ROI_BOX_HEAD.FC_DIM": 32,
    }
    changes |= {"MODEL.ROI_MASK_HEAD.CONV_DIM": 8, "MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS": (8,), "INPUT.MIN_SIZE_TEST": 96}
    config.merge_from_list([part for change in (changes | more).items() for part in change])
    Path("config.yaml").write_text(config.dump())
    torch.manual_seed(0)
    torch.save({"model": build_model(config).state_dict()}, "model_final.pth")
    return config
