"""transformers: the model's image processor, and that processor's post-processing for the task."""

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from cocobridge._core.errors import InputError
from cocobridge._core.options import is_path
from cocobridge._inference.adapters.base import Adapter, in_float32, numbered
from cocobridge._inference.pictures import Pixels
from cocobridge._io.live.per_image import Output

_SEGMENTING = ("panoptic", "segment", "semantic")
_TASKS = {
    "ForObjectDetection": "detect",
    "ForImageClassification": "classify",
    "ForSemanticSegmentation": "semantic",
    "ForDepthEstimation": "depth",
    "ForImageSuperResolution": "restore",
    "Segmentation": "panoptic",
}
"""By a part of the class's name. The first that fits counts."""


class HuggingFace(Adapter):
    name = "huggingface"
    packages = ("torch", "transformers")

    def load(self, model: Any, config: Any) -> None:
        """A live model may come with its processor, as a pair or in a pipeline."""
        processor = None
        if isinstance(model, tuple):
            model, processor = model
        elif hasattr(model, "image_processor"):
            model, processor = model.model, model.image_processor
        self.choose_device(None if is_path(model) else model.device)
        if is_path(model):
            listed = transformers.AutoConfig.from_pretrained(model).architectures or ["AutoModelForObjectDetection"]
            model = getattr(transformers, listed[0]).from_pretrained(model)
        self.model = model.to(self.device).eval()
        self.processor = processor or transformers.AutoImageProcessor.from_pretrained(model.name_or_path)
        self.names = numbered(model.config.id2label)
        self._choose_task(type(model).__name__, Path(model.name_or_path).name.lower())
        self._resize()
        self.inverse_depth = getattr(model.config, "depth_estimation_type", "relative") != "metric" and (
            model.config.model_type not in ("glpn", "zoedepth", "depth_pro")
        )
        self.cap: dict[str, int] = {}
        if self.task == "detect" and "top_k" in inspect.signature(self._post("object_detection")).parameters:
            self.cap = {"top_k": self.max_det}
        elif queries := getattr(model.config, "num_queries", None) or getattr(model.config, "num_detection_tokens", 0):
            self.max_det = min(self.max_det, queries)

    def _choose_task(self, kind: str, name: str) -> None:
        """Models such as Mask2Former have one class for three tasks. Their published names tell which is meant."""
        own = next((task for part, task in _TASKS.items() if part in kind), None)
        if own is None:
            raise InputError(f"{kind} is for none of the tasks that cocobridge scores. Wrap it in a Python function.")
        if own == "panoptic":
            own = "segment" if "instance" in name else "semantic" if "semantic" in name else own
            self.choose_task(own, _SEGMENTING)
        else:
            self.choose_task(own)
        if self.task == "segment":
            self.outputs = ("segm",)

    def _resize(self) -> None:
        """One number is the shortest edge, where the processor goes by that, and the longest keeps its ratio to it."""
        own: dict[str, dict[str, int]] = {
            name: {key: side for key, side in dict(size).items() if side}
            for name in ("size", "crop_size", "pad_size")
            if (size := getattr(self.processor, name, None))
        }
        final = own.get("crop_size") if getattr(self.processor, "do_center_crop", False) else own.get("size")
        final = final or {}
        before = (final["shortest_edge"],) if "shortest_edge" in final else tuple(final.values())
        if not self.imgsz or not before:
            self.imgsz = before
            return
        for name, sides in own.items():
            if len(self.imgsz) == 2 and "longest_edge" in sides:
                sides = {"height": self.imgsz[0], "width": self.imgsz[1]}
            else:
                at = {key: -1 if "width" in key else 0 for key in sides}
                sides = {key: round(sides[key] * self.imgsz[n] / before[n]) for key, n in at.items()}
            setattr(self.processor, name, type(getattr(self.processor, name))(**sides))

    def _post(self, what: str) -> Any:
        return getattr(self.processor, f"post_process_{what}")

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        return self.processor(images=Image.fromarray(pixels), return_tensors="pt"), pixels.shape[:2]

    def predict(self, prepared: list[Any]) -> list[Any]:
        sizes = [size for _, size in prepared]
        inputs = {key: torch.cat([each[key] for each, _ in prepared]).to(self.device) for key in prepared[0][0]}
        inputs["pixel_values"] = inputs["pixel_values"].to(self.model.dtype)
        with self.running():
            raw = in_float32(self.model(**inputs))
        if self.task == "detect":
            found = self._post("object_detection")(raw, threshold=self.conf, target_sizes=sizes, **self.cap)
            return [Output(scores=each["scores"], labels=each["labels"], boxes_xyxy=each["boxes"]) for each in found]
        if self.task == "segment":
            found = self._post("instance_segmentation")(
                raw, threshold=self.conf, target_sizes=sizes, **self._separate_masks()
            )
            return [_instances(each["segmentation"], each["segments_info"]) for each in found]
        if self.task == "panoptic":
            found = self._post("panoptic_segmentation")(raw, target_sizes=sizes, label_ids_to_fuse=self.stuff)
            return [(each["segmentation"].clamp(min=0), each["segments_info"]) for each in found]
        if self.task == "semantic":
            return list(self._post("semantic_segmentation")(raw, target_sizes=sizes))
        if self.task == "depth":
            return [each["predicted_depth"] for each in self._post("depth_estimation")(raw, target_sizes=sizes)]
        if self.task == "restore":
            height, width = (side * self.model.config.upscale for side in sizes[0])
            return list(raw.reconstruction[:, :, :height, :width].clamp(0, 1))
        return list(raw.logits.softmax(dim=1))

    def _separate_masks(self) -> dict[str, bool]:
        """In one map of ids, instances would hide each other."""
        takes = inspect.signature(self._post("instance_segmentation")).parameters
        return {"return_binary_maps": True} if "return_binary_maps" in takes else {}


def _instances(maps: Any, segments: list[dict[str, Any]]) -> Output:
    return Output(
        scores=[each["score"] for each in segments],
        labels=[each["label_id"] for each in segments],
        masks=list(maps) if segments and maps.ndim == 3 else [maps == each["id"] for each in segments],
    )
