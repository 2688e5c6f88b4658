"""SAHI: slicing, and the models that only it knows. It clips boxes, drops keypoints and keeps masks as polygons."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sahi.auto_model import MODEL_TYPE_TO_MODEL_CLASS_NAME, AutoDetectionModel
from sahi.models.base import DetectionModel
from sahi.predict import get_prediction, get_sliced_prediction
from sahi.prediction import ObjectPrediction
from sahi.utils.cv import get_coco_segmentation_from_bool_mask

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike, is_path
from cocobridge._core.shapes.boxes import extents_xyxy
from cocobridge._core.shapes.masks import decode
from cocobridge._inference.adapters.base import Adapter, numbered
from cocobridge._inference.found import Found, found_in
from cocobridge._inference.pictures import Picture
from cocobridge._io.live.per_image import Output

_EMPTY = [[0.0] * 6]
_DEFAULT_OVERLAP = 0.2
_LOWEST_CONF_FOR_UNIONS = 0.1


class Sahi(Adapter):
    name = "sahi"
    knows_task = False
    inner: Adapter | None = None

    def load(self, model: Any, config: PathLike | None) -> None:
        """Load a model of the type `name`, or wrap another adapter so that it is run on slices."""
        self.batch = 1
        self.redrawn = isinstance(model, Adapter) and "segm" in model.outputs
        if isinstance(model, Adapter):
            if not {"bbox", "segm", "obb"} & {*model.outputs} or self.options.task in ("pose", "obb"):
                raise OptionError(
                    f"{flag('slice')} works only for boxes and masks, but the task is {model.task}. Leave it out."
                )
            self.inner, self.wrapper = model, _Wrapped(model)
            for name in ("name", "labels", "names", "renumbered", "device", "conf", "max_det", "nms_iou", "imgsz"):
                setattr(self, name, getattr(model, name))
            self.built_in, self.packages = model.built_in, ("sahi", *model.packages)
            return
        if is_path(model):
            if self.name not in MODEL_TYPE_TO_MODEL_CLASS_NAME:
                raise OptionError(
                    f"{flag('model_type')} is {self.name!r}. Choose from {', '.join(MODEL_TYPE_TO_MODEL_CLASS_NAME)}."
                )
            path, device = config and str(Path(config).resolve()), self.options.device
            device = None if device in (None, "auto") else str(device)
            model = AutoDetectionModel.from_pretrained(self.name, os.fspath(model), config_path=path, device=device)
        model.confidence_threshold = self.conf
        model.image_size = max(self.imgsz, default=model.image_size)
        self.wrapper, self.names, self.device = model, numbered(model.category_mapping), str(model.device)
        self.packages = ("sahi", "torch", self.name)
        self.choose_task("detect", ("segment",))

    def set_true_classes(self, names: Sequence[str], class_map: Mapping[Any, Any]) -> None:
        if self.inner:
            self.inner.set_true_classes(names, class_map)
            self.names, self.wrapper.names = self.inner.names, dict(self.inner.names or {})

    @property
    def merging(self) -> tuple[str, str, float]:
        """The method, metric and threshold for merging slices. At a low `conf`, unions would inflate boxes."""
        return ("NMS", "IOU", 0.5) if self.conf < _LOWEST_CONF_FOR_UNIONS else ("GREEDYNMM", "IOS", 0.5)

    @property
    def overlap(self) -> float:
        return _DEFAULT_OVERLAP if self.options.overlap is None else self.options.overlap

    def predict(self, prepared: list[Any]) -> list[Any]:
        log = logging.getLogger("sahi")  # SAHI logs a line for every box that it drops.
        before, log.disabled = log.disabled, True
        try:
            return [self._output(self._objects(pixels)) for pixels in prepared]
        finally:
            log.disabled = before

    def _objects(self, pixels: Any) -> Any:
        if self.options.slice is None:
            return get_prediction(pixels, self.wrapper, verbose=0).object_prediction_list
        method, measure, threshold = self.merging
        return get_sliced_prediction(
            pixels,
            self.wrapper,
            slice_height=self.options.slice,
            slice_width=self.options.slice,
            overlap_height_ratio=self.overlap,
            overlap_width_ratio=self.overlap,
            postprocess_type=method,
            postprocess_match_metric=measure,
            postprocess_match_threshold=threshold,
            postprocess_class_agnostic=self.options.agnostic,
            verbose=0,
        ).object_prediction_list

    def _output(self, objects: list[Any]) -> Output:
        parts = [each.mask and [list(map(float, part)) for part in each.mask.segmentation] for each in objects]
        self.redrawn |= any(parts)
        labels = [each.category.id for each in objects]
        if self.inner:
            self.labels, self.names = self.wrapper.labels, self.wrapper.names
            labels = [self.wrapper.keys[number] for number in labels]
        return Output(
            scores=[each.score.value for each in objects],
            labels=labels,
            boxes_xyxy=[each.bbox.to_xyxy() for each in objects],
            polygons=[each or _EMPTY for each in parts] if self.redrawn else None,
        )

    @property
    def autocasts(self) -> bool:
        return self.inner is not None and self.inner.autocasts

    def settings(self) -> dict[str, Any]:
        used = super().settings() | {"boxes_from": "masks" if self.redrawn else "head"}
        if self.options.slice is None:
            return used
        merging = " ".join(map(str, self.merging)) + (", class-agnostic" if self.options.agnostic else "")
        return used | {"slice": self.options.slice, "overlap": self.overlap, "merging": merging}

    def findings(self) -> list[Finding]:
        found = self.inner.findings() if self.inner else super().findings()
        if self.inner is None:
            message = (
                "This model is run through SAHI, which does not change the thresholds and limits inside it. The model "
                "may therefore give fewer detections than conf and max_det allow."
            )
            found.append(Finding("through-sahi", message))
        if self.redrawn:
            message = (
                "SAHI stores masks as polygons, which fills their holes, and replaces each box with the box around its "
                "mask in whole pixels. That can greatly lower the IoU of small objects. To keep the model's own boxes "
                f"in sliced inference, pass {flag(task='detect')}."
            )
            found.append(Finding("boxes-from-masks", message))
        return found


class _Wrapped(DetectionModel):  # type: ignore[misc]
    """Wraps an adapter as the kind of model that SAHI's sliced inference expects."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.labels, self.names = adapter, adapter.labels, dict(adapter.names or {})
        self.keys: list[int | str] = []
        """The model's classes, by the numbers that SAHI gets."""
        super().__init__(confidence_threshold=adapter.conf, load_at_init=False)

    def set_device(self, device: Any = None) -> None:
        """Keep the adapter's device. SAHI's own method would hide the GPUs from the whole process."""
        self.device = self.adapter.device

    def perform_inference(self, image: Any) -> None:
        self.perform_batch_inference([image])

    def perform_batch_inference(self, images: list[Any]) -> None:
        adapter, self._original_predictions = self.adapter, []
        for image in images:
            (batch,) = adapter.batches([Picture(Path(), image.shape[1::-1])])
            (output,) = adapter.predict([adapter.prepare(image, Path(), batch.frame_hw)])
            self._original_predictions.append(found_in(output, adapter))

    def convert_original_predictions(self, shift_amount: Any = (0, 0), full_shape: Any = None) -> None:
        shifts, shapes = (
            [each] if each is None or isinstance(each[0], int) else each for each in (shift_amount, full_shape)
        )
        self._object_prediction_list_per_image = [
            self._objects(found, list(shift), shape)
            for found, shift, shape in zip(self._original_predictions, shifts, shapes, strict=True)
        ]

    def _objects(self, found: Found, shift: list[int], shape: Any) -> list[Any]:
        self.labels, objects = found.rule, []
        self.names.update(found.names)
        self.keys += [key for key in dict.fromkeys(found.labels) if key not in self.keys]
        boxes = extents_xyxy(found.corners()).tolist() if found.scores else []
        for row, box in enumerate(boxes):
            outline = None
            if found.masks and isinstance(mask := found.masks[row], dict):
                outline = get_coco_segmentation_from_bool_mask(decode(mask)) or None
            if (box[2] > max(box[0], 0) and box[3] > max(box[1], 0)) or outline:
                number = self.keys.index(found.labels[row])
                objects.append(ObjectPrediction(box, number, str(number), outline, found.scores[row], shift, shape))
        return objects
