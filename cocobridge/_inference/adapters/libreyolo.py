"""LibreYOLO. Boxes and masks are predicted as its validator does, and all other outputs come from `predict`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch
from libreyolo import LibreYOLO, validation
from libreyolo.cli.config import resolve_model_name
from libreyolo.data.utils import load_data_config, resolve_dataset_yaml
from libreyolo.utils.image_size import reject_rectangular_imgsz, round_imgsz_to_stride
from PIL import Image

from cocobridge._core.errors import InputError
from cocobridge._core.options import is_path
from cocobridge._inference.adapters.base import Adapter, in_float32, numbered
from cocobridge._inference.options import OUTPUTS
from cocobridge._inference.pictures import Pixels
from cocobridge._io.live.per_image import Output

_VALIDATORS = {"detect": "DetectionValidator", "segment": "SegmentationValidator"}
_FIELDS = {"classify": "probs", "semantic": "semantic_mask", "depth": "depth_map", "restore": "restored"}
_NMS_IOU = 0.6


class LibreYolo(Adapter):
    name = "libreyolo"
    packages = ("torch", "libreyolo")
    fetches = True

    def load(self, model: Any, config: Any) -> None:
        self.choose_device(None if is_path(model) else model.device)
        if is_path(model):
            model = LibreYOLO(resolve_model_name(str(model)), device=str(self.device))
        elif hasattr(model, "_runner") and str(model.device) != str(self.device):
            model._runner._set_device(str(self.device))
        own = {"point": "points"}.get(model.task, model.task)
        if own not in (*OUTPUTS, *_FIELDS, "points", "panoptic"):
            raise InputError(f"The model is for the task {own}, which cocobridge does not score.")
        self.choose_task(own)
        if isinstance(getattr(model, "model", None), torch.nn.Module):
            model.model.eval()
            if any(each.dtype in (torch.float16, torch.bfloat16) for each in model.model.parameters()):
                model.model.float()  # LibreYOLO gives a network float32 images, whatever its weights are.
        self.model, self.names, self.validator = model, numbered(model.names), None
        self.iou = _NMS_IOU if self.options.iou is None else self.options.iou
        self.inverse_depth = (getattr(model, "depth_encoding", "inverse_depth") == "inverse_depth",)
        asked = () if getattr(model, "_fixed_input_hw", None) else self.imgsz  # An export may accept only one size.
        self.size = asked[0] if len(asked) == 1 else asked or model._get_input_size()
        reject_rectangular_imgsz(model, self.size, "val")
        self.size = round_imgsz_to_stride(model, self.size, "val")
        self.imgsz = tuple(np.ravel(self.size).tolist())
        if own in _VALIDATORS:
            self._open_validator(getattr(model, "validator_class", None), getattr(validation, _VALIDATORS[own]))
        elif own in OUTPUTS:
            self.nms_iou = self.iou

    def _open_validator(self, of_family: Any, usual: Any) -> None:
        """Set up the validator. A model family with its own validator cannot batch images of different sizes."""
        thresholds = {"conf_thres": self.conf, "iou_thres": self.iou, "max_det": self.max_det}
        config = validation.ValidationConfig(data_dir=".", imgsz=self.size, device=str(self.device), **thresholds)
        self.validator = validator = (of_family or usual)(model=self.model, config=config)
        validator._actual_imgsz, validator.val_preproc = self.size, self.model._get_val_preprocessor(img_size=self.size)
        self.mixes_sizes = of_family is None
        if validator._uses_topk_coco_scoring():
            self.use_own_defaults(0.0, self.max_det)
        else:
            self.nms_iou = self.iou

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        if self.validator is None:
            return Image.fromarray(pixels)
        steps, (height, width) = self.validator.val_preproc, pixels.shape[:2]
        frame, bgr = (self.imgsz[0], self.imgsz[-1]), np.ascontiguousarray(pixels[..., ::-1])
        if not getattr(steps, "wants_unresized_image", False):
            gain = min(frame[0] / height, frame[1] / width)
            bgr = cv2.resize(bgr, (int(width * gain), int(height * gain)), interpolation=cv2.INTER_LINEAR)
        return steps(bgr, np.zeros((0, 5), np.float32), frame)[0], (height, width)

    def predict(self, prepared: list[Any]) -> list[Any]:
        if self.validator is None:
            settings = {"conf": self.conf, "iou": self.iou, "max_det": self.max_det, "batch": len(prepared)}
            with torch.no_grad(), self._with_float32_outputs():
                results = self.model(prepared, **settings, imgsz=self.size if self.options.sides else None)
            return [self._of_results(each) for each in results]
        batch = (np.stack([pixels for pixels, _ in prepared]), None, [size for _, size in prepared], None)
        with torch.no_grad(), self._with_float32_outputs():
            raw = self.validator._inference(self.validator._preprocess_batch(batch)[0])
            found = self.validator._postprocess_predictions(raw, batch)
        return [
            Output(scores=each["scores"], labels=each["classes"], boxes_xyxy=each["boxes"], masks=each.get("masks"))
            for each in found
        ]

    @contextmanager
    def _with_float32_outputs(self) -> Iterator[None]:
        """Run only the network at half precision, because post-processing uses NumPy, which has no bfloat16."""
        forward = self.model._forward

        def run(*arguments: Any, **named: Any) -> Any:
            with self.running():
                return in_float32(forward(*arguments, **named))

        with patch.object(self.model, "_forward", run):
            yield

    def _of_results(self, results: Any) -> Any:
        if self.task in _FIELDS:
            return getattr(results, _FIELDS[self.task]).data
        if self.task == "panoptic":
            return results.panoptic.data, results.panoptic.segments_info
        if self.task == "points":
            return {"points": results.points.xy, "labels": results.points.cls, "scores": results.points.conf}
        if (rotated := results.obb) is not None:
            return Output(scores=rotated.conf, labels=rotated.cls, rotated=rotated.xywhr, angles="radians-clockwise")
        boxes, points = results.boxes, results.keypoints
        return Output(
            scores=boxes.conf,
            labels=boxes.cls,
            boxes_xyxy=boxes.xyxy,
            keypoints=None if points is None else points.data,
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | ({"conf": float(self.conf)} if self.task == "points" else {})

    def find_data(self, name: str) -> Path:
        return Path(resolve_dataset_yaml(name))

    def fetch_data(self, file: Path, *, download: bool) -> Path:
        return Path(load_data_config(str(file), autodownload=download, allow_scripts=download)["root"])
