"""`Evaluator` for the other tasks. A batch is scored as it comes, so that no map is kept."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple

from cocobridge._detection.accumulator import all_ranks
from cocobridge._formats.live.tensors import to_numpy
from cocobridge._formats.live.visits import Contents, Visit, latest_visits
from cocobridge._model.errors import InputError, OptionError, counted, first_few
from cocobridge._model.findings import Finding
from cocobridge._tasks.base import ImageTask
from cocobridge._tasks.reading.pairing import ImageFinder, Side, image_name
from cocobridge._tasks.result import TaskResult
from cocobridge._tasks.scoring import task_named
from cocobridge._tasks.state import Scored, in_order


class _Batch(NamedTuple):
    images: list[Scored]
    findings: list[Finding]
    computes: int
    """How often the metrics had been computed before it came."""


class TaskAccumulator:
    def __init__(self, task: str, ground_truth: Any = None, **options: Any) -> None:
        self._task = task_named(task, options)
        self._truth = None if ground_truth is None else self._task.read_truth(ground_truth)
        if self._truth is not None and self._truth.names is None:
            self._truth = self._truth._replace(names=[str(row) for row in range(len(self._truth.items))])
        self._index = None if self._truth is None else ImageFinder(self._truth)
        self._batches: list[_Batch] = []
        self._computes = 0
        self._is_confirmed = False
        """Whether an epoch has shown that the batches are read in the right way."""

    def update(self, predictions: Any, targets: Any, image_ids: Iterable[Any] | None) -> None:
        if (targets is None) == (self._truth is None):
            raise OptionError("Give the ground truth either once, to Evaluator(), or as targets in every update().")
        if isinstance(predictions, list | tuple) and not predictions and (targets is None or not len(targets)):
            return
        ids = None if image_ids is None else [_as_name(each) for each in image_ids]
        if self._truth is None:
            truth = self._task.read_truth(self._task.as_batch(targets, predictions, None if ids is None else len(ids)))
            found = self._task.read_predictions(predictions, truth)
        else:
            found = self._task.read_predictions(predictions, self._truth if ids is None else Side("", ids))
        if ids is not None and len(ids) != len(found.items):
            raise InputError(
                f"There are {counted(len(ids), 'image id')} for {counted(len(found.items), 'prediction')}."
            )
        if self._truth is not None:
            truth, found = self._truth_of(found.names if ids is None else ids), found._replace(names=None)
        elif ids is not None:
            truth, found = truth._replace(names=None), found._replace(names=ids)
        pairs, noticed = self._task.pair(truth, found)
        self._batches.append(_Batch(self._task.process(pairs), noticed, self._computes))

    def compute(self, gather: bool) -> TaskResult:
        own = (self._task.classes, self._batches, self._is_confirmed)
        ranks = [each for each in (all_ranks(own) if gather else [own]) if each[1]]
        if not ranks:
            raise InputError("There is nothing to score. Call update() first.")
        self._computes += gather  # All ranks have to count alike.
        self._task.classes = _common([classes for classes, _, _ in ranks])
        state, noticed = _latest([batches for _, batches, _ in ranks], self._task)
        if len(ranks) > 1 and any(image.name is None for image in state):
            message = "A sampler that evens out the ranks repeats images, which count twice."
            noticed["no-image-ids"] = Finding("no-image-ids", f"{message} Pass image_ids to update().")
        seen = {image.name for image in state}
        missing = [name for name in (self._truth and self._truth.names) or () if name not in seen]
        if missing and gather and self._task.options.images != "predicted":
            raise InputError(
                f"No batch had {counted(len(missing), 'image')} of the ground truth: {first_few(missing)}. Add them, "
                "or pass --images predicted to score the others alone.",
                fix={"images": "predicted"},
            )
        is_confirmed = any(confirmed for _, _, confirmed in ranks)
        task = copy(self._task)  # It keeps the reading of this epoch, which later batches may contradict.
        result = task.finish(state, "", list(noticed.values()), may_stop=not is_confirmed)
        self._is_confirmed = is_confirmed or task.beats_chance(result._tally, in_order(state))
        return result

    def merge(self, others: Sequence["TaskAccumulator"]) -> None:
        for other in others:
            if (other._task.name, other._task.settings()) != (self._task.name, self._task.settings()):
                raise OptionError(
                    "These evaluators differ in their task or its settings. Make them alike to merge them."
                )
        self._task.classes = _common([each._task.classes for each in (self, *others) if each._batches or each is self])
        self._batches += [batch._replace(computes=self._computes) for other in others for batch in other._batches]
        self._is_confirmed = any(each._is_confirmed for each in (self, *others))

    def reset(self) -> None:
        self._batches, self._computes = [], 0

    def _truth_of(self, names: Sequence[str] | None) -> Side:
        assert self._truth is not None
        assert self._index is not None
        if names is None:
            raise InputError("These predictions do not say which images they are of. Pass image_ids to update().")
        rows = []
        for name in names:
            if (row := self._index.find(name, "image_ids")) is None:
                raise InputError(f"{name!r} is none of the ground truth's images ({first_few(self._index.names, 3)}).")
            rows.append(row)
        items, own = [self._truth.items[row] for row in rows], [self._index.names[row] for row in rows]
        return self._truth._replace(items=items, names=own)


def _latest(ranks: Sequence[Sequence[_Batch]], task: ImageTask[Any]) -> tuple[list[Scored], dict[str, Finding]]:
    """Return each image of the latest epoch once, and a finding of each code."""
    rows = [(image, rank, batch) for rank, own in enumerate(ranks) for batch in own for image in batch.images]
    contents = Contents(lambda row: rows[row][0].truth, lambda row: task.summary(rows[row][0]), task.name == "classify")
    kept, found = latest_visits([Visit(image.name, rank, batch.computes) for image, rank, batch in rows], contents)
    noticed = {each.code: each for row in reversed(kept) for each in rows[row][2].findings}
    return [rows[row][0] for row in kept], noticed | {each.code: each for each in found}


def _as_name(given: Any) -> str:
    return image_name(to_numpy(given).item() if hasattr(given, "detach") else given)


def _common(lists: Sequence[dict[int, str]]) -> dict[int, str]:
    """Classes that come by name are numbered as they are met, which may differ from rank to rank."""
    longest = max(lists, key=len)
    if not all(each.items() <= longest.items() for each in lists):
        raise OptionError("The evaluators have numbered their classes differently. Give them all the same names.")
    return longest
