"""`cocobridge.Evaluator`."""

from collections.abc import Iterable
from typing import Any

from cocobridge._detection.accumulator import Accumulator
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.result import Result
from cocobridge._engine.operating_point import ScoreThreshold
from cocobridge._model.errors import OptionError, announce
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
        scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
        self._state = Accumulator(ground_truth, InputOptions(iou_type=iou_type, **options), scoring)

    def update(self, predictions: Any, targets: Any = None, *, image_ids: Iterable[Any] | None = None) -> None:
        """Add one batch. Nothing that is passed in is kept or changed.

        Args:
            predictions: Per image, a dict of `boxes` (xyxy pixels), `scores`, `labels` and perhaps `masks` or
                `keypoints`; or any framework's live output.
            targets: Per image, such a dict without `scores`, and perhaps with `image_id`, `iscrowd` and `area`;
                or supervision's `Detections`, or the labels from a Hugging Face image processor.
            image_ids: Each image's id or file name, where neither the predictions nor the targets say it.
        """
        self._state.update(predictions, targets, image_ids)

    def compute(self, *, gather: bool = True) -> Result:
        """Score all batches so far, counting an image that came twice once.

        If `torch.distributed` is initialised, every rank has to call this, and each gets the result over all of them.
        `gather=False` scores this process's batches alone.

        Returns:
            What `evaluate` gives for the same images.
        """
        return announce(self._state.compute(gather))

    def merge(self, *others: "Evaluator | Iterable[Evaluator]") -> None:
        """Add the batches of other evaluators, or of a list of them, such as those of worker processes.

        An evaluator can be pickled.
        """
        given = [each for other in others for each in (other if isinstance(other, Iterable) else [other])]
        if strangers := [each for each in given if not isinstance(each, Evaluator)]:
            raise OptionError(f"merge takes evaluators, and was given a {type(strangers[0]).__name__}.")
        self._state.merge([each._state for each in given])

    def reset(self) -> None:
        """Forget every batch."""
        self._state.reset()
