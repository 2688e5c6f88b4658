"""`cocobridge.Evaluator`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, Literal, cast, overload

from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._detection.accumulator import Accumulator
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.given import Given
from cocobridge._detection.result import Result
from cocobridge._model.errors import OptionError
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, TaskName, Unpack
from cocobridge._model.options import IouType, ScoreThreshold
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from cocobridge._tasks.result import TaskResult

    Computed = TypeVar("Computed", Result, TaskResult, default=Result)
else:
    from typing import TypeVar

    Computed = TypeVar("Computed")


def _other_task(self: "Evaluator[Any]", *inputs: Any, task: str, **options: Any) -> None:
    from cocobridge._tasks.batches import TaskAccumulator

    self._state = TaskAccumulator(task, *inputs, **options)


class Evaluator(Generic[Computed]):
    """Collect a model's output batch by batch, on one process or many, and score it as `evaluate` would.

    Give `ground_truth` once, in any form that `evaluate` takes, or else give targets with every batch. The other
    arguments are those of `evaluate`. With targets, `names` lists the classes, and `gt_box_format` is their layout.
    Under another `task`, a batch and its targets are what `evaluate` takes for that, and no map is kept.

    Wherever a function takes ground truth or predictions, it takes one of detections: `cb.errors(evaluator)`.

    Examples:
        >>> evaluator = cb.Evaluator(names=["cat"])
        >>> found = {"boxes": [[10, 10, 50, 50]], "scores": [0.9], "labels": [0]}
        >>> evaluator.update([found], [{"boxes": [[10, 10, 50, 52]], "labels": [0]}])
        >>> evaluator.compute().fixed.micro.f1
        1.0
    """

    @overload
    def __init__(
        self: "Evaluator[TaskResult]",
        ground_truth: Any = None,
        *,
        task: Literal["classify", "points", "semantic", "panoptic", "depth", "restore"],
        **options: Any,
    ) -> None: ...

    @overload
    def __init__(
        self: "Evaluator[Result]",
        ground_truth: Any = None,
        *,
        task: Literal["detect"] = "detect",
        iou_type: IouType | None = None,
        score_threshold: ScoreThreshold = 0.5,
        iou_threshold: float = 0.5,
        max_dets: float | None = None,
        rules: str | None = None,
        **options: Unpack[InputKeywords],
    ) -> None: ...

    @for_other_tasks(_other_task)  # type: ignore[misc]
    def __init__(
        self,
        ground_truth: Any = None,
        *,
        task: TaskName = "detect",
        iou_type: IouType | None = None,
        score_threshold: ScoreThreshold = 0.5,
        iou_threshold: float = 0.5,
        max_dets: float | None = None,
        rules: str | None = None,
        **options: Unpack[InputKeywords],
    ) -> None:
        make_task(Evaluator, "detect", options)
        scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
        self._state: Any = Accumulator(ground_truth, scoring.reading(options), scoring)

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

    def compute(self, *, gather: bool = True) -> Computed:
        """Score all batches so far, counting an image that came twice once.

        If `torch.distributed` is initialised, every rank has to call this, and each gets the result over all of them.
        `gather=False` scores this process's batches alone.

        Returns:
            What `evaluate` gives for the same images.
        """
        return cast(Computed, announce(self._state.compute(gather)))

    def merge(self, *others: "Evaluator[Computed] | Iterable[Evaluator[Computed]]") -> None:
        """Add the batches of other evaluators, or of a list of them, such as those of worker processes.

        An evaluator can be pickled.
        """
        given = [each for other in others for each in (other if isinstance(other, Iterable) else [other])]
        if strangers := [each for each in given if not isinstance(each, Evaluator)]:
            raise OptionError(f"merge takes evaluators, and was given a {type(strangers[0]).__name__}.")
        if any(type(each._state) is not type(self._state) for each in given):
            raise OptionError("These evaluators differ in their task. Make them alike to merge them.")
        self._state.merge([each._state for each in given])

    def for_trainer(self, processor: Any) -> dict[str, Any]:
        """Score a detector in Hugging Face's `Trainer`, as in `Trainer(..., **evaluator.for_trainer(processor))`.

        Args:
            processor: The model's image processor.

        Returns:
            `compute_metrics`, which gives `Result.flat()`, and the `preprocess_logits_for_metrics` that feeds it.
        """
        if not isinstance(self._state, Accumulator):
            raise OptionError("for_trainer is for an Evaluator of detections. For another task, call compute().")
        return self._state.for_trainer(processor)

    def _given(self) -> Given:
        return self._of_detection().given()

    def _scoring(self) -> Scoring:
        return self._of_detection().scoring

    def _of_detection(self) -> Accumulator:
        if not isinstance(self._state, Accumulator):
            from cocobridge._tasks.scoring import EVALUATOR_IS_NO_INPUT

            raise OptionError(EVALUATOR_IS_NO_INPUT)
        return self._state

    def reset(self) -> None:
        """Forget every batch."""
        self._state.reset()
