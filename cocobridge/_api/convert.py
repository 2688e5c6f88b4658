"""`cocobridge.convert`."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

from cocobridge._detection.loading import announce, load
from cocobridge._detection.result import payload
from cocobridge._engine.operating_point import ScoreThreshold, thresholds_by_label
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._formats.annotations.pictures import find_pictures
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.inputs import note_inputs, protecting_inputs
from cocobridge._formats.io.output import staged
from cocobridge._formats.writers.common import Export, safe_name
from cocobridge._model.errors import InputWarning, OptionError
from cocobridge._model.options import InputOptions, IouType, PathLike, is_path
from cocobridge._runs import saving
from cocobridge._runs.paths import sidecar_path
from cocobridge._runs.references import READING_OPTIONS
from cocobridge._runs.settings import known
from cocobridge._runs.sidecar import Origin

Target = Literal["coco", "yolo", "voc"]

_FRAMEWORKS = ("detectron2", "mmdet", "ultralytics", "libreyolo")
"""The formats that tell which framework ran the model."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Conversion:
    """What `convert` wrote."""

    output: Path
    format: str
    """"coco-results" for predictions; "coco", "yolo" or "voc" for ground truth."""
    records: int
    """The detections, or the objects, in the output."""
    images: int
    sidecar: Path | None = None
    settings: dict[str, Any] | None = field(default=None, repr=False)
    """As recorded in the sidecar."""
    warnings: tuple[InputWarning, ...] = ()
    _input: tuple[str, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return what `cocobridge convert --json` prints."""
        body = {
            "input": " ".join(self._input),
            "output": str(self.output),
            "format": self.format,
            "records": self.records,
            "images": self.images,
            "sidecar": self.sidecar and str(self.sidecar),
            "settings": copy.deepcopy(self.settings),
        }
        return payload(body, self.warnings)


@protecting_inputs()
def convert(
    ground_truth: Any,
    predictions: Any = None,
    *,
    output: PathLike,
    to: Target = "coco",
    iou_type: IouType | None = None,
    score_threshold: ScoreThreshold | None = None,
    iou_threshold: float | None = None,
    meta: Mapping[str, Any] | None = None,
    training: PathLike | None = None,
    train_annotations: Any = None,
    **options: Any,
) -> Conversion:
    """Write predictions as COCO results with a `.meta.json` sidecar; or, without them, the ground truth.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's live output.
        output: A `.json` file; or, for YOLO and VOC, a folder that is new or empty.
        to: The format for the ground truth.
        iou_type: Keep only what this type needs. None keeps masks and keypoints, where the format holds them.
        score_threshold: Recorded as the run's operating point. No detection is dropped.
        iou_threshold: Likewise.
        meta: The run's settings by name, such as `{"architecture": "yolo11n", "fold": 2}`.
        training: The training run's folder or log, from which its budget is read.
        train_annotations: What it was trained on, for Detectron2's epochs and for `runs` to look for leaks.
        **options: How to read the input: the command line's input flags, such as `box_format="xyxy"`.

    Raises:
        InputError: The input cannot be converted, or the output would replace it. Nothing is written then.
    """
    if to not in get_args(Target):
        raise OptionError(f"to is {to!r}; choose from {', '.join(get_args(Target))}.")
    reading = InputOptions(iou_type=iou_type, **options)
    point = known({"score_threshold": score_threshold, "iou_threshold": iou_threshold})
    if predictions is None:
        for name in point | known({"meta": meta or None, "training": training, "train_annotations": train_annotations}):
            raise OptionError(f"--{name.replace('_', '-')} describes a run, and needs its predictions too.")
        for name in options.keys() - set(READING_OPTIONS):
            if options[name] != getattr(InputOptions(), name):
                raise OptionError(f"--{name.replace('_', '-')} is for predictions, and cannot change the ground truth.")
        done = _convert_ground_truth(ground_truth, Path(output), to, reading)
    elif to != "coco":
        raise OptionError(f"Predictions are written as COCO results alone. Leave them out to write {to} ground truth.")
    else:
        stated = point | known({"iou_type": iou_type})
        about = {"meta": stated | dict(meta or {}), "training": training, "train_annotations": train_annotations}
        done = _convert_predictions(ground_truth, predictions, output, reading, about)
    announce(done.warnings)
    return done


def _convert_predictions(
    ground_truth: Any, predictions: Any, output: PathLike, options: InputOptions, about: dict[str, Any]
) -> Conversion:
    gt = read_ground_truth(ground_truth, options)
    destination = saving.prepare(output, ground_truth, gt, options, inputs=[predictions], **about)
    if (threshold := destination.stated.get("score_threshold")) is not None:
        thresholds_by_label(threshold, gt.classes)
    if (overlap := destination.stated.get("iou_threshold")) is not None:
        check_iou_threshold(overlap)
    inputs = load(gt, predictions, options)
    covered, detections = inputs.matcher.gt, inputs.matcher.detections
    likely = {
        "framework": detections.format if detections.format in _FRAMEWORKS else None,
        "boxes_from": "masks" if detections.given_boxes_xywh is None else None,
    }
    source = Path(os.path.abspath(predictions)).name if is_path(predictions) else None  # noqa: PTH100
    settings = saving.save_run(destination, covered, detections, Origin(None, source, detections.format), likely)
    ids = "The ids are those of the COCO file that `cocobridge convert GT -o gt.json` writes."
    return Conversion(
        output=destination.path,
        format="coco-results",
        records=len(detections),
        images=len(covered.images),
        sidecar=sidecar_path(destination.path),
        settings=settings,
        warnings=inputs.warnings,
        _input=(inputs.description, *[ids] * (gt.format != "coco")),
    )


def _convert_ground_truth(ground_truth: Any, output: Path, to: Target, options: InputOptions) -> Conversion:
    split = options.split or "val"
    if split != safe_name(split):
        raise OptionError(f"--split is {split!r}, which cannot be the name of a folder.")
    if (to == "coco") != (output.suffix.lower() == ".json") or (to != "coco" and output.is_file()):
        wanted = "a .json file; for a folder, add --to yolo or --to voc" if to == "coco" else "a new folder"
        raise OptionError(f"The output is {str(output)!r}, but {to} ground truth is {wanted}.")
    # YOLO takes no mask from a crowd, which therefore need not have one: `writers.yolo` checks the other objects.
    gt = read_ground_truth(ground_truth, replace(options, iou_type=None) if options.shape == "masks" else options)
    pictures = [None] * len(gt.images) if to == "coco" else find_pictures(ground_truth, gt, options)
    note_inputs([options.names])
    with staged(output) as draft:
        saving.check_not_run(output)
        writer = import_module(f"cocobridge._formats.writers.{to}")
        lost = writer.write(Export(gt, options.shape, split, pictures), draft)
    return Conversion(
        output=output,
        format=to,
        records=len(gt) - int(gt.crowd.sum()) * (to == "yolo"),
        images=len(gt.images),
        warnings=(*gt.warnings, *lost),
        _input=(f"Read {len(gt):,} objects in {len(gt.images):,} images as {gt.format}.",),
    )
