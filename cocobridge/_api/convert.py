"""`cocobridge.convert`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import ConvertKeywords, Unpack
from cocobridge._core.options import InputOptions, PathLike
from cocobridge._io.files.inputs import protecting_inputs
from cocobridge._runs.settings import known
from cocobridge._tasks import DEFAULT, make_task
from cocobridge._tasks.detection.conversion import (
    Conversion,
    Target,
    convert_ground_truth,
    convert_predictions,
    convert_to_dota,
)


def convert(
    ground_truth: Any,
    predictions: Any = None,
    *,
    output: PathLike,
    to: Target = "coco",
    meta: Mapping[str, Any] | None = None,
    training: PathLike | None = None,
    train_annotations: Any = None,
    **options: Unpack[ConvertKeywords],
) -> Conversion:
    """Convert predictions to COCO results with a `.meta.json` sidecar. Without predictions, convert the ground truth.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's output in memory.
        output: A `.json` file, or a new or empty folder for YOLO, VOC and DOTA.
        to: The format to write. Predictions can be written as "coco", or as "dota" for its `Task1_CLASS.txt` files.
        meta: The settings of the run to record, such as `{"architecture": "yolo11n", "fold": 2}`.
        training: The folder or log of the training run, from which the epochs, batch size and other settings are read.
        train_annotations: The training annotations. They are used to compute Detectron2's epochs, and by `runs` to
            check for data leakage.
        **options: How to read the input, such as `box_format="xyxy"`. `iou_type` keeps only the shapes that this type
            needs. `score_threshold` and `iou_threshold` are recorded in the sidecar, and remove no detections. `where`
            keeps only the images that meet its conditions. For ground truth, it can also select objects.

    Returns:
        What was written, and where.

    Raises:
        InputError: The input cannot be converted, or the output would overwrite it. In that case nothing is written.

    Examples:
        >>> pickled = "fixtures/shapes/mmdet/results.pkl"
        >>> done = cb.convert("fixtures/shapes/gt.json", pickled, output="run.json")
        >>> done.format, done.sidecar.name
        ('coco-results', 'run.meta.json')
    """
    given = make_task(convert, DEFAULT, options).given
    if to not in get_args(Target):
        raise OptionError(f"to is {to!r}. Choose from {', '.join(get_args(Target))}.")
    point = {name: given[name] for name in ("score_threshold", "iou_threshold") if name in given}
    reading = InputOptions(**{name: value for name, value in given.items() if name not in point})
    stated = point | known({"meta": meta or None, "training": training, "train_annotations": train_annotations})
    if stated and predictions is None:
        raise OptionError(
            f"{flag(next(iter(stated)))} describes a run, so it can be used only when you convert predictions."
        )
    if stated and to == "dota":
        raise OptionError(f"{flag(next(iter(stated)))} is recorded in a sidecar, but DOTA results have no sidecar.")
    if predictions is not None and to not in ("coco", "dota"):
        raise OptionError(
            "Predictions can be written only as COCO or DOTA results. Leave them out to write the ground truth as "
            f"{to}."
        )
    with protecting_inputs():
        if predictions is None:
            return warn_and_return(convert_ground_truth(ground_truth, Path(output), to, reading))
        if to == "dota":
            return warn_and_return(convert_to_dota(ground_truth, predictions, Path(output), reading))
        settings = point | known({"iou_type": reading.iou_type}) | dict(meta or {})
        about = {"meta": settings, "training": training, "train_annotations": train_annotations}
        return warn_and_return(convert_predictions(ground_truth, predictions, output, reading, about))
