"""MMDetection: a configuration with its weights, a detector from `init_detector`, or a `DetInferencer`."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import Compose
from mmdet.apis import init_detector
from mmdet.evaluation import INSTANCE_OFFSET
from mmdet.utils import get_test_pipeline_cfg
from mmengine.registry import init_default_scope

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.options import PathLike, is_path
from cocobridge._inference.adapters.base import Adapter, numbered
from cocobridge._inference.pictures import Pixels
from cocobridge._io.live.per_image import Output


class MMDetection(Adapter):
    name = "mmdet"
    packages = ("torch", "mmdet", "mmengine")
    labels = "listed"
    runs_on_mps = False  # mmcv has no NMS there.

    def load(self, model: Any, config: PathLike | None) -> None:
        if is_path(model):
            if config is None:
                raise OptionError(f"An MMDetection model needs its configuration. Pass {flag(config='config.py')}.")
            self.choose_device()
            model = init_detector(str(config), str(model), palette="random", device=str(self.device))
        else:
            model = model if hasattr(model, "test_step") else model.model
            self.choose_device(next(model.parameters()).device)
            init_default_scope(model.cfg.get("default_scope", "mmdet"))
        self.network = model.to(self.device).eval()
        self.names = numbered(getattr(model, "dataset_meta", {}).get("classes"))
        self._choose_task(model)
        self.pipeline = Compose(self._steps(model.cfg))
        if self.outputs:
            self._set_thresholds(model)

    def _choose_task(self, model: Any) -> None:
        masks = any("mask_head" in name or "rtm_kernel" in name for name, _ in model.named_modules())
        if hasattr(model, "panoptic_fusion_head"):
            whole = (model.test_cfg or {}).get("panoptic_on", True)
            self.choose_task("panoptic" if whole else "segment")
        else:
            self.choose_task("segment" if masks else "detect")

    def _steps(self, cfg: Any) -> list[Any]:
        steps = [step for step in deepcopy(get_test_pipeline_cfg(cfg)) if "Annotations" not in str(step["type"])]
        steps[0]["type"] = "mmdet.LoadImageFromNDArray"
        resize = next((step for step in steps if "scale" in step), None)
        if self.imgsz and resize is None:
            raise OptionError(
                f"The model's test pipeline has no resizing step with a `scale`, so {flag('imgsz')} cannot be "
                "applied. Leave it out."
            )
        if resize is not None:
            resize["scale"] = (self.imgsz[-1], self.imgsz[0]) if self.imgsz else resize["scale"]
            self.imgsz = self.imgsz or tuple(np.ravel(resize["scale"]).tolist()[::-1])
        return steps

    def _set_thresholds(self, model: Any) -> None:
        """Set the thresholds in each head's own configuration, except in that of a region proposal network."""
        for name, head in model.named_modules():
            config = getattr(head, "test_cfg", None)
            if not name or "rpn" in name or not isinstance(config, dict):
                continue
            cap = next((key for key in ("max_per_img", "max_per_image") if key in config), None)
            self.use_own_defaults(config.get("score_thr", 0.0), config[cap] if cap else self.max_det)
            if "score_thr" in config:
                config["score_thr"] = self.conf
            if queries := getattr(model, "num_queries", 0):  # Its `topk` fails if there are fewer candidates.
                self.max_det = min(self.max_det, queries * (head.num_classes if head.loss_cls.use_sigmoid else 1))
            if cap:
                config[cap] = self.max_det
            if isinstance(nms := config.get("nms"), dict) and "iou_threshold" in nms:
                self.nms_iou = nms["iou_threshold"] if self.options.iou is None else self.options.iou
                nms["iou_threshold"] = self.nms_iou

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        return self.pipeline({"img": np.ascontiguousarray(pixels[..., ::-1]), "img_id": 0})

    def predict(self, prepared: list[Any]) -> list[Any]:
        with self.running():
            found = self.network.test_step(
                {key: [each[key] for each in prepared] for key in ("inputs", "data_samples")}
            )
        if self.task == "panoptic":
            return [self._segments(each.pred_panoptic_seg.sem_seg[0].long()) for each in found]
        return [
            Output(scores=each.scores, labels=each.labels, boxes_xyxy=each.bboxes, masks=each.get("masks"))
            for each in (sample.pred_instances for sample in found)
        ]

    def _segments(self, values: Any) -> tuple[Any, list[dict[str, int]]]:
        """Split MMDetection's panoptic values into instance and class. The class after the last one is void."""
        ids = (values + 1) * (values % INSTANCE_OFFSET < self.network.num_classes)
        return ids, [
            {"id": each, "category_id": (each - 1) % INSTANCE_OFFSET} for each in ids.unique().tolist() if each
        ]
