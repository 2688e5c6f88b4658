"""Score each run in a folder as its sidecar says, and notice what has changed since it was saved."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.loading import load
from cocobridge._detection.runs.table import SavedRun
from cocobridge._formats.detections import read_predictions
from cocobridge._formats.ground_truth import index_by_id, read_ground_truth
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputError, InputNotFoundError, first_few_and_count
from cocobridge._model.findings import Finding
from cocobridge._model.keywords import TruthKeywords
from cocobridge._model.options import InputOptions, is_path
from cocobridge._runs import hashes, references
from cocobridge._runs.leakage import trained_on
from cocobridge._runs.paths import SUFFIX, results_path
from cocobridge._runs.settings import known
from cocobridge._runs.sidecar import Sidecar, read_sidecar

_CHECKED_ON_SAVING = ("partial-predictions",)
"""A sidecar says which images its run covers."""
_SAVE_AGAIN = "Those are options of convert: save the run again with them."
_DEFAULT_POINT: dict[str, Any] = {"iou_type": "bbox", "score_threshold": 0.5, "iou_threshold": 0.5}


@dataclass(frozen=True)
class Scorer:
    """What the caller overrules in every run. The annotations that runs share are read once."""

    folder: Path
    ground_truth: Any
    train: GroundTruth | None
    point: dict[str, Any]
    max_dets: float | None
    rules: str | None
    options: dict[str, Any]
    _read: dict[str, GroundTruth] = field(default_factory=dict)
    _shapes: dict[GroundTruth, dict[str, str]] = field(default_factory=dict)

    def score(self, path: Path) -> SavedRun:
        """A run that cannot be scored has its `error`."""
        run = SavedRun(name=path.relative_to(self.folder).as_posix().removesuffix(SUFFIX))
        try:
            sidecar, run.sidecar = read_sidecar(path)
            run.settings = sidecar.settings
            return self._score(run, sidecar, path)
        except InputError as error:
            return replace(run, error=error, findings=[*run.findings, Finding("not-scored", error.args[0], error.fix)])

    def _score(self, run: SavedRun, sidecar: Sidecar, path: Path) -> SavedRun:
        settings = sidecar.settings | _DEFAULT_POINT | known(sidecar.settings) | self.point
        if sidecar.settings["score_threshold"] is None and "score_threshold" not in self.point:
            settings["score_threshold_origin"] = "default"
        given, results = self.ground_truth, results_path(path)
        recorded = references.reading_options(sidecar.ground_truth, path.parent)
        if given is None and (given := references.locate(sidecar.ground_truth, path.parent)) is None:
            where = sidecar.ground_truth.path
            problem = f"its ground truth, {where}, is not found" if where else "its ground truth was not a file"
            raise InputNotFoundError(f"{path}: {problem}. Pass --ground-truth.")
        if self.ground_truth is not None and not _is_recorded(given, sidecar):
            recorded = {name: value for name, value in recorded.items() if name == "sigmas"}
        options = InputOptions(iou_type=settings["iou_type"], **recorded | self.options)
        whole = self._annotations(given, options)
        changed = []
        if results.is_file() and sidecar.predictions.sha256 not in (None, hashes.file_hash(results)):
            changed.append("predictions")
            message = f"{results} has changed since its sidecar was written, so the settings may be another run's."
            run.findings.append(Finding("predictions-changed", message))
        if change := self._change_in(whole, given, sidecar.ground_truth):
            changed.append("ground_truth")
            run.findings.append(Finding("ground-truth-changed", f"{whole.source} {change}"))

        gt = whole if sidecar.image_ids is None else _covered(whole, sidecar, path)
        plain = InputOptions(
            iou_type=options.iou_type,
            format="coco",
            sigmas=options.sigmas,
            resize_masks=options.resize_masks and options.wants("masks"),
            where=options.where,
            attributes=options.attributes,
            use_ignore=options.use_ignore,
            recompute_area=options.recompute_area,
            allow=(*options.allow, *_CHECKED_ON_SAVING),
        )
        scoring = Scoring(**{name: settings[name] for name in _DEFAULT_POINT}, max_dets=self.max_dets, rules=self.rules)
        try:
            scored = load(gt, read_predictions(results, plain), plain, scoring)
        except InputError as error:
            if error.fix.keys() <= {*TruthKeywords.__annotations__, "rules"}:
                raise
            raise error._within("As it is saved", _SAVE_AGAIN) from error
        for warning in scored.result._findings:
            run.findings.append(warning.advising(TruthKeywords.__annotations__, "convert: save the run again with it"))
        return replace(
            run,
            settings=settings,
            result=scored.result,
            ground_truth=whole.source,
            content=hashes.content_hash(gt),
            images=len(scored.gt.images),
            changed=changed,
            trained_on=self._leaks(run, sidecar, path, gt),
        )

    def _annotations(self, given: Any, options: InputOptions) -> GroundTruth:
        key = repr((given.resolve() if isinstance(given, Path) else id(given), options))
        if key not in self._read:
            self._read[key] = read_ground_truth(given, options)
        return self._read[key]

    def _change_in(self, gt: GroundTruth, given: Any, recorded: references.Reference) -> str | None:
        """A ground truth that the caller chose may be another file, but should hold the same objects."""
        if recorded.content not in (None, hashes.content_hash(gt)):
            return "has other images, classes or objects than when the run was saved. Its ids may mean something else."
        if recorded.shapes and gt not in self._shapes:
            self._shapes[gt] = hashes.shape_hashes(gt)
        if redrawn := [name for name, then in recorded.shapes.items() if self._shapes[gt].get(name, then) != then]:
            return f"has other {' and '.join(redrawn)} than when the run was saved, in the same boxes."
        if self.ground_truth is None and recorded.sha256 not in (None, hashes.file_hash(given)):
            return "has changed since the run was saved, though not its images, classes or boxes."
        return None

    def _leaks(self, run: SavedRun, sidecar: Sidecar, path: Path, gt: GroundTruth) -> list[str] | None:
        train, recorded = self.train, sidecar.train_annotations
        if train is None and recorded is not None:
            try:
                if (found := references.locate(recorded, path.parent)) is None:
                    raise InputNotFoundError(f"{recorded.path or 'What it was trained on'} is not found.")
                options = InputOptions(iou_type="bbox", **references.reading_options(recorded, path.parent))
                train = self._annotations(found, options)
            except InputError as error:
                message = f"{error} Pass --train-annotations to look for test images that were trained on."
                run.findings.append(Finding("leak-not-checked", message))
            if train is not None and recorded.content not in (None, hashes.content_hash(train)):
                message = f"{train.source} has other images, classes or objects than when the run was saved."
                run.findings.append(Finding("train-annotations-changed", message))
        if train is None:
            return None
        if shared := trained_on(gt, train):
            message = (
                f"{len(shared):,} of the {len(gt.images):,} test images have the name and size of a training image in "
                f"{train.source}: {first_few_and_count(shared)}. If they are the same photos, the scores are too high."
            )
            run.findings.append(Finding("trained-on-test-images", message))
        return shared


def _is_recorded(given: Any, sidecar: Sidecar) -> bool:
    """Say whether the caller's ground truth is the recorded one, moved or not, so that it is read the same way."""
    recorded = sidecar.ground_truth
    if not is_path(given) or recorded.path is None:
        return False
    return Path(given).name == Path(recorded.path).name or hashes.file_hash(Path(given)) == (recorded.sha256 or "")


def _covered(gt: GroundTruth, sidecar: Sidecar, path: Path) -> GroundTruth:
    index, keep = index_by_id(gt.images.ids), np.zeros(len(gt.images), dtype=bool)
    for image_id in sidecar.image_ids or ():
        if image_id not in index:
            raise InputError(f"{path}: the run covers image {image_id!r}, which is not in {gt.source}.")
        keep[index[image_id]] = True
    return gt.on_images(keep)
