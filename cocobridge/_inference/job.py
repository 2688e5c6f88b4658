"""One pass of a model over the images, which can be interrupted and taken up again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.loading import load
from cocobridge._formats.detections import resolve
from cocobridge._formats.raw import Predictions
from cocobridge._inference.detector import Detector
from cocobridge._inference.journal import Found, Journal, as_predictions
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError, InputWarning
from cocobridge._model.options import InputOptions
from cocobridge._model.progress import track
from cocobridge._runs import saving
from cocobridge._runs.paths import sidecar_path
from cocobridge._runs.settings import check_settings
from cocobridge._runs.sidecar import Origin


@dataclass
class Job:
    detector: Detector
    name: str
    gt: GroundTruth
    reading: InputOptions
    destination: saving.Destination
    settings: dict[str, Any] | None = None
    resumed: int = 0
    """How many images an earlier attempt had finished."""

    def run(self, pictures: list[Path], key: str, scoring: Scoring) -> Evaluation:
        path = self.destination.path
        partial = path.with_name(f"{path.stem}.partial-{key}.json")
        journal = Journal(partial.with_suffix(".jsonl"))
        self.resumed = len(journal.finished)
        try:
            self._detect(pictures, journal)
        except KeyboardInterrupt as stop:
            raise KeyboardInterrupt(self._keep(journal, partial)) from stop
        except InputError as error:
            if not journal.finished:
                raise
            raise type(error)(f"{error} {self._progress(journal)}") from error
        run = load(self.gt, self._predictions(journal.finished), self.reading, scoring)
        self.settings = self._save(self.destination, self.gt, run.predictions)
        for leftover in (journal.path, partial, sidecar_path(partial)):
            leftover.unlink(missing_ok=True)
        return run

    def warnings(self, detections: Detections) -> list[InputWarning]:
        if self.reading.shape != "boxes" or not _boxes_are_from_masks(detections):
            return self.detector.warnings()
        message = (
            "The model predicts masks, and SAHI replaced each of its boxes by the mask's outline in whole pixels. That "
            "can cost small objects much of their IoU, and so AP and F1. To score the model's own boxes, save the "
            "framework's output and evaluate that; to score the masks, pass --iou-type segm."
        )
        return [*self.detector.warnings(), InputWarning("boxes-from-masks", message)]

    def _detect(self, pictures: list[Path], journal: Journal) -> None:
        checked: set[int] = set()
        for image in track(range(len(pictures)), "Predicting"):
            if image not in journal.finished:
                width, height = self.gt.images.sizes_wh[image].astype(int).tolist()
                journal.add(image, self.detector.detect(pictures[image], (width, height)))
            found = journal.finished[image]
            if not checked.issuperset(labels := {each.label for each in found}):
                resolve(self._predictions({image: found}), self.gt, self.reading)  # Refuse now, not after hours.
                checked |= labels

    def _keep(self, journal: Journal, partial: Path) -> str:
        """Save the finished images as a run of their own, and say so."""
        if not journal.finished:
            return ""
        covered = np.isin(np.arange(len(self.gt.images)), list(journal.finished))
        detections = resolve(self._predictions(journal.finished), self.gt, self.reading).on_images(covered)
        self._save(replace(self.destination, path=partial), self.gt.on_images(covered), detections)
        return f"{self._progress(journal)} Their results so far are in {partial}."

    def _progress(self, journal: Journal) -> str:
        return (
            f"{len(journal.finished):,} of {len(self.gt.images):,} images are finished and kept: "
            "run it again to go on from there."
        )

    def _predictions(self, finished: Mapping[int, list[Found]]) -> Predictions:
        return as_predictions(finished, self.gt.images, self.name, self.detector.labels, self.detector.names)

    def _save(self, to: saving.Destination, gt: GroundTruth, detections: Detections) -> dict[str, Any]:
        used = self.detector.settings() | {"boxes_from": "masks" if _boxes_are_from_masks(detections) else "head"}
        to = replace(to, stated=check_settings(used) | to.stated)
        likely = {"framework": self.detector.model_type, "architecture": self.name}
        return saving.save_run(to, gt, detections, Origin(None, self.name, "sahi"), likely, self.detector.packages)


def _boxes_are_from_masks(detections: Detections) -> bool:
    """SAHI also keeps a rotated box as a polygon, but that one is not in whole pixels."""
    return detections.masks is not None and len(detections) > 0 and not (detections.boxes_xywh % 1).any()
