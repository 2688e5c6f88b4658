"""Detectron2: a YAML configuration with its weights, or a `DefaultPredictor`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import get_cfg
from detectron2.data import MetadataCatalog
from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.engine import DefaultPredictor

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.options import PathLike, is_path
from cocobridge._inference.adapters.base import Adapter, numbered
from cocobridge._inference.pictures import Pixels
from cocobridge._io.formats.detectron2 import unpack

_THRESHOLDS = (
    ("test_score_thresh", "test_nms_thresh", "test_topk_per_image"),
    ("test_score_thresh", "test_nms_thresh", "max_detections_per_image"),
)


class Detectron2(Adapter):
    name = "detectron2"
    packages = ("torch", "detectron2")

    def load(self, model: Any, config: PathLike | None) -> None:
        self.choose_device(None if is_path(model) else model.model.device)
        if is_path(model):
            if config is None:
                raise OptionError(f"A Detectron2 model needs its configuration. Pass {flag(config='config.yaml')}.")
            cfg = get_cfg()
            cfg.set_new_allowed(True)
            cfg.merge_from_file(str(config))
            cfg.MODEL.WEIGHTS, cfg.MODEL.DEVICE = str(model), str(self.device)
            cfg.DATASETS.TEST = cfg.DATASETS.TEST or ("unnamed",)
            model = DefaultPredictor(cfg)
        self.network, cfg = model.model.to(self.device), model.cfg
        self.bgr = model.input_format == "BGR"
        self.resize = ResizeShortestEdge([min(self.imgsz)] * 2, max(self.imgsz)) if self.imgsz else model.aug
        self.imgsz = self.imgsz or (cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)
        self._choose_task(cfg.MODEL)
        if self.outputs:
            self.set_thresholds(self.network, *_THRESHOLDS)
        about = MetadataCatalog.get((*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST, "unnamed")[0])
        things, stuff = about.get("thing_classes", []), about.get("stuff_classes", [])
        self.things = cfg.MODEL.ROI_HEADS.NUM_CLASSES
        self.names = numbered({"semantic": stuff, "panoptic": [*things, *stuff[1:]]}.get(self.task, things))
        if self.task == "panoptic":
            self.labels = "listed"

    def set_true_classes(self, names: Sequence[str], class_map: Mapping[Any, Any]) -> None:
        """Restore the suffixes "-other" and "-merged", which Detectron2's metadata drops from COCO's stuff classes."""
        full = {each["name"] for each in COCO_CATEGORIES} & {*names}
        restored = {name.replace("-other", "").replace("-merged", ""): name for name in full}
        if self.names:
            self.names = {n: name if name in names else restored.get(name, name) for n, name in self.names.items()}

    def _choose_task(self, model: Any) -> None:
        heads = [task for task, on in (("segment", model.MASK_ON), ("pose", model.KEYPOINT_ON)) if on]
        if model.META_ARCHITECTURE == "SemanticSegmentor":
            self.choose_task("semantic")
        elif model.META_ARCHITECTURE == "PanopticFPN":
            self.choose_task("panoptic", ("semantic", "detect", *heads))
        else:
            self.choose_task("obb" if model.ROI_HEADS.NAME == "RROIHeads" else [*heads, "detect"][0], heads)
            if len(heads) == 2 and self.options.task is None:
                self.outputs += ("keypoints",)

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        ordered = pixels[..., ::-1] if self.bgr else pixels
        resized = self.resize.get_transform(ordered).apply_image(ordered)
        image = torch.from_numpy(np.ascontiguousarray(resized.transpose(2, 0, 1)))
        return {"image": image, "height": pixels.shape[0], "width": pixels.shape[1]}

    def predict(self, prepared: list[Any]) -> list[Any]:
        with self.running():
            found = self.network(prepared)
        if self.task == "semantic":
            return [each["sem_seg"].argmax(dim=0) for each in found]
        if self.task == "panoptic":
            return [(ids, list(map(self._segment, info))) for ids, info in (each["panoptic_seg"] for each in found)]
        return [unpack(each["instances"]) for each in found]

    def _segment(self, segment: dict[str, Any]) -> dict[str, Any]:
        """Put things and stuff into one numbering. Detectron2 numbers them separately, and stuff from 1."""
        return segment | {"category_id": segment["category_id"] + (0 if segment["isthing"] else self.things - 1)}
