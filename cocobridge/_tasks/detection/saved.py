"""Score COCO results as their sidecar says: at its operating point, and on the images that it covers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.keywords import TruthKeywords
from cocobridge._core.options import SHAPES, InputOptions
from cocobridge._core.task import SavedScore
from cocobridge._io.detections import read_predictions
from cocobridge._io.ground_truth import index_by_id, read_ground_truth
from cocobridge._runs import hashes
from cocobridge._runs.settings import check_settings, known
from cocobridge._tasks.detection.choices import Choices
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load

_DEFAULT_POINT: dict[str, Any] = {
    "iou_type": "bbox",
    "score_threshold": Scoring.score_threshold,
    "iou_threshold": Scoring.iou_threshold,
}
_SAVE_AGAIN = "Those are options of convert: save the run again with them."


@dataclass(frozen=True)
class SavedResults:
    """Scores saved runs. Annotations that several runs share are read only once."""

    given: Mapping[str, Any]
    """The options that the caller gave, which override those of every run."""
    choices: Choices
    _read: dict[str, GroundTruth] = field(default_factory=dict)
    _shapes: dict[GroundTruth, dict[str, str]] = field(default_factory=dict)

    def score(self, truth: Any, results: Path, recorded: Mapping[str, Any], sidecar: Mapping[str, Any]) -> SavedScore:
        point = check_settings({name: self.given[name] for name in _DEFAULT_POINT if name in self.given})
        usual = _DEFAULT_POINT | {"iou_type": Scoring(rules=self.given.get("rules")).geometry_name}
        settings = sidecar["settings"] | usual | known(sidecar["settings"]) | point
        if "score_threshold" in point or sidecar["settings"]["score_threshold"] is None:
            settings["score_threshold_origin"] = "given" if "score_threshold" in point else "default"
        reading = {name: value for name, value in self.given.items() if name in InputOptions.declared()}
        options = InputOptions(iou_type=settings["iou_type"], **{**recorded, **reading})
        whole = self._annotations(truth, options)
        gt = whole if sidecar["image_ids"] is None else _covered(whole, sidecar)
        options = InputOptions(  # The annotations are read, and the results have their ids.
            iou_type=options.iou_type,
            format="coco",
            sigmas=options.sigmas,
            resize_masks=options.resize_masks and options.wants("masks"),
            where=options.where,
            attributes=options.attributes,
            use_ignore=options.use_ignore,
            recompute_area=options.recompute_area,
            allow=(*options.allow, "partial-predictions"),  # The sidecar says which images the run covers.
        )
        used = {name: settings[name] for name in _DEFAULT_POINT}
        scoring = Scoring(
            **used, max_dets=self.given.get("max_dets"), rules=self.given.get("rules"), choices=self.choices
        )
        taken = TruthKeywords.__annotations__
        try:
            run = load(gt, read_predictions(results, options), options, scoring)
        except InputError as error:
            if error.fix.keys() <= {*taken, "rules"}:
                raise
            raise error._within("As it is saved", _SAVE_AGAIN) from error
        found = [each.advising(taken, "convert: save the run again with it") for each in run.result._findings]
        # The hash of the content covers boxes alone. The result's own covers the masks or keypoints that were scored.
        iou_type = run.result.iou_type
        shapes = None if SHAPES[iou_type] == "boxes" else (iou_type, run.result._values["ground_truth_hash"])
        change = self._change_in(whole, sidecar["ground_truth"])
        return SavedScore(run, settings, hashes.content_hash(gt), found, shapes, change)

    def _annotations(self, given: Any, options: InputOptions) -> GroundTruth:
        key = repr((given.resolve() if isinstance(given, Path) else id(given), options))
        if key not in self._read:
            self._read[key] = read_ground_truth(given, options)
        return self._read[key]

    def _change_in(self, gt: GroundTruth, recorded: Mapping[str, Any]) -> str | None:
        if recorded["content"] not in (None, hashes.content_hash(gt)):
            return (
                "has other images, classes or objects than when the run was saved, so the ids in the results may now "
                "mean something else."
            )
        if recorded["shapes"] and gt not in self._shapes:
            self._shapes[gt] = hashes.shape_hashes(gt)
        if redrawn := [name for name, then in recorded["shapes"].items() if self._shapes[gt].get(name, then) != then]:
            return f"has other {' and '.join(redrawn)} than when the run was saved, although its boxes are the same."
        return None


def _covered(gt: GroundTruth, sidecar: Mapping[str, Any]) -> GroundTruth:
    index, keep = index_by_id(gt.images.ids), np.zeros(len(gt.images), dtype=bool)
    for image_id in sidecar["image_ids"]:
        if image_id not in index:
            raise InputError(f"{sidecar['path']}: the run covers image {image_id!r}, which is not in {gt.source}.")
        keep[index[image_id]] = True
    return gt.on_images(keep)
