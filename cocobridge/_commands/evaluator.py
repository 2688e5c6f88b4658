"""`cocobridge.Evaluator`."""

import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import CompareKeywords, TaskName, Unpack
from cocobridge._core.result import Result
from cocobridge._core.task import Samples
from cocobridge._tasks import DEFAULT, make_task

T = TypeVar("T")


class Evaluator:
    """Collect a model's output batch by batch, in one process or in many, and score it as `evaluate` would.

    Either pass `ground_truth` here, in any form that `evaluate` accepts, or pass targets with every batch. The other
    arguments are the same as in `evaluate`. If you pass targets, `names` lists the classes, and `gt_box_format` is the
    layout of the targets' boxes. For another `task`, a batch and its targets have the form that `evaluate` accepts for
    that task, and label or depth maps are not kept in memory.

    You can pass an evaluator to other functions in place of files, as in `cb.compare(old, [old, new])` or
    `cb.errors(evaluator)`.

    Examples:
        >>> evaluator = cb.Evaluator(names=["cat"])
        >>> found = {"boxes": [[10, 10, 50, 50]], "scores": [0.9], "labels": [0]}
        >>> evaluator.update([found], [{"boxes": [[10, 10, 50, 52]], "labels": [0]}])
        >>> evaluator.compute().fixed.micro.f1
        1.0
    """

    def __init__(
        self, ground_truth: Any = None, *, task: TaskName = "detect", **options: Unpack[CompareKeywords]
    ) -> None:
        self._task = make_task(Evaluator, task, options)
        self._reader = self._task.batches(ground_truth)
        self._needs_targets = ground_truth is None
        self._batches: list[Any] = []
        """A None marks where a result was computed. If the same images come again after it, they start a new epoch."""
        self._is_confirmed = False
        """Whether an epoch has shown that the batches are read in the right way."""

    def update(self, predictions: Any, targets: Any = None, *, image_ids: Iterable[Any] | None = None) -> None:
        """Add one batch. The evaluator does not change the objects that you pass, and keeps no reference to them.

        Args:
            predictions: For each image, a dict with `boxes` (xyxy in pixels), `scores`, `labels`, and optionally
                `masks` or `keypoints`. The output of any supported framework works too.
            targets: For each image, a dict like that but without `scores`, and optionally with `image_id`, `iscrowd`
                and `area`. supervision's `Detections` and the labels from a Hugging Face image processor work too.
            image_ids: The id or file name of each image, if neither the predictions nor the targets contain it.
        """
        if (targets is not None) != self._needs_targets:
            raise OptionError("Give the ground truth either once, to Evaluator(), or as targets in every update().")
        if isinstance(predictions, list | tuple) and not predictions and (targets is None or not len(targets)):
            if image_ids is not None:
                is_one = isinstance(image_ids, str) or not isinstance(image_ids, Iterable)
                image_ids = [image_ids] if is_one else list(image_ids)
            if not image_ids:
                return
            predictions = [[] for _ in image_ids]  # The model found nothing in these images, and they still count.
        self._batches.append(self._reader.process(predictions, targets, image_ids))

    def compute(self, *, gather: bool = True) -> Result:
        """Score all the batches so far. An image that was added twice is counted once.

        If `torch.distributed` is initialised, every rank must call this method, and each gets the result for all ranks.
        With `gather=False`, only the batches of this process are scored.

        Returns:
            The `Result` that `evaluate` would return for the same images.
        """
        run = self._samples(gather=gather).score()
        self._is_confirmed = self._is_confirmed or run.beats_chance()
        return warn_and_return(run.result)

    def merge(self, *others: "Evaluator | Iterable[Evaluator]") -> None:
        """Add the batches of other evaluators, which you can also pass as a list.

        Evaluators can be pickled, so you can use this to combine the evaluators of worker processes.
        """
        given = [each for other in others for each in (other if isinstance(other, Iterable) else [other])]
        if invalid := [each for each in given if not isinstance(each, Evaluator)]:
            raise OptionError(f"merge takes evaluators, and was given a {type(invalid[0]).__name__}.")
        own = self._reader.settings()
        for other in given:
            if other._task.name != self._task.name:
                raise OptionError(
                    "These evaluators differ in their task. To merge them, create them with the same task."
                )
            theirs = other._reader.settings()
            if differing := [name for name in {**own, **theirs} if not _are_equal(own.get(name), theirs.get(name))]:
                raise OptionError(
                    f"These evaluators differ in {', '.join(differing)}. To merge them, create them with the same "
                    "settings."
                )
        for other in given:
            self._reader.join(other._reader)
        self._batches += [batch for other in given for batch in other._batches if batch is not None]
        self._is_confirmed = any(each._is_confirmed for each in (self, *given))

    def for_trainer(self, processor: Any) -> dict[str, Any]:
        """Score a detector in Hugging Face's `Trainer`, as in `Trainer(..., **evaluator.for_trainer(processor))`.

        Args:
            processor: The model's image processor.

        Returns:
            The `Trainer` arguments `compute_metrics`, which returns `Result.flat()`, and
            `preprocess_logits_for_metrics`, which collects the batches.
        """
        from cocobridge._io.live.trainer import post_processed

        if self._task.name != DEFAULT:
            raise OptionError("for_trainer is for an Evaluator of detections. For another task, call compute().")

        def collect(outputs: Any, labels: Any) -> Any:
            """Collect a batch here, because the trainer truncates the labels of a short last batch before it scores."""
            found = post_processed(processor, outputs, labels)
            if self._needs_targets:
                self.update(found, labels)
            else:
                self.update(found, image_ids=[label["image_id"] for label in labels])
            return labels[0]["orig_size"].new_zeros(len(labels))  # The trainer keeps this in place of the outputs.

        def compute_metrics(_: object, compute_result: bool = True) -> dict[str, float]:
            if not compute_result:
                return {}
            try:
                return self.compute().flat()
            finally:
                self.reset()

        return {"preprocess_logits_for_metrics": collect, "compute_metrics": compute_metrics}

    def reset(self) -> None:
        """Forget every batch."""
        self._batches = []

    def _given(self, task: str = DEFAULT) -> Samples:
        """Return all batches, as the input of a task."""
        self._check_task(task)
        return self._samples(gather=True)

    def _check_task(self, task: str) -> None:
        if task != self._task.name:
            raise OptionError(f"This Evaluator is for {self._task.title}, and cannot be scored as the task {task}.")

    def _samples(self, *, gather: bool) -> Samples:
        own = (self._batches, self._is_confirmed)
        ranks, confirmed = zip(*(gather_from_all_ranks(own) if gather else [own]), strict=True)
        if all(batch is None for rank in ranks for batch in rank):
            raise InputError("There is nothing to score. Call update() first.")
        samples = self._reader.merge(ranks, is_whole=gather, is_confirmed=any(confirmed))
        if gather:  # All ranks have to count alike.
            self._batches.append(None)
        return samples


def _are_equal(one: Any, other: Any) -> bool:
    """An option may be an array or a DataFrame."""
    return bool(np.array_equal(one, other))


def gather_from_all_ranks(own: T) -> list[T]:
    distributed = sys.modules.get("torch.distributed")  # It cannot be in use unless it is imported.
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return [own]
    ranks = [own] * distributed.get_world_size()
    with _on_own_gpu(distributed):
        distributed.all_gather_object(ranks, own)
    return ranks


def _on_own_gpu(distributed: Any) -> AbstractContextManager[Any]:
    """NCCL gathers objects through the current GPU, which is the first on every rank that never called `set_device`."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or cuda.device_count() < 2 or distributed.get_backend() != "nccl" or cuda.current_device() != 0:
        return nullcontext()
    in_use = [gpu for gpu in range(cuda.device_count()) if cuda.memory_allocated(gpu)]
    local = int(os.environ.get("LOCAL_RANK", distributed.get_rank())) % cuda.device_count()
    own: AbstractContextManager[Any] = cuda.device(in_use[0] if len(in_use) == 1 else local)
    return own
