"""Detectron2's `config.yaml` and `metrics.json`. It counts iterations; epochs need the number of training images."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._io.files.markup import load_yaml
from cocobridge._io.files.source import Source
from cocobridge._runs.budgets.values import at, number, text

FILES = ("config.yaml", "metrics.json")

_TEST_SETTINGS = {"RetinaNet": "MODEL.RETINANET", "GeneralizedRCNN": "MODEL.ROI_HEADS"}


def read(path: Path, train: GroundTruth | None) -> dict[str, Any] | None:
    config = load_yaml(Source(path))
    if at(config, "SOLVER") is not None:
        found = _from_yacs(config)
    elif at(config, "train.max_iter") is not None:
        found = _from_lazy(config)
    else:
        return None
    found |= {"framework": "detectron2", "iterations_run": _iterations_run(path.with_name(FILES[1]))}
    if train is not None and found["batch_size"] and (images := _images_used(train, config)):
        # A trainer that scales to its number of workers does so after it has saved the configuration.
        rescaled = number(config, "SOLVER.REFERENCE_WORLD_SIZE")
        is_uncertain = rescaled and found["iterations_run"] != found["iterations_configured"]
        for stage in ("configured",) if is_uncertain else ("configured", "run"):
            if (iterations := found[f"iterations_{stage}"]) is not None:
                found[f"epochs_{stage}"] = round(iterations * found["batch_size"] / images, 2)
    return found


def _from_yacs(config: Any) -> dict[str, Any]:
    model, backbone = text(config, "MODEL.META_ARCHITECTURE"), text(config, "MODEL.BACKBONE.NAME") or ""
    depth = number(config, "MODEL.RESNETS.DEPTH") if "resnet" in backbone else None
    backbone = backbone.removeprefix("build_").removesuffix("_backbone")
    if depth:
        backbone = backbone.replace("resnet", f"resnet{depth:g}")
    head = _TEST_SETTINGS.get(model or "")
    datasets = at(config, "DATASETS.TRAIN")
    named = isinstance(datasets, list) and all(isinstance(name, str) for name in datasets)
    return {
        "architecture": model and f"{model} {backbone}".strip(),
        "dataset": "+".join(datasets) if named else None,
        "iterations_configured": number(config, "SOLVER.MAX_ITER"),
        "batch_size": number(config, "SOLVER.IMS_PER_BATCH"),
        "learning_rate": number(config, "SOLVER.BASE_LR"),
        "optimizer": text(config, "SOLVER.OPTIMIZER") or "SGD",  # Projects that offer another one add this key.
        "conf": head and number(config, f"{head}.SCORE_THRESH_TEST"),
        "nms_iou": head and number(config, f"{head}.NMS_THRESH_TEST"),
        "max_det": number(config, "TEST.DETECTIONS_PER_IMAGE"),
    }


def _from_lazy(config: Any) -> dict[str, Any]:
    model, optimizer = (text(config, f"{part}._target_") for part in ("model", "optimizer"))
    return {
        "architecture": model and model.rpartition(".")[2],
        "dataset": text(config, "dataloader.train.dataset.names"),
        "iterations_configured": number(config, "train.max_iter"),
        "batch_size": number(config, "dataloader.train.total_batch_size"),
        "learning_rate": number(config, "optimizer.lr"),
        "optimizer": optimizer and optimizer.rpartition(".")[2],
    }


def _iterations_run(path: Path) -> int | None:
    """The file grows with every restart, so the last line with a loss is the latest run's. Iterations start at 0."""
    lines = Source(path).text.strip().splitlines() if path.is_file() else []
    for index in reversed(range(len(lines))):
        try:
            record = json.loads(lines[index].strip() or "{}")
        except (ValueError, RecursionError) as error:
            if index == len(lines) - 1:
                continue  # A run that is killed leaves half a line.
            raise InputError(f"{path} line {index + 1} is not JSON. Use the file that Detectron2 wrote.") from error
        if at(record, "total_loss") is not None and (iteration := number(record, "iteration")) is not None:
            return int(iteration) + 1
    return None


def _images_used(train: GroundTruth, config: Any) -> int:
    """By default, Detectron2 trains only on images with an object that is not a crowd."""
    switches = ("DATALOADER.FILTER_EMPTY_ANNOTATIONS", "dataloader.train.dataset.filter_empty")
    if any(str(at(config, switch)).lower() == "false" for switch in switches):
        return len(train.images)
    return len(np.unique(train.image[~train.crowd]))
