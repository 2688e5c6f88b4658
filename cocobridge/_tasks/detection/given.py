"""The inputs of a run before they are read. An `Evaluator` can take their place."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

from cocobridge._core.arrays import Bools
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Fix
from cocobridge._core.options import InputOptions
from cocobridge._core.parallel.mapping import run_concurrently
from cocobridge._core.task import is_evaluator
from cocobridge._io.detections import read_predictions, with_predicted_images
from cocobridge._io.files.other_tasks import suggesting_task
from cocobridge._io.ground_truth import TruthSource
from cocobridge._io.raw import Predictions
from cocobridge._tasks.detection.evaluation import Scoring


class Given(NamedTuple):
    ground_truth: Any
    predictions: Any
    options: InputOptions
    scoring: Scoring
    images: Bools | None = None
    """The images to score, where several runs have to agree on them."""
    saved_as: Any = None
    """Where the predictions came from, if they are already read. A sidecar may lie beside that."""

    def unpacked(self) -> "Given":
        """Replace an evaluator with its batches. They are read with its options, unless the caller set others."""
        holder = self.ground_truth if self.predictions is None else self.predictions
        if not is_evaluator(holder):
            if self.predictions is None:
                raise OptionError("Give the predictions after the ground truth, or an Evaluator that holds both.")
            truth, once = TruthSource.of(self.ground_truth, self.options), isinstance(self.predictions, Iterator)
            found = read_predictions(self.predictions, self.options) if once else self.predictions
            return self._replace(ground_truth=truth, predictions=found)
        own: Given = holder._given().given
        changed = {name: value for name, value in vars(self.options).items() if value is not None}
        changed["allow"] = (*own.options.allow, *self.options.allow)
        options = replace(own.options, **changed)
        source = own.ground_truth if holder is self.ground_truth else self.ground_truth
        return self._replace(ground_truth=TruthSource.of(source, options), predictions=own.predictions, options=options)

    def read(self) -> tuple[GroundTruth, Predictions]:
        truth: TruthSource = self.ground_truth
        with suggesting_task("detect", truth.source, self.predictions):
            gt, raw = run_concurrently(
                lambda: truth.read(self.options.iou_type), lambda: read_predictions(self.predictions, self.options)
            )
        return with_predicted_images(gt, raw), raw

    def changed(self, fix: Fix) -> "Given":
        """Return the run as if the caller had also given these options. Those not about a run are ignored."""
        if not fix:
            return self
        reading = {each.name: fix[each.name] for each in fields(InputOptions) if each.name in fix}
        scoring = replace(self.scoring, **{each.name: fix[each.name] for each in fields(Scoring) if each.name in fix})
        truth = self.ground_truth.changed(reading)
        return self._replace(ground_truth=truth, options=replace(self.options, **reading), scoring=scoring)

    def stated(self) -> set[str]:
        """Name the options that the caller set. A class map is not among them, since a fix can add to it."""
        chosen = {each.name: getattr(self.scoring, each.name) for each in fields(Scoring) if each.default is None}
        values = vars(self.options) | chosen
        return {name for name, value in values.items() if value is not None} - {"class_map"}
