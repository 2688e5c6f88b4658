"""Training runs of a few seconds, for the records that they leave. The models learn nothing and are thrown away.

Each function takes a COCO dict and the folder for the records. No weights are downloaded.
"""

import re
import shutil
from importlib.resources import files
from pathlib import Path

import torch
from detectron2 import model_zoo
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer, default_setup
from mmengine import Config
from mmengine.runner import Runner
from torchvision.ops import box_convert
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig, Trainer, TrainingArguments
from ultralytics import YOLO

from tests.live.frameworks import common, mmdet, stubs, ultralytics
from tests.support import code_blocks


def recipe(name):
    """Run the example of docs/training.md that defines this name, and give what it stands for."""
    namespace = {}
    blocks = code_blocks("docs/training.md", "python")
    exec(next(block for block in blocks if re.search(rf"^(class )?{name}\b", block, re.MULTILINE)), namespace)
    return namespace[name]


def _write_coco(gt):
    common.write_json("train.json", gt)
    common.write_images(gt, "images")


def _keep(path, target):
    """Copy a record, with the paths in it made relative."""
    target.write_text(Path(path).read_text().replace(f"{Path.cwd()}/", ""))


def train_detectron2(gt, out):
    """30 iterations of 4 images: 3 epochs of 40."""
    stubs.quieten_detectron2()
    config = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    settings = {
        "DATASETS.TRAIN": ("street_train",),
        "DATASETS.TEST": (),
        "DATALOADER.NUM_WORKERS": 0,
        "INPUT.MIN_SIZE_TRAIN": (64,),
        "MODEL.DEVICE": "cpu",
        "MODEL.WEIGHTS": "",
        "MODEL.RESNETS.NORM": "BN",
        "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 16,
        "MODEL.ROI_HEADS.NUM_CLASSES": len(gt["categories"]),
        "SOLVER.IMS_PER_BATCH": 4,
        "SOLVER.BASE_LR": 0.0025,
        "SOLVER.MAX_ITER": 30,
        "SOLVER.WARMUP_ITERS": 10,
        "SOLVER.STEPS": (),
        "SEED": 0,
    }
    config.merge_from_list([part for setting in settings.items() for part in setting])
    with common.scratch(out) as out:
        _write_coco(gt)
        register_coco_instances("street_train", {}, "train.json", "images")
        default_setup(config, None)
        DefaultTrainer(config).train()
        for name in ("config.yaml", "metrics.json"):
            _keep(f"output/{name}", out / name)


def train_ultralytics(gt, out):
    """10 epochs configured, stopped after 4."""

    def stop_early(trainer):
        trainer.stop |= trainer.epoch == 3

    with common.scratch(out) as out:
        data = ultralytics.write_dataset(gt, "street")
        model = YOLO("yolo11n.yaml")
        model.add_callback("on_fit_epoch_end", stop_early)
        settings = {"epochs": 10, "batch": 8, "imgsz": 64, "optimizer": "SGD", "lr0": 0.01, "pretrained": False}
        model.train(data=data, project=Path("runs").resolve(), device="cpu", amp=False, plots=False, **settings)
        for name in ("args.yaml", "results.csv"):
            _keep(model.trainer.save_dir / name, out / name)


def train_huggingface(gt, out):
    """2 epochs, 5 images a batch."""
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 10}
    config = DetrConfig(backbone_config=backbone, id2label=ultralytics.names(gt), **sizes)
    examples = [_detr_target(output) for output in common.outputs(gt, gt["annotations"], list(common.classes(gt)))]
    with common.scratch(out) as out:
        budget = {"num_train_epochs": 2, "per_device_train_batch_size": 5, "learning_rate": 1e-4}
        arguments = TrainingArguments("output", logging_steps=4, use_cpu=True, remove_unused_columns=False, **budget)
        trainer = Trainer(
            model_init=lambda: DetrForObjectDetection(config),
            args=arguments,
            train_dataset=examples,
            data_collator=lambda labels: {"pixel_values": torch.zeros(len(labels), 3, 64, 64), "labels": labels},
        )
        trainer.train()
        trainer.save_state()
        shutil.copy("output/trainer_state.json", out)


def _detr_target(output):
    boxes = box_convert(torch.from_numpy(output.boxes), "xyxy", "cxcywh") / torch.tensor(output.shape[::-1] * 2)
    return {"class_labels": torch.from_numpy(output.labels), "boxes": boxes}


def train_mmdet(gt, out):
    """2 epochs, 4 images a batch. The log loses its description of the machine."""
    config = Config.fromfile(files("mmdet") / ".mim/configs/retinanet/retinanet_r18_fpn_1x_coco.py")
    unused = {f"{stage}_{part}": None for stage in ("val", "test") for part in ("cfg", "dataloader", "evaluator")}
    dataset = {"data_root": "", "ann_file": "train.json", "data_prefix.img": "images", "pipeline.2.scale": (96, 96)}
    config.merge_from_dict(
        {
            "work_dir": "output",
            "randomness.seed": 0,
            "model.backbone.init_cfg": None,
            "model.bbox_head.num_classes": len(gt["categories"]),
            "train_cfg.max_epochs": 2,
            "train_dataloader.batch_size": 4,
            "train_dataloader.num_workers": 0,
            "train_dataloader.persistent_workers": False,
            "train_dataloader.dataset.metainfo": mmdet.dataset_meta(gt),
            "default_hooks.logger.interval": 5,
        }
        | {f"train_dataloader.dataset.{key}": value for key, value in dataset.items()}
        | unused
    )
    with common.scratch(out) as out:
        _write_coco(gt)
        runner = Runner.from_cfg(config)
        runner.train()
        log = Path(runner.log_dir, f"{runner.timestamp}.log")
        log.write_text(re.sub(r"System environment:.*?(?=Runtime environment:)", "", log.read_text(), flags=re.S))
        _keep(log, out / "train.log")
