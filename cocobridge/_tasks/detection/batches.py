"""The batches of a detector's validation loop, kept until they are scored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from cocobridge._core.codes import STOPS
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import InputOptions
from cocobridge._core.task import Batches
from cocobridge._engine.fingerprint import fingerprint
from cocobridge._engine.operating_point import thresholds_by_label
from cocobridge._geometry import geometry_named
from cocobridge._io.files.lists import given_names
from cocobridge._io.ground_truth import TruthSource, build_ground_truth
from cocobridge._io.live.batches import Batch, read_batch
from cocobridge._io.live.epoch import assemble
from cocobridge._tasks.detection.defaults import claimed_iou_type
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.given import Given
from cocobridge._tasks.detection.samples import DetectionSamples


class DetectionBatches(Batches):
    def __init__(self, ground_truth: Any, options: InputOptions, scoring: Scoring) -> None:
        self._options, self._scoring = options, scoring
        self._truth = None if ground_truth is None else TruthSource.of(ground_truth, options)
        self._gt = None if self._truth is None else self._truth.read(options.iou_type)
        if self._truth is not None and self._gt is not None:
            if iou_type := claimed_iou_type(self._gt, scoring):  # A batch keeps only the shapes that are asked for.
                self._options, self._scoring = replace(options, iou_type=iou_type), replace(scoring, iou_type=iou_type)
                self._gt = self._truth.read(iou_type)
            thresholds_by_label(scoring.score_threshold, scoring.choices.merged(self._gt, None)[0].classes)
            if self._gt.rotated and scoring.iou_type is None:
                self._truth.read("obb")
            self._truth = self._truth.detached(self._gt)
        elif options.labels not in (None, "ids") and options.names is None:
            raise OptionError(
                "When you pass targets, labels can be an index only if all the classes are listed. Pass names as well."
            )

    def process(self, predictions: Any, targets: Any, ids: Iterable[Any] | None) -> Batch:
        batch = read_batch(predictions, targets, ids, self._options)
        if batch.keys is None and self._gt is not None:
            raise InputError("These predictions do not say which images they belong to. Pass image_ids to update().")
        return batch

    def merge(self, ranks: Sequence[Sequence[Batch | None]], *, is_whole: bool, is_confirmed: bool) -> DetectionSamples:
        options = self._options
        epoch = assemble(ranks, None if self._gt is not None else given_names(options))
        if is_confirmed or not is_whole:
            options = replace(options, allow=(*options.allow, *(STOPS if is_confirmed else ["partial-predictions"])))
        if epoch.annotations is None:
            predictions = replace(epoch.predictions, lists_every_image=True)
            return DetectionSamples(Given(self._truth, predictions, options, self._scoring))
        gt = build_ground_truth(epoch.annotations, options)
        # Class numbers are matched by id. Their names are needed only so that `class_map` can refer to them.
        renames = options.class_map and options.labels in (None, "ids")
        numbered = {key: name for key, name in zip(gt.classes.ids, gt.classes.names, strict=True) if type(key) is int}
        options = replace(options, names=numbered if renames and numbered else None)
        truth = TruthSource(epoch.annotations, self._options, {self._options.iou_type: gt})
        given = Given(truth, epoch.predictions, options, self._scoring)
        return DetectionSamples(given, classes_are_open=self._options.names is None)

    def settings(self) -> dict[str, Any]:
        geometry = geometry_named(self._scoring.geometry_name)
        truth = None if self._gt is None else fingerprint(self._gt, geometry)
        return vars(self._options) | {"names": given_names(self._options), "ground truth": truth}
