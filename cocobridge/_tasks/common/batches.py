"""The batches of a `SampleTask`. Each is scored as it comes, so that no map is kept."""

from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.conditions import narrowed
from cocobridge._core.errors import InputError, OptionError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import is_path
from cocobridge._core.task import Batches, Coverage, Samples, is_evaluator
from cocobridge._io.live.tensors import to_numpy
from cocobridge._io.live.visits import Contents, Visit, latest_visits, numbered_batches
from cocobridge._io.samples.logits import by_image
from cocobridge._io.samples.pairing import Dataset, ImageFinder, image_name
from cocobridge._tasks.common.scorer import SampleScorer
from cocobridge._tasks.common.scoring import SampleRun, checked_run, process_all
from cocobridge._tasks.common.state import SampleResult

_AFTER_SCORING = ("where", "attributes", "images", "image_dir", "allow")
"""The options that can still be applied to batches that are scored."""


class _Batch(NamedTuple):
    scored: list[SampleResult]
    findings: list[Finding]
    classes: dict[int, str]
    """As they were numbered where the batch was scored."""


@dataclass(frozen=True)
class ScoredSamples(Samples):
    """The latest epoch of an `Evaluator`."""

    task: SampleScorer[Any]
    scored: list[SampleResult]
    findings: Sequence[Finding]
    truth: Path | None
    """The evaluator's ground truth, if that is a file or a folder."""
    missing: Sequence[str]
    """The samples of the ground truth that no batch had."""
    may_stop: bool

    def as_input(self, task: SampleScorer[Any], truth: Any) -> "ScoredSamples":
        """Apply the options that can still be changed, and refuse those that would need the predictions again."""
        for name, value in task.given.items():
            if name not in _AFTER_SCORING and repr(value) != repr(self.task.given.get(name)):
                raise OptionError(
                    f"This Evaluator has scored its batches already, so {flag(name)} cannot change them. Give "
                    "that option to Evaluator()."
                )
        if truth is not None and not self._is_scored_on(truth):
            raise OptionError(
                "This Evaluator has already scored its batches, and it is not known whether they were scored against "
                "this ground truth. Pass the Evaluator as the ground truth too."
            )
        own, changes = copy(self.task), {name: task.given[name] for name in _AFTER_SCORING if name in task.given}
        changes["allow"] = (*own.options.allow, *task.options.allow)
        own.options = replace(own.options, **changes)
        return replace(self, task=own)

    def _is_scored_on(self, truth: Any) -> bool:
        if not is_evaluator(truth):
            return is_path(truth) and Path(truth).resolve() == self.truth
        theirs = {each.name: each.truth for each in truth._given(self.task.name).scored if each.name is not None}
        return all(theirs.get(each.name, each.truth) == each.truth for each in self.scored)

    def score(self, name: str = "", notes: Sequence[Finding] = (), *, result_only: bool = False) -> SampleRun:
        if self.missing and self.task.options.images != "predicted":
            raise InputError(
                f"The batches lack {counted(len(self.missing), self.task.unit)} of the ground truth: "
                f"{first_few(self.missing)}. Add them, or pass {flag(images='predicted')} to score only the others.",
                fix={"images": "predicted"},
            )
        source, findings = str(self.truth or "the given ground truth"), [*notes, *self.findings]
        run = checked_run(copy(self.task), self.scored, source, "", findings, may_stop=self.may_stop)
        return narrowed(run, self.task.options.where)

    def coverage(self) -> Coverage:
        names = {each.name for each in self.scored}
        return Coverage(names, len(names) + len(self.missing), lambda _: True)

    def only(self, units: AbstractSet[str]) -> "ScoredSamples":
        return replace(self, scored=[each for each in self.scored if each.name in units])


class SampleBatches(Batches):
    def __init__(self, task: SampleScorer[Any], ground_truth: Any) -> None:
        self._task, self._path = task, Path(ground_truth).resolve() if is_path(ground_truth) else None
        self._truth = None if ground_truth is None else task.read_truth(ground_truth)
        if self._truth is not None and self._truth.names is None:
            self._truth = self._truth._replace(names=[str(row) for row in range(len(self._truth.items))])
        self._index = None if self._truth is None else ImageFinder(self._truth)

    def process(self, predictions: Any, targets: Any, ids: Iterable[Any] | None) -> _Batch:
        task, names = self._task, None if ids is None else [_as_name(each) for each in ids]
        if self._truth is None:
            truth = task.read_truth(task.as_batch(targets, predictions, None if names is None else len(names)))
            found = task.read_predictions(by_image(predictions), truth)
        else:
            found = task.read_predictions(by_image(predictions), self._truth if names is None else Dataset("", names))
        if names is not None and len(names) != len(found.items):
            raise InputError(
                f"There are {counted(len(names), 'image id')} for {counted(len(found.items), 'prediction')}."
            )
        if self._truth is not None:
            truth, found = self._truth_of(found.names if names is None else names), found._replace(names=None)
        elif names is not None:
            truth, found = truth._replace(names=None), found._replace(names=names)
        pairs, noticed = task.pair(truth, found)
        return _Batch(process_all(task, pairs), noticed, task.classes)

    def merge(self, ranks: Sequence[Sequence[_Batch | None]], *, is_whole: bool, is_confirmed: bool) -> ScoredSamples:
        numberings = {id(batch.classes): batch.classes for rank in ranks for batch in rank if batch}
        self._task.classes = _common(list(numberings.values()))
        scored, noticed = _latest(ranks, self._task)
        if sum(any(rank) for rank in ranks) > 1 and any(each.name is None for each in scored):
            message = (
                "A distributed sampler may repeat images to give all ranks the same number, and those images then "
                "count twice."
            )
            noticed["no-image-ids"] = Finding("no-image-ids", f"{message} Pass image_ids to update().")
        seen = {each.name for each in scored}
        missing = [name for name in (is_whole and self._truth and self._truth.names) or () if name not in seen]
        return ScoredSamples(self._task, scored, list(noticed.values()), self._path, missing, not is_confirmed)

    def settings(self) -> dict[str, Any]:
        return self._task.settings()

    def join(self, other: "SampleBatches") -> None:
        self._task.classes = _common([self._task.classes, other._task.classes])

    def _truth_of(self, names: Sequence[str] | None) -> Dataset:
        assert self._truth is not None
        assert self._index is not None
        unit = self._task.unit
        if names is None:
            raise InputError(f"These predictions do not say which {unit}s they belong to. Pass image_ids to update().")
        rows = []
        for name in names:
            if (row := self._index.find(name, "image_ids")) is None:
                raise InputError(
                    f"{name!r} is not one of the ground truth's {unit}s ({first_few(self._index.names, 3)})."
                )
            rows.append(row)
        items, own = [self._truth.items[row] for row in rows], [self._index.names[row] for row in rows]
        return self._truth._replace(items=items, names=own)


def _latest(
    ranks: Sequence[Sequence[_Batch | None]], task: SampleScorer[Any]
) -> tuple[list[SampleResult], dict[str, Finding]]:
    """Return each sample of the latest epoch once, and a finding of each code."""
    rows: list[tuple[SampleResult, _Batch]] = []
    visits: list[Visit] = []
    for rank, computes, batch in numbered_batches(ranks):
        rows += [(each, batch) for each in batch.scored]
        visits += [Visit(each.name, rank, computes) for each in batch.scored]
    contents = Contents(lambda row: rows[row][0].truth, lambda row: task.summary(rows[row][0]), task.truth_is_a_class)
    kept, found = latest_visits(visits, contents)
    noticed = {each.code: each for row in reversed(kept) for each in rows[row][1].findings}
    return [rows[row][0] for row in kept], noticed | {each.code: each for each in found}


def _as_name(given: Any) -> str:
    return image_name(to_numpy(given).item() if hasattr(given, "detach") else given)


def _common(lists: Sequence[dict[int, str]]) -> dict[int, str]:
    """Classes that come by name are numbered as they are met, which may differ from rank to rank."""
    longest = max(lists, key=len)
    if not all(each.items() <= longest.items() for each in lists):
        raise OptionError("The evaluators have numbered their classes differently. Give them all the same names.")
    return longest
