"""The evaluators for Detectron2, MMEngine and Ultralytics, each in its framework's own training loop.

The models have one parameter and answer with given detections, so that pycocotools knows what must come out.
"""

import json
import math
import subprocess
import sys
import uuid
import warnings
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import load_coco_json, register_coco_instances
from detectron2.evaluation import inference_on_dataset
from mmdet.evaluation import CocoMetric
from mmengine import Config
from mmengine.evaluator import Evaluator as MMEvaluator
from mmengine.model import BaseModel
from mmengine.runner import Runner
from pycocotools import mask as mask_api
from torch.utils.data import DataLoader
from ultralytics import RTDETR, YOLO

import cocobridge as cb
from cocobridge._core.shapes.masks import decode
from cocobridge.integrations.detectron2 import BridgeEvaluator
from cocobridge.integrations.mmengine import BridgeMetric
from cocobridge.integrations.ultralytics import add_callbacks
from tests import synthetic
from tests.live import val_support
from tests.live.frameworks import common, detectron2, mmdet, ultralytics
from tests.live.training import recipe
from tests.live.two_ranks import clipped
from tests.support import code_blocks

GT, RESULTS = synthetic.dataset(3, masks=True)
AP = common.reference(GT, RESULTS, "bbox").stats[0]
CLIPPED = clipped(GT, RESULTS)
AP_NAMES = ("AP", "AP50", "AP75", "APs", "APm", "APl")
NOT_SCORED = r"\[not-scored\].*the run goes on"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common.write_json("val.json", GT)


def d2_loader(gt, results):
    pairs = zip(gt["images"], detectron2.live(gt, results), strict=True)
    return [[{"image_id": image["id"], "instances": found}] for image, found in pairs]


class D2Replay(torch.nn.Module):
    """Its second validation has a NaN, as that of a model that diverged."""

    def __init__(self, gt, results):
        super().__init__()
        self.weight, self.gt, self.results, self.steps = torch.nn.Parameter(torch.ones(())), gt, results, 0
        self.found = {}

    def forward(self, inputs):
        if self.training:
            self.steps += 1
            self.found = {each["image_id"]: each for [each] in d2_loader(self.gt, self.results)}
            if self.steps == 2:
                self.found[self.gt["images"][0]["id"]]["instances"].scores[0] = torch.nan
            return {"loss": self.weight**2}
        return [self.found[each["image_id"]] for each in inputs]


@pytest.mark.parametrize("output", ["segm", "keypoints"])
def test_detectron2_trainer(output):
    gt, results = (GT, RESULTS) if output == "segm" else synthetic.dataset(3, keypoints=True)

    class Trainer(recipe("Trainer")):
        @classmethod
        def build_model(cls, cfg):
            return D2Replay(gt, results)

    common.write_json("val.json", gt)
    common.write_images(gt, "images")
    register_coco_instances(name := uuid.uuid4().hex, {}, "val.json", "images")
    config = get_cfg()
    config.merge_from_list(["DATASETS.TRAIN", (name,), "DATASETS.TEST", (name,), "DATALOADER.NUM_WORKERS", 0])
    config.merge_from_list(["SOLVER.MAX_ITER", 3, "SOLVER.IMS_PER_BATCH", 1, "SOLVER.STEPS", (), "TEST.EVAL_PERIOD", 1])
    config.merge_from_list(["INPUT.MIN_SIZE_TEST", 32, "MODEL.DEVICE", "cpu"])
    Path(config.OUTPUT_DIR).mkdir()
    trainer = Trainer(config)
    with pytest.warns(cb.InputWarning, match=f"{NOT_SCORED}.*must be finite"):
        trainer.train()
    logged = json.loads(Path(config.OUTPUT_DIR, "metrics.json").read_text().splitlines()[-1])
    for iou_type in ("bbox", output):
        theirs = {name: logged[key] for name in AP_NAMES if (key := f"{iou_type}/{name}") in logged}
        ours = {name: logged[f"cocobridge_{iou_type}/{name}"] for name in theirs}
        assert ours == pytest.approx(theirs, abs=1e-9, nan_ok=True)
        assert ours["AP"] > 1
    tp, fp, fn, f1 = (logged[f"cocobridge_bbox/{name}"] for name in ("tp", "fp", "fn", "f1"))
    assert tp + fn == sum(not each["iscrowd"] for each in gt["annotations"])
    assert f1 == pytest.approx(200 * tp / (2 * tp + fp + fn))
    with warnings.catch_warnings(action="ignore"):
        explained = cb.diff(gt, common.only(results, "bbox"), reported=Path(config.OUTPUT_DIR, "metrics.json"))
    assert "by detectron2" in repr(explained)
    first, diverged, last = (value for value, _ in trainer.storage.history("cocobridge_bbox/AP").values())
    assert first == last
    assert math.isnan(diverged)


def test_detectron2_ground_truth():
    """A path, a data set without a COCO file, and one whose class numbers do not follow its ids."""
    classes, loader = common.classes(GT), d2_loader(GT, RESULTS)
    records = load_coco_json("val.json", "images", uuid.uuid4().hex)
    DatasetCatalog.register(plain := uuid.uuid4().hex, lambda: records)
    MetadataCatalog.get(plain).thing_classes = list(classes.values())
    for truth in ("val.json", plain):
        evaluator = BridgeEvaluator(truth, iou_type="bbox")
        metrics = inference_on_dataset(torch.nn.Identity(), loader, evaluator)
        assert metrics.keys() == {"cocobridge_bbox"}
        assert (
            metrics["cocobridge_bbox"]["AP"] == 100 * evaluator.results["bbox"].metrics["AP"] == pytest.approx(100 * AP)
        )
    numbers = {id_: number for number, id_ in enumerate(reversed(classes))}
    MetadataCatalog.get(turned := uuid.uuid4().hex).set(json_file="val.json", thing_dataset_id_to_contiguous_id=numbers)
    for [each] in loader:
        each["instances"].pred_classes = len(classes) - 1 - each["instances"].pred_classes
    metrics = inference_on_dataset(torch.nn.Identity(), loader, BridgeEvaluator(turned))
    assert metrics["cocobridge_bbox"]["AP"] == pytest.approx(100 * AP)


def test_only_a_wrong_option_or_path_raises():
    with pytest.raises(cb.OptionError, match="score_threshold"):
        BridgeEvaluator("val.json", score_treshold=0.3)
    with pytest.raises(FileNotFoundError):
        BridgeMetric("absent.json")
    sound = inference_on_dataset(torch.nn.Identity(), d2_loader(GT, RESULTS), BridgeEvaluator(GT))
    misread = d2_loader(GT, RESULTS)
    for [each] in misread:
        each["instances"].pred_boxes.tensor[:] *= 2
    with pytest.warns(cb.InputWarning, match=f"{NOT_SCORED}.*Nothing was scored"):
        metrics = inference_on_dataset(torch.nn.Identity(), misread, BridgeEvaluator(GT))
    assert metrics["cocobridge_segm"] == pytest.approx(sound["cocobridge_segm"], nan_ok=True)
    assert list(metrics["cocobridge_bbox"]) == list(sound["cocobridge_bbox"])
    assert all(map(math.isnan, metrics["cocobridge_bbox"].values()))
    broken = GT | {"annotations": [GT["annotations"][0] | {"bbox": [5, 5, -1, 5]}]}
    with pytest.warns(cb.InputWarning, match=f"{NOT_SCORED}.*negative"):
        metrics = inference_on_dataset(torch.nn.Identity(), misread, BridgeEvaluator(broken))
    assert math.isnan(metrics["cocobridge_bbox"]["AP"])


class MMReplay(BaseModel):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def forward(self, inputs, data_samples, mode):
        return {"loss": self.weight**2} if mode == "loss" else data_samples


class Samples(list):
    metainfo = mmdet.dataset_meta(GT)


def test_mmengine_runner():
    """Ours comes first, so that `save_best` picks its first key."""
    Path("config.py").write_text(
        next(each for each in code_blocks("docs/training.md", "python") if "custom_imports" in each)
    )
    theirs, ours = Config.fromfile("config.py").to_dict()["val_evaluator"]
    loader = DataLoader(
        Samples(mmdet.live(GT, RESULTS)), 5, collate_fn=lambda batch: {"inputs": [], "data_samples": batch}
    )
    runner = Runner(
        MMReplay(),
        "work",
        train_dataloader=loader,
        val_dataloader=loader,
        train_cfg={"by_epoch": True, "max_epochs": 2},
        val_cfg={},
        val_evaluator=[ours, theirs | {"metric": ["bbox", "segm"]}],
        optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.1}},
        default_hooks={"checkpoint": {"type": "CheckpointHook", "save_best": "auto"}},
        default_scope="mmdet",
        experiment_name=uuid.uuid4().hex,
    )
    runner.train()
    logged = json.loads(Path(runner.log_dir, "vis_data/scalars.json").read_text().splitlines()[-1])
    theirs = {key: value for key, value in logged.items() if key.startswith("coco/")}
    assert len(theirs) == 12
    ours = {key: np.nan_to_num(logged[key.replace("coco/", "cocobridge/")], nan=-1) for key in theirs}
    assert {key: round(value, 3) for key, value in ours.items()} == theirs
    assert logged["cocobridge/bbox_mAP"] == pytest.approx(AP)
    assert Path("work/best_cocobridge_bbox_mAP_epoch_1.pth").exists()


def test_mmengine_needs_only_the_config():
    code = (
        "from mmengine.evaluator import Evaluator;"
        "Evaluator(dict(type='cocobridge.integrations.mmengine.BridgeMetric', ann_file='val.json', metric='bbox',"
        "format_only=False, backend_args=None))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_mmengine_on_some_of_the_categories():
    gt = GT | {"categories": GT["categories"][::-1]}
    common.write_json("val.json", gt)
    learnt = gt | {"categories": gt["categories"][2:4]}
    ids = {each["id"] for each in learnt["categories"]}
    evaluator = MMEvaluator([BridgeMetric("val.json", "bbox"), CocoMetric("val.json")])
    evaluator.dataset_meta = {"classes": mmdet.dataset_meta(learnt)["classes"][::-1]}
    metrics = evaluator.offline_evaluate(mmdet.live(learnt, [each for each in RESULTS if each["category_id"] in ids]))
    assert round(metrics["cocobridge/bbox_mAP"], 3) == metrics["coco/bbox_mAP"] > 0


def test_mmengine_on_another_format():
    data = ultralytics.write_dataset(GT, "yolo")
    turned = GT | {"categories": GT["categories"][::-1]}
    evaluator = MMEvaluator(BridgeMetric(str(data), "bbox"))
    evaluator.dataset_meta = mmdet.dataset_meta(turned)
    assert evaluator.offline_evaluate(mmdet.live(turned, RESULTS))["cocobridge/bbox_mAP"] == pytest.approx(yolo_ap())


def yolo_ap(results=RESULTS):
    """YOLO's labels have no crowds."""
    objects = [each for each in GT["annotations"] if not each["iscrowd"]]
    return common.reference(GT | {"annotations": objects}, results, "bbox").stats[0]


def replaying(model):
    """Have every validation score `RESULTS`, in the frame of the network's input."""
    outputs = common.outputs(GT, common.only(RESULTS, "bbox"), list(common.classes(GT)))
    seen = []

    def replay(validator):
        if validator not in seen:
            ultralytics._replay(validator, outputs)
            seen.append(validator)

    model.add_callback("on_val_start", replay)
    return model


YOLO_SETTINGS = {"imgsz": 64, "batch": 6, "device": "cpu", "plots": False, "workers": 0}


def test_ultralytics_training():
    """The first epoch has no validation."""
    data, model = ultralytics.write_dataset(GT, "yolo"), YOLO("yolo11n.yaml")
    replaced, callbacks = add_callbacks(model), add_callbacks(model, score_threshold=0.4)
    logged = []
    replaying(model).add_callback("on_fit_epoch_end", lambda trainer: logged.append(trainer.metrics["cocobridge/AP"]))
    model.train(data=data, project=Path("runs").resolve(), epochs=2, val=False, amp=False, **YOLO_SETTINGS)
    table, expected = pd.read_csv(model.trainer.csv), yolo_ap(CLIPPED)
    assert table["cocobridge/AP"].tolist() == pytest.approx([math.nan, expected], abs=1e-5, nan_ok=True)
    assert table["metrics/mAP50-95(B)"][1] == pytest.approx(model.metrics.box.map, abs=1e-5)
    assert logged == pytest.approx([math.nan, expected, expected], abs=1e-5, nan_ok=True)
    assert callbacks.result.fixed.score_threshold == 0.4
    assert replaced.result is None


def test_ultralytics_resumes_a_run_that_began_without_the_callbacks():
    def interrupt(trainer):
        raise KeyboardInterrupt

    data, model = ultralytics.write_dataset(GT, "yolo"), YOLO("yolo11n.yaml")
    model.add_callback("on_fit_epoch_end", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.train(data=data, project=Path("runs").resolve(), epochs=2, amp=False, **YOLO_SETTINGS)
    resumed = YOLO(model.trainer.last)
    callbacks = add_callbacks(resumed)
    replaying(resumed).train(resume=True)
    rows = resumed.trainer.csv.read_text().splitlines()
    assert [row.count(",") for row in rows] == [rows[0].count(",")] * 3
    assert callbacks.result.metrics["AP"] == pytest.approx(yolo_ap(CLIPPED))


def test_ultralytics_val_against_a_coco_file():
    data, model = ultralytics.write_dataset(GT, "yolo"), YOLO("yolo11n.yaml")
    model.model.names = ultralytics.names(GT)
    callbacks = add_callbacks(model, "val.json")
    replaying(model).val(data=data, **YOLO_SETTINGS)
    assert callbacks.result.metrics["AP"] == pytest.approx(common.reference(GT, CLIPPED, "bbox").stats[0])


@pytest.mark.parametrize("name", ["yolo11n.yaml", "yolo26n-seg.yaml", "yolo11n-obb.yaml", "rtdetr-l.yaml"])
def test_ultralytics_own_detections_as_labels(name):
    """The real network and post-processing run. What the validator saves becomes the labels, and must all be found."""
    torch.manual_seed(0)
    model = RTDETR(name) if name.startswith("rtdetr") else YOLO(name)
    model.model = type(model.model)(name, nc=2, verbose=False)
    for parameter in model.model.model[-1].parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    for branch in model.model.model[-1].cv2 if "obb" in name else ():  # Keep the boxes small enough for the image.
        branch[-1].bias.data.view(4, -1)[range(4), [1, 2, 1, 2]] += 10
    gt = GT | {"images": GT["images"][:3], "annotations": []}
    common.write_images(gt, "yolo/images/val")
    Path("yolo/labels/val").mkdir(parents=True)
    Path("data.yaml").write_text(f"path: {Path('yolo').resolve()}\ntrain: images/val\nval: images/val\nnc: 2\n")
    settings = YOLO_SETTINGS | {"data": "data.yaml", "imgsz": 128, "conf": 1e-9, "max_det": 100}
    saved = model.val(save_json=True, project=Path("runs").resolve(), **settings).save_dir
    records, count = json.loads((saved / "predictions.json").read_text()), 0
    for image in gt["images"]:
        rows = set()
        for each in (each for each in records if each["file_name"] == image["file_name"]):
            x, y, width, height = each.get("bbox", (0,) * 4)
            corners = np.reshape(each.get("poly", [x, y, x + width, y, x + width, y + height, x, y + height]), (4, 2))
            fractions = corners / (image["width"], image["height"])
            if fractions.min() >= 0 and fractions.max() <= 1 and np.ptp(corners, axis=0).min() > 5:
                rows.add(" ".join(map(str, [each["category_id"] - 1, *fractions.ravel()])))
        Path("yolo/labels/val", image["file_name"]).with_suffix(".txt").write_text("\n".join(sorted(rows)))
        count += len(rows)
    callbacks = add_callbacks(model, score_threshold=0, iou_threshold=0.95)
    model.val(**settings)
    assert callbacks.result.fixed.micro.tp == count > 0


@pytest.mark.parametrize(("task", "iou_type"), [("seg", "segm"), ("pose", "keypoints"), ("obb", "obb")])
@pytest.mark.filterwarnings("error:.*(option-unused|not-scored)")
def test_ultralytics_trains_a_model_with_other_shapes(task, iou_type, monkeypatch):
    """The real network runs, and the labels are some of its own detections, so that its AP is neither 0 nor 1.

    Nothing is learnt. So every epoch must score as pycocotools scores what Ultralytics' own validation saves.
    """
    monkeypatch.setattr("cocobridge.integrations.ultralytics.PIXELS_AT_ONCE", 200_000)
    val_support.write_photos()
    weights, gt = val_support.random_yolo(f"yolo11-{task}.yaml"), json.loads(Path("gt.json").read_text())
    settings = YOLO_SETTINGS | {"imgsz": 96, "max_det": 20, "conf": 0.001, "project": Path("runs").resolve()}

    def saved(data):
        folder = YOLO(weights).val(data=data, save_json=True, **settings).save_dir
        return json.loads((folder / "predictions.json").read_text())

    def freeze(trainer):
        """Validate the network as it was saved. The trainer has built it anew, without its activations."""
        trainer.ema.update = lambda _: None
        for layer in trainer.ema.ema.modules():
            if isinstance(getattr(layer, "act", None), torch.nn.SiLU):
                layer.act = torch.nn.Tanh()

    found = saved(yolo_labels(gt | {"annotations": [labelled(gt, {"image_id": 1}, iou_type)]}, iou_type, "first"))
    objects = (labelled(gt, each, iou_type) for each in found[::3])
    gt["annotations"] = [each | {"id": n} for n, each in enumerate(filter(None, objects), 1)]
    found = saved(data := yolo_labels(gt, iou_type, "second"))
    callbacks = add_callbacks(model := YOLO(weights))
    model.add_callback("on_train_start", freeze)
    model.train(data=data, epochs=2, amp=False, **settings)
    table, own = pd.read_csv(model.trainer.csv), YOLO(weights).val(data=data, **settings).results_dict
    for key in (key for key in own if "mAP" in key):
        assert table[key].tolist() == pytest.approx([own[key]] * 2, abs=1e-5)
    if iou_type == "obb":
        expected = {"": cb.evaluate(data, found, iou_type="obb").metrics}
    else:
        expected = {}
        for start, kind in (("", "bbox"), (f"{iou_type}_", iou_type)):
            names = [name for name in AP_NAMES if (name, kind) != ("APs", "keypoints")]
            stats = common.reference(gt, found, kind, keep_boxes=kind == "keypoints").stats
            expected[start] = dict(zip(names, stats, strict=False))
    assert list(callbacks.results) == list(dict.fromkeys(["obb" if iou_type == "obb" else "bbox", iou_type]))
    for start, metrics in expected.items():
        assert 0.01 < metrics["AP"] < 0.95
        for name in metrics.keys() & {*AP_NAMES}:
            value = -1 if metrics[name] is None else metrics[name]
            assert table[f"cocobridge/{start}{name}"].fillna(-1).tolist() == pytest.approx([value] * 2, abs=1e-5), name


def labelled(gt, record, iou_type):
    """Return an object near a saved detection, or None if it would not lie in the image."""
    image = gt["images"][record["image_id"] - 1]
    size, more = np.array([image["width"], image["height"]]), {}
    x, y, width, height = record.get("bbox", (8, 8, 30, 30))
    points = np.reshape(record.get("poly", [x, y, x + width, y, x + width, y + height, x, y + height]), (4, 2))
    if "segmentation" in record:
        pixels = np.ascontiguousarray(decode(record["segmentation"]))
        outlines = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        points = max(outlines, key=cv2.contourArea, default=points[:1]).reshape(-1, 2)
    points = points.round() + 0.57
    corner, sides = points.min(axis=0), np.ptp(points, axis=0)
    if len(points) < 3 or sides.min() < 4 or corner.min() < 0 or (points > size).any():
        return None
    if iou_type == "keypoints":
        joints = np.reshape(record.get("keypoints", [20] * 51), (17, 3))[:, :2] + 1
        joints = np.column_stack([joints.round().clip(1, size - 1), [2] * 16 + [0]])
        more = {"keypoints": joints.ravel().tolist(), "num_keypoints": 16, "area": sides.prod()}
    else:
        outline = [points.ravel().tolist()]
        area = mask_api.area(mask_api.frPyObjects(outline, image["height"], image["width"]))[0]
        more = {"segmentation": outline, "area": float(area)}
    place = {"image_id": image["id"], "category_id": record.get("category_id", 1), "bbox": [*corner, *sides]}
    return {"id": 1, "iscrowd": 0, **place, **more}


def yolo_labels(gt, iou_type, folder):
    cb.convert(gt, output=folder, to="yolo", iou_type=iou_type, image_dir="images")
    data = Path(folder, "data.yaml").resolve()
    data.write_text(yaml.safe_dump(yaml.safe_load(data.read_text()) | {"train": "images/val"}))
    return str(data)


def test_ultralytics_refuses_before_training():
    with pytest.raises(cb.OptionError, match=r"as bbox and keypoints\. For segm"):
        add_callbacks(YOLO("yolo11n-pose.yaml"), iou_type="segm")
    with pytest.raises(cb.OptionError, match="classify"):
        add_callbacks(YOLO("yolo11n-cls.yaml"))
    with pytest.raises(cb.OptionError, match="score_threshold"):
        add_callbacks(YOLO("yolo11n.yaml"), score_treshold=0.3)
