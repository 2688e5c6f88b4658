"""One model, ready to be shown images."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from cocobridge._inference import models
from cocobridge._inference.journal import Found
from cocobridge._inference.options import InferenceOptions
from cocobridge._inference.thresholds import set_thresholds
from cocobridge._model.errors import InputError, InputWarning
from cocobridge._model.options import LabelRule, PathLike, is_path

_PLACEHOLDER = re.compile(r"(label_|class_?)?\d+", re.I)


class Detector:
    """`model` is a path, a Hugging Face id, or a `DetectionModel` of SAHI's, whose thresholds are then changed."""

    def __init__(self, model: Any, model_type: str | None, config: PathLike | None, options: InferenceOptions) -> None:
        self.options = options
        with _off_stdout():
            if is_path(model):
                models.check_found(model, config)
                self.model_type = model_type or models.guess_model_type(model, config)
                self._wrapper = models.load_model(model, self.model_type, config, options)
            elif hasattr(model, "convert_original_predictions"):
                self.model_type = model_type or type(model).__module__.rpartition(".")[2]
                self._wrapper = model
                model.confidence_threshold = options.conf
            else:
                raise InputError(
                    f"The model is a {type(model).__name__}. Give a path, a Hugging Face id, or what SAHI's "
                    "AutoDetectionModel.from_pretrained(model_type, model=...) makes of it."
                )
            if options.imgsz:
                models.resize_input(self._wrapper, self.model_type, options.imgsz)
            try:
                self._own_iou = set_thresholds(self._wrapper, self.model_type, options)
            except Exception as error:  # Every framework fails in its own way.
                raise InputError(f"The model cannot be run as a detector: {models.reason(error)}.") from error

    @property
    def packages(self) -> list[str]:
        return ["sahi", "torch", models.package_of(self.model_type)]

    @property
    def labels(self) -> LabelRule:
        """What a class number means where the model has no names."""
        rules: dict[str, LabelRule] = {"torchvision": "ids", "mmdet": "listed"}
        return rules.get(self.model_type, "index")

    @property
    def names(self) -> dict[int, str] | None:
        """None for mere placeholders, and for torchvision, whose every model SAHI gives COCO's names."""
        names = {int(number): str(name) for number, name in (self._wrapper.category_mapping or {}).items()}
        unnamed = self.model_type == "torchvision" or all(map(_PLACEHOLDER.fullmatch, names.values()))
        return None if unnamed else names

    def settings(self) -> dict[str, Any]:
        iou = self.options.iou if self._own_iou is None else self._own_iou
        return self.options.settings() | {"nms_iou": iou, "device": str(self._wrapper.device)}

    def detect(self, picture: Path, size_wh: tuple[int, int]) -> list[Found]:
        """Return the best detections first. `size_wh` is the ground truth's, with 0 for unknown."""
        with _off_stdout():
            pixels = _read(picture, size_wh)
            try:
                objects = self._predict(pixels)
            except Exception as error:  # Every framework fails in its own way.
                raise InputError(f"The model failed on {picture}: {models.reason(error)}.") from error
        return [
            Found(
                label=int(each.category.id),
                score=float(each.score.value),
                box_xyxy=[float(value) for value in each.bbox.to_xyxy()],
                polygons=each.mask and [[float(value) for value in part] for part in each.mask.segmentation],
            )
            for each in sorted(objects, key=lambda each: -each.score.value)[: self.options.max_det]
        ]

    def warnings(self) -> list[InputWarning]:
        """Call this after `detect`: one of the checks looks at the model's last output."""
        found, wrapper, asked = [], self._wrapper, self.options.device
        if asked is not None and asked.strip().lower() != "cpu" and str(wrapper.device) == "cpu":
            message = f"The device {asked!r} is not available, so the model ran on the CPU."
            found.append(InputWarning("device-unavailable", message, {"device": "cpu"}))
        logits = getattr(wrapper.original_predictions, "logits", None) if self.model_type == "huggingface" else None
        by_softmax = logits is not None and not getattr(wrapper, "_uses_sigmoid_cls", True)
        if by_softmax and logits is not None and logits.shape[-1] == wrapper.num_categories:
            message = (
                f"{type(wrapper.model).__name__} has no 'no object' class, so its scores are sigmoids, but SAHI takes "
                "a softmax of them. The scores, and mAP with them, are not the model's. Save the output of "
                "post_process_object_detection and evaluate that."
            )
            found.append(InputWarning("softmax-scores", message))
        return found

    def _predict(self, pixels: Any) -> list[Any]:
        from sahi.postprocess.combine import NMSPostprocess
        from sahi.predict import get_prediction, get_sliced_prediction

        options = self.options
        if options.slice is None:
            objects = get_prediction(pixels, self._wrapper, verbose=0).object_prediction_list
        else:
            method, measure, threshold = options.merging
            objects = get_sliced_prediction(
                pixels,
                self._wrapper,
                slice_height=options.slice,
                slice_width=options.slice,
                overlap_height_ratio=options.slice_overlap,
                overlap_width_ratio=options.slice_overlap,
                postprocess_type=method,
                postprocess_match_metric=measure,
                postprocess_match_threshold=threshold,
                postprocess_class_agnostic=options.agnostic,
                verbose=0,
            ).object_prediction_list
        if options.iou is not None and self._own_iou is None and len(objects) > 1:
            objects = NMSPostprocess(match_threshold=options.iou, match_metric="IOU", class_agnostic=False)(objects)
        return list(objects)


def _read(picture: Path, size_wh: tuple[int, int]) -> Any:
    """Turn the photo as its EXIF data says, unless only the stored pixels have the size that was annotated."""
    from sahi.utils.cv import read_image_as_pil

    for turn in (True, False):
        try:
            # SAHI would fetch a relative name that starts with "http".
            pixels = read_image_as_pil(str(picture.absolute()), exif_fix=turn, return_arr=True)
        except Exception as error:
            raise InputError(f"{picture} cannot be read as an image. Replace the file.") from error
        if 0 in size_wh or pixels.shape[1::-1] == size_wh:
            return pixels
    raise InputError(
        f"{picture} is {pixels.shape[1]} x {pixels.shape[0]} pixels, but the ground truth says {size_wh[0]} x "
        f"{size_wh[1]}, so no box would fit. Pass --image-dir with the images that were annotated."
    )


@contextmanager
def _off_stdout() -> Iterator[None]:
    """stdout is for results. SAHI's log, which has a line for every box that it drops, is silenced."""
    log = logging.getLogger("sahi")
    before, log.disabled = log.disabled, True
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        log.disabled = before
