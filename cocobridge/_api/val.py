"""`cocobridge.val`."""

import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from cocobridge._api.evaluate import score
from cocobridge._detection.loading import Inputs, announce
from cocobridge._detection.result import Result
from cocobridge._engine.operating_point import ScoreThreshold, thresholds_by_label
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._formats.annotations.pictures import find_pictures
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.folders import is_folder
from cocobridge._formats.io.inputs import protecting_inputs
from cocobridge._formats.writers.common import safe_name
from cocobridge._inference.data import find_split
from cocobridge._inference.detector import Detector
from cocobridge._inference.job import Job
from cocobridge._inference.options import InferenceOptions
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputNotFoundError, OptionError
from cocobridge._model.options import InputOptions, IouType, PathLike, is_path
from cocobridge._model.version import __version__
from cocobridge._runs import saving
from cocobridge._runs.paths import sidecar_path
from cocobridge._runs.references import READING_OPTIONS, file_hash

INPUT_OPTIONS = (*(name for name in READING_OPTIONS if name != "sigmas"), "labels", "class_map")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Result):
    """A `Result` that knows where its detections were saved."""

    output: Path
    sidecar: Path
    _inputs: Inputs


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
    max_dets: int | None = None,
    meta: Mapping[str, Any] | None = None,
    training: PathLike | None = None,
    train_annotations: Any = None,
    **options: Any,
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
        iou_type: "bbox" or "segm". This and the next three are as in `evaluate`.
        meta: This and the next two describe the run in its sidecar, as in `convert`.
        **options: How to read the data, such as `split="test"`, `image_dir` or `class_map`.

    Raises:
        InputError: The data cannot be read, or the model cannot be loaded or run.
    """
    for name in options.keys() - set(INPUT_OPTIONS):
        raise OptionError(f"val has no option {name!r}; its input options are {', '.join(INPUT_OPTIONS)}.")
    if iou_type == "keypoints":
        raise OptionError("SAHI drops keypoints. Save the framework's own output, and score it with evaluate.")
    if max_dets is not None and max_dets < 1:
        raise OptionError(f"max_dets is {max_dets}; give 1 or more.")
    check_iou_threshold(iou_threshold)
    device = None if device is None else str(device)
    inference = InferenceOptions(
        conf=conf, iou=iou, max_det=max_det, imgsz=imgsz, device=device, slice=slice, overlap=overlap, agnostic=agnostic
    )
    reading = InputOptions(iou_type=iou_type, **options)
    data = find_split(data, reading.split)
    gt = read_ground_truth(data, reading)
    thresholds_by_label(score_threshold, gt.classes)
    pictures = _all_pictures(data, gt, reading)
    point = {"iou_type": iou_type, "score_threshold": score_threshold, "iou_threshold": iou_threshold}
    origin = {"score_threshold_origin": "default" if score_threshold == 0.5 else "given"}
    name = _model_name(model)
    destination = saving.prepare(
        output or _free_name(Path("runs", "val"), name),
        data,
        gt,
        reading,
        inputs=[config, *(Path(model).iterdir() if _is_folder(model) else [model])],
        meta={**point, **origin, **(meta or {})},
        training=training,
        train_annotations=train_annotations,
    )
    job = Job(Detector(model, model_type, config, inference), name, gt, reading, destination)
    inputs = job.run(pictures, _run_key(model, config, job, pictures), iou_threshold)

    result = score(inputs, score_threshold, iou_threshold, max_dets=max_dets)
    checked = (
        warning._advising(INPUT_OPTIONS, "evaluate, which scores the saved results") for warning in result.warnings
    )
    found = (*inference.warnings(), *job.warnings(inputs.matcher.detections), *checked)
    paths: dict[str, Any] = {"output": destination.path, "sidecar": sidecar_path(destination.path)}
    extras = {key: str(path) for key, path in paths.items()} | {"settings": job.settings, "resumed": job.resumed}
    announce(found)
    return Validation(**vars(replace(result, warnings=found, _extras=result._extras | extras)), **paths, _inputs=inputs)


def _all_pictures(data: Any, gt: GroundTruth, options: InputOptions) -> list[Path]:
    pictures = find_pictures(data, gt, options)
    for image in [image for image, picture in enumerate(pictures) if picture is None][:1]:
        raise InputNotFoundError(
            f"{pictures.count(None):,} of the {len(pictures):,} images of {gt.source} are not found, such as "
            f"{gt.images.called(image)!r}. Pass --image-dir with their folder."
        )
    return [picture for picture in pictures if picture]


def _is_folder(model: Any) -> bool:
    return is_path(model) and is_folder(model)


def _model_name(model: Any) -> str:
    given = model if is_path(model) else getattr(model, "model_path", None)
    path = Path(given or "model").absolute()
    return path.stem if path.suffix[1:].isalpha() and not _is_folder(path) else path.name


def _free_name(folder: Path, name: str) -> Path:
    paths = (folder / f"{safe_name(name)}{f'-{number}' * (number > 1)}.json" for number in count(1))
    return next(path for path in paths if not path.exists() and not sidecar_path(path).exists())


def _run_key(model: Any, config: PathLike | None, job: Job, pictures: list[Path]) -> str:
    """Name all that decides the detections, so that only the same run is resumed. A live model can't be recognised."""
    if not is_path(model) or Path(model).suffix.lower() in (".yaml", ".yml"):
        return uuid.uuid4().hex[:8]  # One built from a YAML file has new random weights each time.
    files = sorted(Path(model).iterdir()) if _is_folder(model) else [Path(model)]
    weights = [file_hash(path) for path in files if ".partial-" not in path.name]
    what = (__version__, str(model), weights, config and file_hash(Path(config)), job.detector.model_type)
    how = (job.detector.settings(), job.detector.options, [str(path.resolve()) for path in pictures])
    return hashlib.sha256(repr((what, how)).encode()).hexdigest()[:8]
