"""Run a model over a data set, save the run, and score it."""

import hashlib
import uuid
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.result import Result
from cocobridge._engine.operating_point import thresholds_by_label
from cocobridge._formats.annotations.pictures import find_pictures
from cocobridge._formats.annotations.splits import coco_file, is_named_for
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.folders import child, is_folder
from cocobridge._formats.writers.common import safe_name
from cocobridge._inference.detector import Detector
from cocobridge._inference.job import Job
from cocobridge._inference.options import InferenceOptions
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputNotFoundError, OptionError
from cocobridge._model.keywords import ModelKeywords
from cocobridge._model.options import InputOptions, PathLike, is_path
from cocobridge._model.version import __version__
from cocobridge._runs import saving
from cocobridge._runs.paths import sidecar_path
from cocobridge._runs.references import file_hash

INPUT_OPTIONS = tuple(ModelKeywords.__annotations__)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Result):
    """A `Result` that knows where its detections were saved."""

    output: Path
    """The saved results."""
    sidecar: Path
    """What produced them."""
    _evaluation: Evaluation


def validate(
    model: Any,
    model_type: str | None,
    config: PathLike | None,
    inference: InferenceOptions,
    data: Any,
    reading: InputOptions,
    scoring: Scoring,
    output: PathLike | None,
    about: dict[str, Any],
) -> Validation:
    """`about` describes the run in its sidecar, as `saving.prepare` takes it."""
    if reading.shape == "keypoints":
        raise OptionError("SAHI drops keypoints. Save the framework's own output, and score it with evaluate.")
    data = _annotations(data, reading)
    gt = read_ground_truth(data, reading)
    thresholds_by_label(scoring.score_threshold, gt.classes)
    pictures = _all_pictures(data, gt, reading)
    point = {name: getattr(scoring, name) for name in ("iou_type", "score_threshold", "iou_threshold")}
    origin = {"score_threshold_origin": "default" if scoring.score_threshold == 0.5 else "given"}
    name, about["meta"] = _model_name(model), {**point, **origin, **about["meta"]}
    destination = saving.prepare(
        output or _free_name(Path("runs", "val"), name),
        data,
        gt,
        reading,
        inputs=[config, *(Path(model).iterdir() if _is_folder(model) else [model])],
        **about,
    )
    job = Job(Detector(model, model_type, config, inference), name, gt, reading, destination)
    run = job.run(pictures, _run_key(model, config, job, pictures), scoring)
    result = run.result
    checked = (
        warning._advising(INPUT_OPTIONS, "evaluate, which scores the saved results") for warning in result.warnings
    )
    found = (*inference.warnings(), *job.warnings(run.predictions), *checked)
    paths: dict[str, Any] = {"output": destination.path, "sidecar": sidecar_path(destination.path)}
    extras = {key: str(path) for key, path in paths.items()} | {"settings": job.settings, "resumed": job.resumed}
    return Validation(
        **vars(replace(result, warnings=found, _extras=result._extras | extras)), **paths, _evaluation=run
    )


def _annotations(data: Any, options: InputOptions) -> Any:
    """A folder's COCO file comes before its YOLO labels. A split that cannot be had is refused before the run."""
    if not is_path(data):
        return data
    path = Path(data)
    if is_folder(path):
        return coco_file(path, options) or child(path, "data.yaml") or data
    if path.suffix.lower() == ".json" and options.split and not is_named_for(path, options.split):
        raise OptionError(
            f"{data} holds one split, so split={options.split} would change nothing. Give that split's file."
        )
    return data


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
