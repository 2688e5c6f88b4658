"""`cocobridge.val`."""

from collections.abc import Mapping
from typing import Any

from cocobridge._detection.evaluation import Scoring
from cocobridge._engine.operating_point import ScoreThreshold
from cocobridge._formats.io.inputs import protecting_inputs
from cocobridge._inference.options import InferenceOptions
from cocobridge._inference.validation import Validation, validate
from cocobridge._model.errors import announce
from cocobridge._model.keywords import ModelKeywords, Unpack, check_keywords
from cocobridge._model.options import InputOptions, IouType, PathLike


@protecting_inputs()
def val(
    model: Any,
    data: Any,
    *,
    output: PathLike | None = None,
    model_type: str | None = None,
    config: PathLike | None = None,
    conf: float = 0.001,
    iou: float | None = None,
    max_det: int = 300,
    imgsz: int | None = None,
    device: str | None = None,
    slice: int | None = None,
    overlap: float | None = None,
    agnostic: bool = False,
    iou_type: IouType = "bbox",
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str = "coco",
    meta: Mapping[str, Any] | None = None,
    training: PathLike | None = None,
    train_annotations: Any = None,
    **options: Unpack[ModelKeywords],
) -> Validation:
    """Run a model over a data set, save the detections with their sidecar, and score them. Needs the extra `sahi`.

    If it is interrupted, the finished images are saved, and the same call goes on from there.

    Args:
        model: Weights, a Hugging Face id or folder, or a SAHI `DetectionModel`.
        data: A COCO file, a data set's folder, a `data.yaml`, or any other ground truth whose images can be found.
        output: The result file. By default `runs/val/<model>.json`, numbered if that exists.
        model_type: SAHI's name for the framework. By default it is told from `model` and `config`.
        config: The model's configuration, for Detectron2, MMDetection and torchvision.
        conf: The lowest score that is kept. A threshold for display, such as 0.25, lowers mAP.
        iou: The IoU threshold of NMS. None keeps the model's own; a model without NMS then gets none.
        max_det: The most detections kept per image, over all classes.
        imgsz: The size of the network's input. None keeps the model's own.
        device: Such as "cpu" or "cuda:0". None takes a GPU if there is one.
        slice: Also predict on square slices of this many pixels, and merge.
        overlap: The fraction by which slices overlap (default: 0.2).
        agnostic: Merge the slices' detections whatever their class.
        iou_type: "bbox" or "segm". This and the next four are as in `evaluate`.
        meta: This and the next two describe the run in its sidecar, as in `convert`.
        **options: How to read the data, such as `split="test"`, `image_dir` or `class_map`.

    Returns:
        What `evaluate` gives for the saved detections, and where they are.

    Raises:
        InputError: The data cannot be read, or the model cannot be loaded or run.
    """
    check_keywords(val, options, ModelKeywords)
    scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
    device = None if device is None else str(device)
    inference = InferenceOptions(
        conf=conf, iou=iou, max_det=max_det, imgsz=imgsz, device=device, slice=slice, overlap=overlap, agnostic=agnostic
    )
    reading = InputOptions(iou_type=iou_type, **options)
    about = {"meta": meta or {}, "training": training, "train_annotations": train_annotations}
    return announce(validate(model, model_type, config, inference, data, reading, scoring, output, about))
