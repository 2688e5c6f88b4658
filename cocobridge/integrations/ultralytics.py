"""Callbacks that score each of Ultralytics' validations, in `model.train` and in `model.val`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.errors import OptionError
from cocobridge._core.result import Result
from cocobridge._core.shapes import rle
from cocobridge._core.shapes.boxes import from_xywh, to_xywh
from cocobridge._core.shapes.corners import corners_of
from cocobridge._engine.geometry import AP_NAMES
from cocobridge._geometry import geometry_named
from cocobridge._inference.adapters.base import numbered
from cocobridge._inference.options import OUTPUTS
from cocobridge._io.live.tensors import PIXELS_AT_ONCE, to_floats, to_segmentations
from cocobridge._io.shapes.masks import Rle
from cocobridge.integrations._common import Scorer, importing

with importing("ultralytics", "Run: pip install ultralytics"):
    from ultralytics.utils import LOGGER, ops

__all__ = ["Callbacks", "add_callbacks"]

_PREFIX = "cocobridge/"


def add_callbacks(
    model: Any, ground_truth: Any = None, *, iou_type: str | Sequence[str] | None = None, **options: Any
) -> "Callbacks":
    """Add COCO's AP and the operating point to every validation, under keys such as `cocobridge/AP`.

    The keys of masks and keypoints are `cocobridge/segm_AP`, `cocobridge/keypoints_AP` and so on.

    Args:
        model: An Ultralytics model for the task detect, segment, pose or obb.
        ground_truth: Anything that `evaluate` takes. By default, the labels that Ultralytics has loaded.
        iou_type: One IoU type or several. By default: the boxes, and the masks or keypoints if the model has them.
        **options: Those of `Evaluator`, such as `score_threshold`.

    Returns:
        The callbacks, which hold the results of the latest validation. They replace any that were added before.
    """
    if model.task not in OUTPUTS:
        raise OptionError(
            f"add_callbacks scores detections, and a model of the task {model.task} has none. Use cb.val."
        )
    outputs = OUTPUTS[model.task]
    iou_types = [iou_type] if isinstance(iou_type, str) else list(iou_type or outputs)
    if others := [each for each in iou_types if each not in outputs]:
        raise OptionError(f"add_callbacks scores this model as {' and '.join(outputs)}. For {others[0]}, use cb.val.")
    callbacks = Callbacks(ground_truth, iou_types, options)
    for event in ("on_pretrain_routine_end", "on_val_start", "on_val_end"):
        own = model.callbacks[event]
        own[:] = [each for each in own if not isinstance(getattr(each, "__self__", None), Callbacks)]
        model.add_callback(event, getattr(callbacks, event))
    return callbacks


class Callbacks:
    """What `add_callbacks` returns."""

    def __init__(self, ground_truth: Any, iou_types: Sequence[str], options: Mapping[str, Any]) -> None:
        Scorer(ground_truth, iou_types, options)  # A wrong option or path is refused before the training starts.
        self._truth, self._iou_types, self._options = ground_truth, iou_types, options
        self._columns = [key for iou_type in iou_types for key in _keys(iou_type)]
        self.results: dict[str, Result] = {}
        """The latest `Result` of each IoU type that could be scored."""

    @property
    def result(self) -> Result | None:
        """The latest `Result` of the boxes, or of the first IoU type that you chose. None if there is none."""
        return self.results.get(self._iou_types[0])

    def on_pretrain_routine_end(self, trainer: Any) -> None:
        """Every row of results.csv needs the columns of its header, also if it is resumed or has no validation."""
        self._columns = [key for iou_type in self._iou_types for key in _keys(iou_type)]
        if (earlier := Path(trainer.csv)).exists():
            header = earlier.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
            self._columns = [key for key in map(str.strip, header.split(",")) if key.startswith(_PREFIX)]
        if trainer.metrics is not None:
            trainer.metrics.update(dict.fromkeys(self._columns, math.nan))

    def on_val_start(self, validator: Any) -> None:
        if not hasattr(validator, "_cocobridge"):  # A trainer keeps one validator for all its epochs.
            validator._cocobridge = _Validation(self, validator)

    def on_val_end(self, validator: Any) -> None:
        for result in self.results.values():
            LOGGER.info(f"cocobridge: {repr(result).removeprefix('<Result ').removesuffix('>')}")


class _Validation:
    """No callback is given the detections or the returned metrics, so this wraps some methods of one validator."""

    def __init__(self, callbacks: Callbacks, validator: Any) -> None:
        self._callbacks, self._validator = callbacks, validator
        self._metrics: dict[str, float] = {}
        self._mask_inputs: dict[int, tuple[Any, ...]] = {}
        """By the `id` of an image's masks in this batch: the prototypes, coefficients and boxes that gave them."""
        self._own: dict[str, Callable[..., Any]] = {}
        for name in ("postprocess", "update_metrics", "gather_stats", "get_stats"):
            if hasattr(validator, name):
                self._own[name] = getattr(validator, name)
                setattr(validator, name, getattr(self, name))

    def postprocess(self, raw: Any) -> Any:
        if "segm" not in self._callbacks._iou_types or not (process := getattr(self._validator, "process", None)):
            return self._own["postprocess"](raw)

        def recording(*inputs: Any, **more: Any) -> Any:
            masks = process(*inputs, **more)
            self._mask_inputs[id(masks)] = inputs[:3]
            return masks

        self._validator.process = recording
        try:
            return self._own["postprocess"](raw)
        finally:
            self._validator.process = process

    def update_metrics(self, found: Sequence[Mapping[str, Any]], batch: Mapping[str, Any]) -> Any:
        self._scorer.update(lambda iou_type: self._batch(iou_type, found, batch))
        self._mask_inputs.clear()
        return self._own["update_metrics"](found, batch)

    def gather_stats(self) -> Any:
        """Every rank calls this, and only the first goes on to `get_stats`."""
        self._finish(gather=True)
        return self._own["gather_stats"]()

    def get_stats(self) -> Any:
        if "gather_stats" not in self._own:  # Such a release validates on the first rank alone.
            self._finish(gather=False)
        return self._own["get_stats"]() | {key: self._metrics.get(key, math.nan) for key in self._callbacks._columns}

    @cached_property
    def _scorer(self) -> Scorer:
        """The validator knows the model's classes and its sigmas only after `on_val_start`."""
        given, validator = self._callbacks, self._validator
        known: dict[str, Any] = {"names": (numbered(validator.data["names"]) or {}) | (numbered(validator.names) or {})}
        if "keypoints" in given._iou_types and (given._truth is None or "kpt_oks_sigmas" in validator.data):
            known["sigmas"] = to_floats(validator.sigma).round(7).tolist()  # They were rounded to float32.
        return Scorer(given._truth, given._iou_types, known | {**given._options}, lazily=True)

    def _finish(self, *, gather: bool) -> None:
        self._metrics = {
            key: values.get(name, math.nan)
            for iou_type, values in self._scorer.finish(gather=gather).items()
            for key, name in _keys(iou_type).items()
        }
        self._callbacks.results = self._scorer.results

    @cached_property
    def _labels(self) -> dict[str, Any]:
        return {each["im_file"]: each for each in self._validator.dataloader.dataset.labels}

    def _batch(self, iou_type: str, found: Sequence[Mapping[str, Any]], batch: Mapping[str, Any]) -> dict[str, Any]:
        files, sizes_hw, predictions = batch["im_file"], batch["ori_shape"], []
        for each, ratio_pad, size_hw, file in zip(found, batch["ratio_pad"], sizes_hw, files, strict=True):
            fit = {"ori_shape": size_hw, "imgsz": batch["img"].shape[2:], "ratio_pad": ratio_pad}
            labels = each["cls"] * (not self._validator.args.single_cls)
            shapes = self._shapes(iou_type, each, fit)
            predictions.append({**shapes, "scores": each["conf"], "labels": labels, "file_name": file})
        if self._callbacks._truth is not None:
            return {"predictions": predictions}
        targets = [_target(iou_type, self._labels[file], *size) for file, size in zip(files, sizes_hw, strict=True)]
        return {"predictions": predictions, "targets": targets, "image_ids": files}

    def _shapes(self, iou_type: str, found: Mapping[str, Any], fit: Mapping[str, Any]) -> dict[str, Any]:
        """Return one image's shapes in its own pixels, as Ultralytics would save them in predictions.json."""
        if iou_type == "segm":
            return {"masks": list(self._masks(found, fit))}
        boxes = _in_image(to_floats(found["bboxes"]), fit["ratio_pad"], to_floats(fit["ori_shape"])[::-1])
        if iou_type == "keypoints":
            return {"boxes": boxes, "keypoints": self._validator.scale_preds(found, fit)["keypoints"]}
        return {"boxes": boxes}

    def _masks(self, found: Mapping[str, Any], fit: Mapping[str, Any]) -> Iterator[Rle | None]:
        """Unless it saves them, the validator makes masks at a quarter of the input's size, so they are made again.

        That takes a few at a time, since all masks of a large image may not fit into memory.
        """
        step = max(1, PIXELS_AT_ONCE // max(math.prod(fit["imgsz"]), math.prod(fit["ori_shape"])))
        for rows in (slice(start, start + step) for start in range(0, len(found["conf"]), step)):
            part = {key: column[rows] for key, column in found.items()}
            if part["masks"].shape[1:] != fit["imgsz"]:
                prototypes, coefficients, boxes = self._mask_inputs[id(found["masks"])]
                part["masks"] = ops.process_mask_native(prototypes, coefficients[rows], boxes[rows], fit["imgsz"])
            yield from to_segmentations(self._validator.scale_preds(part, fit)["masks"])


def _keys(iou_type: str) -> dict[str, str]:
    """Return the metrics of an IoU type that are logged, by their keys."""
    start = _PREFIX if iou_type in ("bbox", "obb") else f"{_PREFIX}{iou_type}_"
    averages = [name for name in AP_NAMES if name in geometry_named(iou_type).summary]
    return {start + name: name for name in (*averages, "precision", "recall", "f1")}


def _target(iou_type: str, labels: Mapping[str, Any], height: int, width: int) -> dict[str, Any]:
    """Labels are fractions of the image. A box is its centre and size, and a rotated one a polygon of four corners."""
    target, polygons = {"labels": labels["cls"].ravel()}, [each * (width, height) for each in labels["segments"]]
    if iou_type == "obb":
        return target | {"boxes": np.reshape(polygons, (-1, 4, 2))}
    target["boxes"] = from_xywh(to_xywh(labels["bboxes"] * (width, height, width, height), "cxcywh"), "xyxy")
    if iou_type == "keypoints":
        target["keypoints"] = labels["keypoints"] * (width, height, 1)
    elif polygons:  # As in COCO, an object's size is that of its mask, also where its box is scored.
        counts = [rle.from_polygons([each.ravel().tolist()], height, width) for each in polygons]
        target["masks"] = [Rle((height, width), each) for each in counts]
        areas = rle.measure(counts, np.full(len(counts), height * width))
        target["area"] = np.where(areas > 0, areas, np.nan)
    return target


def _in_image(boxes: Floats, ratio_pad: Any, size_wh: Floats) -> Floats:
    """Undo the letterbox. Upright boxes are clipped, as in predictions.json, and rotated ones become corners."""
    gain_yx, padding_xy = ratio_pad if np.ndim(ratio_pad[0]) else (ratio_pad, (0, 0))
    is_rotated = boxes.shape[1] == 5
    points = corners_of(to_xywh(boxes[:, :4], "cxcywh"), boxes[:, 4]) if is_rotated else boxes.reshape(-1, 2, 2)
    points = (points - to_floats(padding_xy)) / to_floats(gain_yx)[::-1]
    return points.reshape(-1, 8) if is_rotated else points.clip(0, size_wh).reshape(-1, 4)
