"""The batches of a detector's validation loop, kept until they are scored."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.given import Given
from cocobridge._detection.loading import load_given
from cocobridge._detection.result import Result
from cocobridge._engine.fingerprint import fingerprint, objects_fingerprint
from cocobridge._engine.operating_point import thresholds_by_label
from cocobridge._formats.ground_truth import TruthSource, build_ground_truth
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.live.batches import Batch, read_batch
from cocobridge._formats.live.epoch import assemble
from cocobridge._formats.live.trainer import post_processed
from cocobridge._geometry import geometry_named
from cocobridge._model.codes import STOPS
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.findings import announce
from cocobridge._model.options import InputOptions


class Accumulator:
    """What is behind `Evaluator`, whose methods these are."""

    def __init__(self, ground_truth: Any, options: InputOptions, scoring: Scoring) -> None:
        self._options, self.scoring = options, scoring
        self._truth = None if ground_truth is None else TruthSource.of(ground_truth, options)
        self._gt = None if self._truth is None else self._truth.read(options.iou_type)
        self._is_confirmed = False
        """Whether an epoch has shown that the batches are read in the right way."""
        if self._truth is not None and self._gt is not None:
            thresholds_by_label(scoring.score_threshold, self._gt.classes)
            if self._gt.rotated and scoring.iou_type is None:
                self._truth.read("obb")
            self._truth = self._truth.detached(self._gt)
        elif options.labels not in (None, "ids") and options.names is None:
            raise OptionError("With targets, labels can index only a list of all classes. Pass names as well.")
        self._batches: list[Batch | None] = []
        """None marks where a result was computed, after which the same images start another epoch."""

    def update(self, predictions: Any, targets: Any, image_ids: Iterable[Any] | None) -> None:
        if (targets is None) == (self._gt is None):
            raise OptionError("Give the ground truth either once, to Evaluator(), or as targets in every update().")
        if isinstance(predictions, list | tuple) and not predictions and not targets:
            return
        batch = read_batch(predictions, targets, image_ids, self._options)
        if batch.keys is None and self._gt is not None:
            raise InputError("These predictions do not say which images they are of. Pass image_ids to update().")
        self._batches.append(batch)

    def given(self, gather: bool = True) -> Given:
        """Put the batches together, as one run."""
        ranks = all_ranks(self._batches) if gather else [self._batches]
        options = self._options
        if not any(map(any, ranks)):
            raise InputError("There is nothing to score. Call update() first.")
        epoch = assemble(ranks, None if self._gt is not None else given_names(options))
        if gather:
            self._batches.append(None)
        if self._is_confirmed:
            options = replace(options, allow=(*options.allow, *STOPS))
        elif not gather:  # One rank has only its share of the images.
            options = replace(options, allow=(*options.allow, "partial-predictions"))
        if epoch.annotations is None:
            return Given(self._truth, replace(epoch.predictions, lists_every_image=True), options, self.scoring)
        gt = build_ground_truth(epoch.annotations, options)
        # Numbers go by id, and need their names only for `class_map` to know them.
        renames = options.class_map and options.labels in (None, "ids")
        numbered = {key: name for key, name in zip(gt.classes.ids, gt.classes.names, strict=True) if type(key) is int}
        options = replace(options, names=numbered if renames and numbered else None)
        truth = TruthSource(epoch.annotations, self._options, {self._options.iou_type: gt})
        return Given(truth, epoch.predictions, options, self.scoring)

    def compute(self, gather: bool) -> Result:
        run = load_given(self.given(gather))
        self._is_confirmed = self._is_confirmed or _confirms_reading(run)
        if self._gt is not None or self._options.names is not None:
            return run.result
        # The classes depend on what was predicted, so a baseline has to know the ground truth by its objects alone.
        extras = run.result._extras | {"objects_hash": objects_fingerprint(run.gt, run.geometry)}
        return replace(run.result, _extras=extras)

    def for_trainer(self, processor: Any) -> dict[str, Callable[..., Any]]:
        """The trainer cuts the labels of a last, short batch on their way to `compute_metrics`, so take them before."""

        def collect(outputs: Any, labels: Any) -> Any:
            found = post_processed(processor, outputs, labels)
            if self._gt is None:
                self.update(found, labels, None)
            else:
                self.update(found, None, [label["image_id"] for label in labels])
            return labels[0]["orig_size"].new_zeros(len(labels))  # The trainer keeps this in place of the outputs.

        def compute_metrics(_: object, compute_result: bool = True) -> dict[str, float]:
            if not compute_result:
                return {}
            try:
                return announce(self.compute(gather=True)).flat()
            finally:
                self.reset()

        return {"preprocess_logits_for_metrics": collect, "compute_metrics": compute_metrics}

    def merge(self, others: Sequence["Accumulator"]) -> None:
        own = self._reading()
        for other in others:
            if differing := [name for name, value in other._reading().items() if not np.array_equal(value, own[name])]:
                raise OptionError(f"These evaluators differ in {', '.join(differing)}. Make them alike to merge them.")
        self._batches += [batch for other in others for batch in other._batches if batch]

    def reset(self) -> None:
        self._batches = []

    def _reading(self) -> dict[str, Any]:
        """Return what gives a batch its meaning."""
        return vars(self._options) | {
            "names": given_names(self._options),
            "ground truth": None
            if self._gt is None
            else fingerprint(self._gt, geometry_named(self.scoring.geometry_name)),
        }


def _confirms_reading(run: Evaluation) -> bool:
    """Misread boxes or classes do not match this well, and a fault that the checks know would have stopped the run."""
    return int(run.verdicts.true.sum()) >= 5 and (run.result.metrics["AP50"] or 0) >= 0.05


def all_ranks(own: Any) -> list[Any]:
    distributed = sys.modules.get("torch.distributed")  # It cannot be in use unless it is imported.
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return [own]
    ranks = [own] * distributed.get_world_size()
    distributed.all_gather_object(ranks, own)
    return ranks
