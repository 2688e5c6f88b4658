"""transformers: the model's image processor, and that processor's post-processing for the task."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from cocobridge._core.errors import InputError
from cocobridge._core.options import is_path
from cocobridge._inference.adapters.base import Adapter, in_float32, numbered
from cocobridge._inference.adapters.huggingface_frames import Frame, frame_of, with_size, without_padding
from cocobridge._inference.adapters.huggingface_prompts import Prompts, prompts_for, task_tokens
from cocobridge._inference.pictures import Pixels
from cocobridge._io.live.per_image import Output

_SEGMENTING = {"panoptic": "panoptic", "segment": "instance", "semantic": "semantic"}
"""The segmentation tasks, with the word that transformers uses for each."""
_TASKS = {
    "ForObjectDetection": "detect",
    "ForImageClassification": "classify",
    "ForSemanticSegmentation": "semantic",
    "ForDepthEstimation": "depth",
    "ForImageSuperResolution": "restore",
    "Segmentation": "panoptic",
}
"""The task for each part of a model's class name. The first match is used."""
_METRIC_DEPTH = ("glpn", "zoedepth", "depth_pro")
_INVERSE_DEPTH: dict[str | None, tuple[bool, ...]] = {"metric": (False,), "relative": (True, False)}
"""Whether depth is inverse, by `depth_estimation_type`.

"relative" is the default, so a model that was fine-tuned on metres may still have it.
"""


class HuggingFace(Adapter):
    name = "huggingface"
    packages = ("torch", "transformers")
    splits_stuff = True
    prompts: Prompts | None = None

    def load(self, model: Any, config: Any) -> None:
        """Load the model. A model object may come with its processor, as a pair or in a pipeline."""
        processor = None
        if isinstance(model, tuple):
            model, processor = model
        elif hasattr(model, "image_processor"):
            model, processor = model.model, model
        self.choose_device(None if is_path(model) else model.device)
        if is_path(model):
            listed = transformers.AutoConfig.from_pretrained(model).architectures or ["AutoModelForObjectDetection"]
            model = getattr(transformers, listed[0]).from_pretrained(model)
        self.model, config = model.to(self.device).eval(), model.config
        given = getattr(processor, "image_processor", processor)
        self.processor: Any = given or transformers.AutoImageProcessor.from_pretrained(model.name_or_path)
        self.names = numbered(config.id2label)
        self._choose_task(type(model).__name__, Path(model.name_or_path).name.lower())
        self.processor, self.imgsz = with_size(self.processor, self.imgsz, self.task)
        self.takes = inspect.signature(model.forward).parameters
        if self.takes.keys() & {"input_ids", "task_inputs"}:
            self.tokenizer = getattr(processor, "tokenizer", None)
            self.tokenizer = self.tokenizer or transformers.AutoTokenizer.from_pretrained(model.name_or_path)
        self.reduces_labels = bool(getattr(self.processor, "do_reduce_labels", False))
        stated = getattr(config, "depth_estimation_type", "metric" if config.model_type in _METRIC_DEPTH else None)
        self.inverse_depth = _INVERSE_DEPTH.get(stated, (False, True))
        if getattr(self.processor, "do_split_image", False):  # An image's patches are a batch by themselves.
            self.batch = 1
        if "input_ids" not in self.takes and not (self.task == "detect" and self._accepts("top_k")):
            queries = getattr(config, "num_queries", None) or getattr(config, "num_detection_tokens", None)
            self.max_det = min(self.max_det, queries or self.max_det)

    def _choose_task(self, kind: str, name: str) -> None:
        """Choose the task. Models such as Mask2Former use one class for three tasks, so the model's name decides."""
        own = next((task for part, task in _TASKS.items() if part in kind), None)
        can = {task: word for task, word in _SEGMENTING.items() if hasattr(self.processor, _method(task))}
        has_boxes = hasattr(self.processor, _method("detect"))
        if own is None or (own == "detect" and not has_boxes) or (own == "panoptic" and not can):
            raise InputError(
                f"{kind} is not a model for any task that cocobridge can run. Wrap it in a Python function."
            )
        if own == "panoptic":
            self.choose_task(next((task for task, word in can.items() if word in name), next(iter(can))), can)
        else:
            self.choose_task(own)
        if self.task == "segment":
            self.outputs = ("segm",)

    def set_true_classes(self, names: Sequence[str], class_map: Mapping[Any, Any]) -> None:
        if "input_ids" in self.takes:
            self.prompts = prompts_for(self.model.config, self.tokenizer, names, class_map)
            self.names = numbered(self.prompts.names)

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        image, more = Image.fromarray(pixels), {}
        if "task_inputs" in self.takes:
            more = {"task_inputs": [_SEGMENTING[self.task]]}
        inputs = dict(self.processor(images=image, return_tensors="pt", **more))
        if more:
            inputs["task_inputs"] = task_tokens(self.model.config, self.tokenizer, _SEGMENTING[self.task])
        return inputs, frame_of(self.processor, image, inputs)

    def predict(self, prepared: list[Any]) -> list[Any]:
        inputs = {
            key: torch.cat([each[key] for each, _ in prepared]).to(self.device) if torch.is_tensor(first) else first
            for key, first in prepared[0][0].items()
        }
        inputs["pixel_values"] = inputs["pixel_values"].to(self.model.dtype)
        if self.options.sides and "interpolate_pos_encoding" in self.takes and self.prompts:
            inputs["interpolate_pos_encoding"] = True
        with self.running():
            raw = self.model(**inputs) if self.prompts is None else self.prompts.run(self.model, inputs)
        rows = [slice(row, row + 1) for row in range(len(prepared))] if len(prepared) > 1 else [slice(None)]
        return [self._output(in_float32(raw, row), frame) for row, (_, frame) in zip(rows, prepared, strict=True)]

    def _output(self, raw: Any, frame: Frame) -> Any:
        """Bring one image's output into its own pixels."""
        if self.task == "classify":
            return raw.logits[0].softmax(dim=0)
        if self.task == "restore":
            height, width = (side * self.model.config.upscale for side in frame.image_hw)
            return raw.reconstruction[0, :, :height, :width].clamp(0, 1)
        if self.task == "detect":
            return self._boxes(raw, frame)
        if not (self.task == "panoptic" and hasattr(self.processor, "unpad_image")):  # EoMT's does that itself.
            raw = without_padding(raw, frame)
        if self.task == "segment":
            return self._masks(raw, frame.image_hw)
        sizes = {"source_sizes" if self._accepts("source_sizes") else "target_sizes": [frame.image_hw]}
        if self.task == "panoptic":
            # The processor's own fusing of stuff would reuse a segment id, so it is turned off.
            found = self._post(raw, **sizes, **({} if self._accepts("stuff_classes") else {"label_ids_to_fuse": ()}))
            return found["segmentation"], found["segments_info"]
        found = self._post(raw, **sizes)
        return found["predicted_depth"] if self.task == "depth" else found

    def _boxes(self, raw: Any, frame: Frame) -> Output:
        """Return the boxes in pixels. By default, the model was trained on fractions of the padded input."""
        size = frame.padded_hw if getattr(self.processor, "do_convert_annotations", True) else frame.image_hw
        if self.prompts and (own := self.prompts.detections(raw, size, self.max_det)):
            return own
        cap = {"top_k": self.max_det} if self._accepts("top_k") else {}
        found = self._post(raw, threshold=self.conf, target_sizes=[size], **cap)
        return Output(scores=found["scores"], labels=found["labels"], boxes_xyxy=found["boxes"])

    def _masks(self, raw: Any, size_hw: tuple[int, int]) -> Output:
        """Return a mask per instance. Post-processing that paints them all into one map would let some hide others."""
        if not self._accepts("return_binary_maps"):
            return _separate_masks(raw, size_hw, self.model.config.num_labels, self.max_det)
        found = self._post(raw, threshold=self.conf, target_sizes=[size_hw], return_binary_maps=True)
        scores, labels = ([each[key] for each in found["segments_info"]] for key in ("score", "label_id"))
        return Output(scores=scores, labels=labels, masks=list(found["segmentation"]) if scores else [])

    def _post(self, raw: Any, **arguments: Any) -> Any:
        return getattr(self.processor, _method(self.task))(raw, **arguments)[0]

    def _accepts(self, argument: str) -> bool:
        return argument in inspect.signature(getattr(self.processor, _method(self.task))).parameters


def _method(task: str) -> str:
    what = {"detect": "object_detection", "depth": "depth_estimation"}.get(task)
    return f"post_process_{what or f'{_SEGMENTING[task]}_segmentation'}"


def _separate_masks(raw: Any, size_hw: tuple[int, int], classes: int, most: int) -> Output:
    """Take the best pairs of query and class, and multiply each score by its mask's mean probability (Mask2Former)."""
    of_detr = "pred_masks" in raw
    logits, masks = (raw.logits, raw.pred_masks) if of_detr else (raw.class_queries_logits, raw.masks_queries_logits)
    chances = logits[0].softmax(dim=1)[:, :-1] if logits.shape[-1] > classes else logits[0].sigmoid()
    scores, best = chances.flatten().topk(min(most, chances.numel()))
    masks = torch.nn.functional.interpolate(masks[:, best // classes], size_hw, mode="bilinear")[0]
    inside = masks > 0
    areas = inside.sum(dim=(1, 2))
    scores, kept = scores * (masks.sigmoid() * inside).sum(dim=(1, 2)) / areas.clamp(min=1), areas > 0
    return Output(scores=scores[kept], labels=(best % classes)[kept], masks=inside[kept])
