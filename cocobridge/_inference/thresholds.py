"""Set a model's own score threshold, NMS threshold and cap.

SAHI filters what a model returns, but leaves these as the model has them. Without this, Detectron2, MMDetection and
torchvision would stop at a score of 0.05 and 100 detections, whatever was asked for.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cocobridge._inference.options import InferenceOptions
from cocobridge._runs.settings import known

_ATTRIBUTES = (
    ("test_score_thresh", "test_nms_thresh", "test_topk_per_image"),  # Detectron2's R-CNNs
    ("test_score_thresh", "test_nms_thresh", "max_detections_per_image"),  # Detectron2's dense detectors
    ("score_thresh", "nms_thresh", "detections_per_img"),  # torchvision
)


class _WithArguments:
    """A model that is always called with these arguments, for which SAHI has no place."""

    def __init__(self, model: Any, **arguments: Any) -> None:
        self._model: Any = model._model if isinstance(model, _WithArguments) else model
        self._arguments = known(arguments)

    def __call__(self, *images: Any, **more: Any) -> Any:
        return self._model(*images, **more, **self._arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def set_thresholds(wrapper: Any, model_type: str, options: InferenceOptions) -> float | None:
    """`wrapper` is SAHI's. Return the IoU threshold of the model's own NMS; None if it has none that can be set."""
    setter = _SETTERS.get(model_type)
    return None if setter is None else setter(wrapper, options)


def _ultralytics(wrapper: Any, options: InferenceOptions) -> float | None:
    """Whether a head that needs no NMS is used that way depends on the release, and shows only once it has run."""
    model, iou = wrapper.model, 0.7 if options.iou is None else options.iou
    model.overrides.update(iou=iou, max_det=options.max_det)
    wrapper.perform_inference(np.zeros((32, 32, 3), np.uint8))
    without_nms = getattr(model.predictor.model, "end2end", False) or "RTDETR" in type(model.predictor).__name__
    return None if without_nms else iou


def _libreyolo(wrapper: Any, options: InferenceOptions) -> float | None:
    wrapper.model = _WithArguments(wrapper.model, iou=options.iou, max_det=options.max_det)
    return options.iou


def _by_attributes(network: Any, options: InferenceOptions) -> float | None:
    iou = None
    for module in network.modules():
        for score, nms, cap in (names for names in _ATTRIBUTES if all(hasattr(module, name) for name in names)):
            iou = getattr(module, nms) if options.iou is None else options.iou
            for name, value in ((score, options.conf), (nms, iou), (cap, options.max_det)):
                setattr(module, name, value)
    return iou


def _mmdet(wrapper: Any, options: InferenceOptions) -> float | None:
    """The heads hold the configuration that counts. That of a proposal network is left alone."""
    iou = None
    for name, module in wrapper.model.model.named_modules():
        config = getattr(module, "test_cfg", None)
        if not isinstance(config, dict) or "rpn" in name:
            continue
        if "score_thr" in config:
            config["score_thr"] = options.conf
        if isinstance(config.get("nms"), dict) and "iou_threshold" in config["nms"]:
            config["max_per_img"] = options.max_det
            iou = config["nms"]["iou_threshold"] if options.iou is None else options.iou
            config["nms"]["iou_threshold"] = iou
    return iou


_SETTERS: dict[str, Callable[[Any, InferenceOptions], float | None]] = {
    "ultralytics": _ultralytics,
    "rtdetr": _ultralytics,
    "detectron2": lambda wrapper, options: _by_attributes(wrapper.model.model, options),
    "torchvision": lambda wrapper, options: _by_attributes(wrapper.model, options),
    "libreyolo": _libreyolo,
    "mmdet": _mmdet,
}
