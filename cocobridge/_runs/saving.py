"""Save a run: COCO results, and the sidecar that says where they came from."""

import hashlib
import json
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from itertools import islice
from pathlib import Path
from typing import Any

from cocobridge._formats.annotations.yolo_layout import description
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.output import check_not_input, staged
from cocobridge._formats.writers.coco_dicts import results_as_records
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import InputOptions, PathLike, is_path
from cocobridge._model.version import __version__
from cocobridge._runs import references, sidecar
from cocobridge._runs.budgets.find import read_budget
from cocobridge._runs.paths import SUFFIX, sidecar_path
from cocobridge._runs.settings import NAMES, check_settings, known

_SPLITS = ("labels/%s", "%s/labels", "ImageSets/Main/%s.txt", "../ImageSets/Main/%s.txt")
"""What shows that a YOLO or VOC folder has a split."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Destination:
    """Where a run will be saved, and what is known of it before there is any detection."""

    path: Path
    ground_truth: references.Reference
    image_count: int
    train_annotations: references.Reference | None
    inputs: Sequence[object]
    """What must not be replaced."""
    trained: dict[str, Any]
    """The settings in the framework's own records."""
    stated: dict[str, Any]
    """Those that the caller knows, which overrule all others."""


def check_output(output: PathLike, inputs: Sequence[object]) -> Path:
    """Refuse a name that cannot be used, before any long work."""
    path = Path(output)
    if path.suffix != ".json" or path.name.endswith(SUFFIX):
        raise OptionError(f"The output is {str(output)!r}; give a name that ends in .json, but not in .meta.json.")
    for target in (path, sidecar_path(path)):
        check_not_input(target, inputs)
        if target.is_dir():
            raise OptionError(f"{target} is a folder. Choose another name.")
    _earlier(path)
    return path


def option_paths(options: InputOptions) -> list[object]:
    """The image folder is not among them: a JSON file within it is no input."""
    return [options.names, options.image_list, options.sigmas]


def read_train_annotations(given: Any, options: InputOptions) -> tuple[GroundTruth, InputOptions]:
    """Of a data set with splits, the training split is meant."""
    used = InputOptions(
        iou_type="bbox", names=options.names, split=_train_split(Path(given)) if is_path(given) else None
    )
    return read_ground_truth(given, used), used


def _train_split(path: Path) -> str | None:
    if description(path):
        return "train"
    return next(
        (split for split in ("train", "trainval") for place in _SPLITS if (path / (place % split)).exists()), None
    )


def prepare(
    output: PathLike,
    ground_truth: Any,
    gt: GroundTruth,
    options: InputOptions,
    *,
    inputs: Sequence[object],
    meta: Mapping[str, Any] | None,
    training: PathLike | None,
    train_annotations: Any,
) -> Destination:
    """Gather what the sidecar will say. `gt` is what was read from `ground_truth`."""
    folder, train, train_reference = Path(output).parent, None, None
    if train_annotations is not None:
        train, used = read_train_annotations(train_annotations, options)
        train_reference = references.refer_to(train_annotations, train, used, folder)
    trained, files = ({}, []) if training is None else read_budget(training, train)
    inputs = [*inputs, ground_truth, train_annotations, *files, *option_paths(options)]
    stated = check_settings(meta or {})
    return Destination(
        path=check_output(output, inputs),
        ground_truth=references.refer_to(ground_truth, gt, options, folder),
        image_count=len(gt.images),
        train_annotations=train_reference,
        inputs=inputs,
        trained=trained,
        stated=({"score_threshold_origin": "given"} if stated.get("score_threshold") is not None else {}) | stated,
    )


def save_run(
    to: Destination,
    gt: GroundTruth,
    detections: Detections,
    origin: sidecar.Origin,
    likely: Mapping[str, Any],
    packages: Sequence[str] = (),
) -> dict[str, Any]:
    """Write both files or neither, and return the settings. `gt` has the images that the run covers.

    `likely` settings give way to all others. `packages` are those whose versions matter to the run.
    Saving the very same results again adds to their sidecar, so that what was filled in by hand is not lost.
    """
    # ASCII with escapes, since pycocotools opens a file in the system's encoding.
    data = json.dumps(results_as_records(gt, detections), allow_nan=False).encode()
    digest = hashlib.sha256(data).hexdigest()
    before, kept = _earlier(to.path)
    if before.predictions.sha256 != digest:
        before, kept = sidecar.Sidecar(), {}
    trained = dict(to.trained)
    if len(detections) and detections.score.min() < trained.get("conf", 0) * (1 - 1e-6):
        del trained["conf"]  # It was lowered for this prediction.
    record = sidecar.Sidecar(
        settings=dict.fromkeys(NAMES) | known(likely) | known(before.settings) | trained | to.stated,
        predictions=sidecar.Origin(digest, origin.source, origin.format),
        ground_truth=to.ground_truth,
        train_annotations=to.train_annotations or before.train_annotations,
        versions={"cocobridge": __version__, "python": platform.python_version()}
        | {each.name.lower(): each.version for each in _installed(["numpy", "pycocotools", *packages])},
        image_ids=None if len(gt.images) == to.image_count else list(gt.images.ids),
    )
    _write_both(to, data, sidecar.sidecar_text(record, kept))
    return record.settings


def _write_both(to: Destination, results: bytes, about: str) -> None:
    try:
        with staged(sidecar_path(to.path), to.inputs) as meta_draft, staged(to.path, to.inputs) as draft:
            meta_draft.write_text(about, encoding="utf-8")
            draft.write_bytes(results)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OSError(error.errno, f"{to.path} was not written, nor its sidecar: {reason}") from error


def _installed(packages: Sequence[str]) -> list[Distribution]:
    return [found for name in packages for found in islice(distributions(name=name), 1)]


def _earlier(results: Path) -> tuple[sidecar.Sidecar, dict[str, Any]]:
    """Read the sidecar that is about to be replaced. One that cannot be read may hold notes, and is never replaced."""
    path = sidecar_path(results)
    try:
        return sidecar.read_sidecar(path) if path.exists() else (sidecar.Sidecar(), {})
    except InputError as error:
        raise InputError(f"{error} Such a sidecar is never replaced: to start anew, delete it.") from error
