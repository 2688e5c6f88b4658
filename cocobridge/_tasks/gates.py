"""`--require` and `--max-drop` for the other tasks, where a figure may be an error, of which less is better."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cocobridge._detection.baseline import read_baseline, shown
from cocobridge._detection.gates import Requirement, verdict
from cocobridge._model.errors import OptionError, first_few
from cocobridge._model.options import PathLike
from cocobridge._model.tables import records
from cocobridge._tasks.baseline import differences
from cocobridge._tasks.result import TaskResult


class Drop(NamedTuple):
    """How much worse some metrics may get, in their own unit."""

    most: float
    asked: Sequence[str]

    @staticmethod
    def of(max_drop: float | None, gate: str | Sequence[str] | None, per_class: bool = False) -> "Drop | None":
        if max_drop is None and (gate is not None or per_class):
            raise OptionError("--gate is what --max-drop is to judge. Add --max-drop 0.01, or nothing can fail.")
        if max_drop is not None and not max_drop >= 0:
            raise OptionError(f"max_drop is {max_drop}; give 0 or more, in the unit of the figure.")
        return None if max_drop is None else Drop(max_drop, gate.split(",") if isinstance(gate, str) else gate or ())

    def metrics(self, result: TaskResult) -> list[str]:
        return [_figure(name, result.metrics) for name in self.asked or [result._task.headline]]

    def fails(self, result: TaskResult, metric: str, old: float | None, new: float | None) -> bool:
        """An undefined figure fails."""
        if old is None or new is None:
            return True
        return round(new - old if metric in result._task.errors else old - new, 12) > self.most


def drops(drop: Drop, baseline: PathLike, result: TaskResult) -> Iterator[dict[str, Any]]:
    """Judge the gated metrics, and the main figure of each class for which the baseline has one."""
    now, key = result.to_dict(), result._task.of_a_class
    saved = read_baseline(baseline, now, differences)
    judged = [(None, name, saved["metrics"].get(name), result.metrics[name]) for name in drop.metrics(result)]
    after = {row["name"]: row[key] for row in now.get("per_class", ())}
    judged += [(row["name"], key, row[key], after.get(row["name"])) for row in saved.get("per_class", ()) if row[key]]
    for subject, metric, old, new in judged:
        wanted = f"at most {drop.most:g} worse than the baseline's {shown(old)}"
        yield verdict(subject, metric, new, wanted, not drop.fails(result, metric, old, new))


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
        if wanted.bound > 1 and not (metric in (*result._task.errors, "PSNR") or isinstance(value, int)):
            raise OptionError(f"{metric} is required to be {wanted.bound:g}, but it is a fraction: write 0.4 for 40%.")
        yield wanted.verdict_on(subject, metric, value)


def _figure(name: str, figures: Mapping[str, Any]) -> str:
    if found := [each for each in figures if each.lower() == name.strip().lower()]:
        return found[0]
    raise OptionError(f"There is no figure {name!r} to judge. Choose from {', '.join(figures)}.")
