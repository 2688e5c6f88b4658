"""`--require` and `--max-drop` for the other tasks, where a metric may be an error, of which less is better."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cocobridge._detection.baseline import read_baseline, shown
from cocobridge._detection.gates import Requirement, verdict
from cocobridge._model.errors import OptionError, first_few
from cocobridge._model.metric import NOT_NEGATIVE, Metric
from cocobridge._model.options import PathLike
from cocobridge._model.tables import records
from cocobridge._tasks.base import ImageTask
from cocobridge._tasks.baseline import differences
from cocobridge._tasks.result import TaskResult

INEXACT_IN_BOTH = "the images that neither run restores exactly"


class Drop(NamedTuple):
    """How much worse some metrics may get, in their own unit."""

    most: float
    asked: Sequence[str]
    of_a_class: Metric | None
    """What each class is judged by, if classes are judged."""

    @staticmethod
    def of(
        task: ImageTask[Any], max_drop: float | None, gate: str | Sequence[str] | None, per_class: bool | None = None
    ) -> "Drop | None":
        if max_drop is None:
            if gate is not None or per_class:
                raise OptionError("--gate is what --max-drop is to judge. Add --max-drop 0.01, or nothing can fail.")
            return None
        if not max_drop >= 0:
            raise OptionError(f"max_drop is {max_drop}; give 0 or more, in the unit of the metric.")
        asked = (gate.split(",") if isinstance(gate, str) else gate) or [task.headline]
        for metric in filter(None, map(task.metric, asked)):
            metric.check_max_drop(max_drop)
        of_a_class = None if per_class is False else task.metric(task.of_a_class)
        return Drop(
            max_drop, asked, of_a_class if of_a_class and of_a_class.can_worsen_by_more_than(max_drop) else None
        )

    def metrics(self, result: TaskResult) -> list[str]:
        return [_figure(name, result.metrics) for name in self.asked]

    def fails(self, result: TaskResult, metric: str, old: float | None, new: float | None) -> bool:
        """A metric that is undefined or infinite fails."""
        declared = result._task.metric(metric)
        if declared is None or old is None or new is None or math.isinf(old) or math.isinf(new):
            return True
        return declared.worsening(old, new) > self.most


def inexact_in_both(result: TaskResult, metric: str, earlier: Iterable[float | None]) -> tuple[float, float] | None:
    """Return two runs' mean PSNR on the same images, where each of their own means leaves out other ones.

    Otherwise a run could make up for a loss with an easy image that only the baseline restored exactly.
    """
    if metric != "PSNR" or result._task.rules.exact_images != "left out":
        return None
    old, new = np.array(list(earlier), np.float64), result._tally.per_image[metric]
    both = np.isfinite(old) & np.isfinite(new)
    if not both.any() or np.array_equal(np.isfinite(old), np.isfinite(new)):
        return None
    return float(old[both].mean()), float(new[both].mean())


def drops(drop: Drop, baseline: PathLike, result: TaskResult) -> Iterator[dict[str, Any]]:
    """Judge the gated metrics, and each class's main one. That cannot fall if the baseline's is 0 or undefined."""
    now = result.to_dict()
    saved = read_baseline(baseline, now, differences)
    judged: list[tuple[str | None, str, float | None, float | None]] = []
    for name in drop.metrics(result):
        judged.append((None, name, saved["metrics"].get(name), result.metrics[name]))
        if alike := inexact_in_both(result, name, (row[name] for row in saved.get("per_image", now["per_image"]))):
            judged.append((INEXACT_IN_BOTH, name, *alike))
    if drop.of_a_class:
        key = drop.of_a_class.name
        after = {row["name"]: row[key] for row in now["per_class"]}
        judged += [(row["name"], key, row[key], after.get(row["name"])) for row in saved["per_class"] if row[key]]
    for subject, metric, old, new in judged:
        wanted = f"at most {drop.most:g} worse than the baseline's {shown(old)}"
        yield verdict(subject, metric, new, wanted, not drop.fails(result, metric, old, new))


def check_requirements(task: ImageTask[Any], requirements: Iterable[Requirement]) -> None:
    """Refuse those that can never fail, before anything is read."""
    for wanted in requirements:
        if metric := task.metric(wanted.metric):
            metric.check_requirement(wanted.sign, wanted.bound)


def required(wanted: Requirement, result: TaskResult) -> Iterator[dict[str, Any]]:
    subjects: list[tuple[str | None, Mapping[str, Any]]] = [(None, result.metrics)]
    if wanted.subject is not None:
        tally, rows = result._tally, records(result._tables.get("per_class", {}))
        true = set(tally.truth.tolist())
        chosen = [
            row for n, row in enumerate(rows) if row["name"] == wanted.subject or (wanted.subject == "*" and n in true)
        ]
        if not chosen:
            known = first_few(list(tally.classes.values())) or "there are none"
            raise OptionError(f"There is no class {wanted.subject!r} to require ({known}).")
        subjects = [(row["name"], {k: v for k, v in row.items() if k not in ("id", "name", "kind")}) for row in chosen]
    for subject, figures in subjects:
        value = figures[metric := _figure(wanted.metric, figures)]
        if isinstance(value, int):
            Metric(metric, True, NOT_NEGATIVE).check_requirement(wanted.sign, wanted.bound)
        if value is not None and math.isinf(value):
            yield verdict(subject, metric, value, f"finite and {wanted.sign} {wanted.bound:g}", False)
        else:
            yield wanted.verdict_on(subject, metric, value)


def _figure(name: str, figures: Mapping[str, Any]) -> str:
    if found := [each for each in figures if each.lower() == name.strip().lower()]:
        return found[0]
    raise OptionError(f"There is no metric {name!r} to judge. Choose from {', '.join(figures)}.")
