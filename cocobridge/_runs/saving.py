"""Save a run: COCO results, and the sidecar that says where they came from."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path
from typing import Any

from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import InputOptions, PathLike, is_path
from cocobridge._core.version import __version__
from cocobridge._io.annotations.splits import has_split
from cocobridge._io.files.inputs import note_inputs, protecting_inputs
from cocobridge._io.files.output import SIDECAR_SUFFIX, check_target, staged
from cocobridge._io.formats.yolo_layout import description
from cocobridge._io.ground_truth import read_ground_truth
from cocobridge._io.writers.coco import write_results
from cocobridge._runs import references, sidecar
from cocobridge._runs.budgets.find import read_budget
from cocobridge._runs.paths import sidecar_path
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
    trained: dict[str, Any]
    """The settings in the framework's own records."""
    stated: dict[str, Any]
    """The settings that the caller gave, which override all others."""


def _check_output(output: PathLike) -> Path:
    """Refuse a name that cannot be used, before any long work."""
    path = Path(output)
    if path.suffix != ".json" or path.name.endswith(SIDECAR_SUFFIX):
        raise OptionError(f"The output is {str(output)!r}; give a name that ends in .json, but not in .meta.json.")
    for target in (path, sidecar_path(path)):
        if target.is_dir():
            raise OptionError(f"{target} is a folder. Choose another name.")
    check_target(sidecar_path(path))
    if "task_options" in (earlier := read_earlier(sidecar_path(path))[1]):
        raise OptionError(f"{sidecar_path(path)} belongs to a run of {earlier.get('task')}. Choose another name.")
    check_target(path, "results")
    return path


def read_train_annotations(given: Any, options: InputOptions) -> tuple[GroundTruth, InputOptions]:
    """Read training annotations. If the data set has splits, read its training split."""
    used = InputOptions(iou_type="bbox", names=options.names, split=train_split(given))
    return read_ground_truth(given, used), used


def train_split(given: Any) -> str | None:
    if not is_path(given):
        return None
    path = Path(given)
    if description(path) or has_split(path, "train"):
        return "train"
    found = (split for split in ("train", "trainval") for place in _SPLITS if (path / (place % split)).exists())
    return next(found, None)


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
    """Gather what the sidecar will say. `gt` is what was read from `ground_truth`; `inputs` are yet to be read."""
    folder, train, train_reference = Path(output).parent, None, None
    if train_annotations is not None:
        train, used = read_train_annotations(train_annotations, options)
        train_reference = references.refer_to(train_annotations, train, used, folder)
    trained, files = ({}, []) if training is None else read_budget(training, train)
    note_inputs([*inputs, *files, options.names, options.image_list, options.sigmas])
    stated = check_settings(meta or {})
    return Destination(
        path=_check_output(output),
        ground_truth=references.refer_to(ground_truth, gt, options, folder),
        image_count=len(gt.images),
        train_annotations=train_reference,
        trained=trained,
        stated=({"score_threshold_origin": "given"} if stated.get("score_threshold") is not None else {}) | stated,
    )


def save_run(
    to: Destination,
    gt: GroundTruth,
    detections: Detections,
    source: str | None,
    likely: Mapping[str, Any],
    packages: Sequence[str] = (),
) -> dict[str, Any]:
    """Write both files or neither, and return the settings. `gt` has the images that the run covers.

    `source` names the input that was converted. The `likely` settings are used only where no other value is known. The
    versions of `packages` are recorded. Saving exactly the same results again adds to their sidecar, so that values
    that were filled in by hand are kept.
    """
    trained = dict(to.trained)
    if "conf" in trained and len(detections) and detections.score.min() < trained["conf"] * (1 - 1e-6):
        del trained["conf"]  # It was lowered for this prediction.
    try:
        # The inner block ends first, so the sidecar is in place before the results are.
        with staged(to.path) as draft, staged(sidecar_path(to.path)) as meta_draft:
            sha256 = write_results(gt, detections, draft)
            before, kept = read_earlier(sidecar_path(to.path))
            if before.predictions.sha256 != sha256:
                before, kept = sidecar.Sidecar(), {}
            origin = sidecar.Origin(sha256, source, detections.format)
            record = describe(replace(to, trained=trained), origin, gt.images.ids, likely, packages, before)
            meta_draft.write_text(sidecar.sidecar_text(record, kept), encoding="utf-8")
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OSError(error.errno, f"{to.path} and its sidecar were not written: {reason}") from error
    return record.settings


def describe(
    to: Destination,
    origin: sidecar.Origin,
    images: Sequence[int | str],
    likely: Mapping[str, Any],
    packages: Sequence[str],
    before: sidecar.Sidecar | None = None,
) -> sidecar.Sidecar:
    """Return the sidecar of a run of any task on these `images`. `before` is an earlier one of the same results."""
    before = before or sidecar.Sidecar()
    return sidecar.Sidecar(
        settings=dict.fromkeys(NAMES) | known(likely) | known(before.settings) | to.trained | to.stated,
        predictions=origin,
        ground_truth=to.ground_truth,
        train_annotations=to.train_annotations or before.train_annotations,
        versions=_versions(packages),
        image_ids=None if len(images) == to.image_count else list(images),
    )


def _versions(packages: Sequence[str]) -> dict[str, str]:
    installed = (each for name in ("numpy", "pycocotools", *packages) for each in islice(distributions(name=name), 1))
    own = {"cocobridge": __version__, "python": platform.python_version()}
    return own | {each.name.lower(): each.version for each in installed}


def read_earlier(path: Path) -> tuple[sidecar.Sidecar, dict[str, Any]]:
    """Read the sidecar that is about to be replaced. One that cannot be read may hold notes, and is never replaced."""
    try:
        with protecting_inputs(apart=True):
            return sidecar.read_sidecar(path) if path.exists() else (sidecar.Sidecar(), {})
    except InputError as error:
        raise InputError(
            f"{error} A sidecar that cannot be read is never replaced. To start again, delete it and its results."
        ) from error
