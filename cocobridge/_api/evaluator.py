"""`cocobridge.Evaluator`."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.loading import load
from cocobridge._detection.result import Result
from cocobridge._engine.fingerprint import fingerprint
from cocobridge._engine.operating_point import ScoreThreshold, thresholds_by_label
from cocobridge._formats.ground_truth import build_ground_truth, read_ground_truth
from cocobridge._formats.io.lists import read_names
from cocobridge._formats.live.batches import Batch, read_batch
from cocobridge._formats.live.epoch import assemble
from cocobridge._geometry import geometry_named
from cocobridge._model.errors import InputError, OptionError, announce
from cocobridge._model.keywords import InputKeywords, Unpack, check_keywords
from cocobridge._model.options import InputOptions, IouType


class Evaluator:
    """Collect a model's output batch by batch, on one process or many, and score it as `evaluate` would.

    Give `ground_truth` once, in any form that `evaluate` takes, or else give targets with every batch. The other
    arguments are those of `evaluate`. With targets, `names` lists the classes, and `gt_box_format` is their layout.

    Examples:
        >>> evaluator = cb.Evaluator(names=["cat"])
        >>> found = {"boxes": [[10, 10, 50, 50]], "scores": [0.9], "labels": [0]}
        >>> evaluator.update([found], [{"boxes": [[10, 10, 50, 52]], "labels": [0]}])
        >>> evaluator.compute().fixed.micro.f1
        1.0
    """

    def __init__(
        self,
        ground_truth: Any = None,
        *,
        iou_type: IouType = "bbox",
        score_threshold: ScoreThreshold = 0.5,
        iou_threshold: float = 0.5,
        max_dets: float | None = None,
        rules: str = "coco",
        **options: Unpack[InputKeywords],
    ) -> None:
        check_keywords(Evaluator, options)
        self._options = InputOptions(iou_type=iou_type, **options)
        self._scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
        self._gt = None if ground_truth is None else read_ground_truth(ground_truth, self._options)
        if self._gt is not None:
            thresholds_by_label(score_threshold, self._gt.classes)
        elif self._options.labels not in (None, "ids") and self._options.names is None:
            raise OptionError("With targets, labels can index only a list of all classes. Pass names as well.")
        self._batches: list[Batch] = []

    def update(self, predictions: Any, targets: Any = None, *, image_ids: Iterable[Any] | None = None) -> None:
        """Add one batch. Nothing that is passed in is kept or changed.

        Args:
            predictions: Per image, a dict of `boxes` (xyxy pixels), `scores`, `labels` and perhaps `masks` or
                `keypoints`; or any framework's live output.
            targets: Per image, such a dict without `scores`, and perhaps with `image_id`, `iscrowd` and `area`.
            image_ids: Each image's id or file name, where neither the predictions nor the targets say it.
        """
        if (targets is None) == (self._gt is None):
            raise OptionError("Give the ground truth either once, to Evaluator(), or as targets in every update().")
        if isinstance(predictions, list | tuple) and not predictions and not targets:
            return
        batch = read_batch(predictions, targets, image_ids, self._options)
        if batch.keys is None and self._gt is not None:
            raise InputError("These predictions do not say which images they are of. Pass image_ids to update().")
        self._batches.append(batch)

    def compute(self, *, gather: bool = True) -> Result:
        """Score all batches so far, counting an image that came twice once.

        If `torch.distributed` is initialised, every rank has to call this, and each gets the result over all of them.
        `gather=False` scores this process's batches alone.

        Returns:
            What `evaluate` gives for the same images.
        """
        ranks = _all_ranks(self._batches) if gather else [self._batches]
        options, gt = self._options, self._gt
        if not any(ranks):
            raise InputError("There is nothing to score. Call update() first.")
        epoch = assemble(ranks, None if gt is not None or options.names is None else read_names(options.names))
        if epoch.annotations is not None:
            gt = build_ground_truth(epoch.annotations, options)
            # Numbers go by id, and need their names only for `class_map` to know them.
            by_id = dict(zip(gt.classes.ids, gt.classes.names, strict=True))
            renames = options.class_map and options.labels in (None, "ids")
            numbered = {key: name for key, name in by_id.items() if isinstance(key, int)}
            options = replace(options, names=numbered if renames and numbered else None)
        return announce(load(gt, epoch.predictions, options, self._scoring).result)

    def merge(self, *others: "Evaluator") -> None:
        """Add the batches of other evaluators, such as those of worker processes. An evaluator can be pickled."""
        own = self._reading()
        for other in others:
            if differing := [name for name, value in other._reading().items() if not np.array_equal(value, own[name])]:
                raise OptionError(f"These evaluators differ in {', '.join(differing)}. Make them alike to merge them.")
        self._batches += [batch for other in others for batch in other._batches]

    def reset(self) -> None:
        """Forget every batch."""
        self._batches = []

    def _reading(self) -> dict[str, Any]:
        """Return what gives a batch its meaning."""
        options = self._options
        return vars(options) | {
            "names": None if options.names is None else read_names(options.names),
            "ground truth": None if self._gt is None else fingerprint(self._gt, geometry_named(self._scoring.iou_type)),
        }


def _all_ranks(batches: list[Batch]) -> list[list[Batch]]:
    distributed = sys.modules.get("torch.distributed")  # It cannot be in use unless it is imported.
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return [batches]
    ranks: list[list[Batch]] = [[] for _ in range(distributed.get_world_size())]
    distributed.all_gather_object(ranks, batches)
    return ranks
