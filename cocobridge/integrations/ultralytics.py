"""Callbacks that score the boxes of each of Ultralytics' validations, in `model.train` and in `model.val`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.errors import OptionError
from cocobridge._core.result import Result
from cocobridge._core.shapes.boxes import from_xywh, to_xywh
from cocobridge._core.shapes.corners import corners_of
from cocobridge._engine.geometry import AP_NAMES
from cocobridge._inference.adapters.base import numbered
from cocobridge._io.live.tensors import to_floats
from cocobridge.integrations._common import Scorer, importing

with importing("ultralytics", "Run: pip install ultralytics"):
    from ultralytics.utils import LOGGER

__all__ = ["Callbacks", "add_callbacks"]

_IOU_TYPES = {"detect": "bbox", "segment": "bbox", "pose": "bbox", "obb": "obb"}
_KEYS = {f"cocobridge/{name}": name for name in (*AP_NAMES, "precision", "recall", "f1")}


def add_callbacks(model: Any, ground_truth: Any = None, **options: Any) -> "Callbacks":
    """Add COCO's AP and the operating point to every validation, under keys such as `cocobridge/AP`.

    Args:
        model: An Ultralytics model that gives boxes, upright or rotated.
        ground_truth: Anything that `evaluate` takes. By default, the labels that Ultralytics has loaded.
        **options: Those of `Evaluator`, such as `score_threshold`.

    Returns:
        The callbacks, whose `result` is that of the latest validation. They replace any that were added before.
    """
    if model.task not in _IOU_TYPES:
        raise OptionError(f"add_callbacks scores boxes, and a model of the task {model.task} has none. Use cb.val.")
    if (iou_type := options.pop("iou_type", _IOU_TYPES[model.task])) != _IOU_TYPES[model.task]:
        raise OptionError(f"add_callbacks scores this model as {_IOU_TYPES[model.task]}. For {iou_type}, use cb.val.")
    callbacks = Callbacks(ground_truth, iou_type, options)
    for event in ("on_pretrain_routine_end", "on_val_start", "on_val_end"):
        own = model.callbacks[event]
        own[:] = [each for each in own if not isinstance(getattr(each, "__self__", None), Callbacks)]
        model.add_callback(event, getattr(callbacks, event))
    return callbacks


class Callbacks:
    """What `add_callbacks` returns."""

    def __init__(self, ground_truth: Any, iou_type: str, options: Mapping[str, Any]) -> None:
        Scorer(ground_truth, iou_type, options)  # A wrong option or path is refused before the training starts.
        self._truth, self._iou_type, self._options = ground_truth, iou_type, options
        self._adds_keys = True
        self.result: Result | None = None
        """Of the latest validation. None if there was none, or if it could not be scored."""

    def on_pretrain_routine_end(self, trainer: Any) -> None:
        """Every row of results.csv needs the columns of its header, also in an epoch without validation."""
        earlier = Path(trainer.csv)
        self._adds_keys = not earlier.exists() or b"cocobridge/AP" in earlier.read_bytes()
        if self._adds_keys and trainer.metrics is not None:
            trainer.metrics.update(dict.fromkeys(_KEYS, math.nan))

    def on_val_start(self, validator: Any) -> None:
        if not hasattr(validator, "_cocobridge"):  # A trainer keeps one validator for all its epochs.
            validator._cocobridge = _Validation(self, validator)

    def on_val_end(self, validator: Any) -> None:
        if self.result is not None:
            LOGGER.info(f"cocobridge: {repr(self.result).removeprefix('<Result ').removesuffix('>')}")


class _Validation:
    """No callback is given the detections or the returned metrics, so this wraps three methods of one validator."""

    def __init__(self, callbacks: Callbacks, validator: Any) -> None:
        self._callbacks, self._validator = callbacks, validator
        self._scorer: Scorer | None = None
        self._metrics: dict[str, float] = {}
        self._own: dict[str, Callable[..., Any]] = {}
        for name in ("update_metrics", "gather_stats", "get_stats"):
            if hasattr(validator, name):
                self._own[name] = getattr(validator, name)
                setattr(validator, name, getattr(self, name))

    def update_metrics(self, found: Sequence[Mapping[str, Any]], batch: Mapping[str, Any]) -> Any:
        self._open().update(lambda _: self._batch(found, batch))
        return self._own["update_metrics"](found, batch)

    def gather_stats(self) -> Any:
        """Every rank calls this, and only the first goes on to `get_stats`."""
        self._finish(gather=True)
        return self._own["gather_stats"]()

    def get_stats(self) -> Any:
        if "gather_stats" not in self._own:  # Such a release validates on the first rank alone.
            self._finish(gather=False)
        ours = {key: self._metrics.get(name, math.nan) for key, name in _KEYS.items()}
        return self._own["get_stats"]() | (ours if self._callbacks._adds_keys else {})

    def _open(self) -> Scorer:
        """The validator knows the model's classes only after `on_val_start`."""
        if self._scorer is None:
            given, validator = self._callbacks, self._validator
            names = (numbered(validator.data["names"]) or {}) | (numbered(validator.names) or {})
            self._scorer = Scorer(given._truth, given._iou_type, {"names": names, **given._options}, lazily=True)
        return self._scorer

    def _finish(self, *, gather: bool) -> None:
        [self._metrics] = self._open().finish(gather=gather).values()
        self._callbacks.result = self._open().results.get(self._callbacks._iou_type)

    @cached_property
    def _labels(self) -> dict[str, Any]:
        return {each["im_file"]: each for each in self._validator.dataloader.dataset.labels}

    def _batch(self, found: Sequence[Mapping[str, Any]], batch: Mapping[str, Any]) -> dict[str, Any]:
        files, sizes_wh = batch["im_file"], to_floats(batch["ori_shape"])[:, ::-1]
        predictions = [
            {
                "boxes": _in_image(to_floats(each["bboxes"]), ratio_pad, size_wh),
                "scores": each["conf"],
                "labels": each["cls"] * (not self._validator.args.single_cls),
                "file_name": file,
            }
            for each, ratio_pad, size_wh, file in zip(found, batch["ratio_pad"], sizes_wh, files, strict=True)
        ]
        if self._callbacks._truth is not None:
            return {"predictions": predictions}
        targets = [self._target(file, size_wh) for file, size_wh in zip(files, sizes_wh, strict=True)]
        return {"predictions": predictions, "targets": targets, "image_ids": files}

    def _target(self, file: str, size_wh: Floats) -> dict[str, Any]:
        """Labels are fractions of the image: a centre and a size, and for rotated boxes four corners."""
        labels = self._labels[file]
        if self._callbacks._iou_type == "obb":
            boxes = to_floats(labels["segments"]).reshape(-1, 4, 2) * size_wh
        else:
            boxes = from_xywh(to_xywh(to_floats(labels["bboxes"]) * np.tile(size_wh, 2), "cxcywh"), "xyxy")
        return {"boxes": boxes, "labels": labels["cls"].ravel()}


def _in_image(boxes: Floats, ratio_pad: Any, size_wh: Floats) -> Floats:
    """Undo the letterbox. Upright boxes are clipped, as in predictions.json, and rotated ones become corners."""
    gain_yx, padding_xy = ratio_pad if np.ndim(ratio_pad[0]) else (ratio_pad, (0, 0))
    is_rotated = boxes.shape[1] == 5
    points = corners_of(to_xywh(boxes[:, :4], "cxcywh"), boxes[:, 4]) if is_rotated else boxes.reshape(-1, 2, 2)
    points = (points - to_floats(padding_xy)) / to_floats(gain_yx)[::-1]
    return points.reshape(-1, 8) if is_rotated else points.clip(0, size_wh).reshape(-1, 4)
