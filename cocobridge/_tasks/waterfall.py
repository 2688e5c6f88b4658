"""From a task's default rules to somebody else's, one field at a time."""

from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._model.errors import OptionError
from cocobridge._tasks.result import TaskOutput, TaskResult
from cocobridge._tasks.scoring import open_run, task_named

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskDiff(TaskOutput):
    """Why another tool's figures differ. The causes add up to the difference, in the order given."""

    against: str
    """Whose rules the causes lead to."""
    standard: TaskResult
    """Under the task's default rules."""
    framework: TaskResult
    """Under theirs."""

    _SHOWN: ClassVar = ("_overview", "waterfall")

    @property
    def waterfall(self) -> "pd.DataFrame":
        """A row per metric and cause that moves it, with the `delta`."""
        import pandas as pd

        metrics = self._values["metrics"].items()
        rows = [(key, each["id"], each["delta"], each["message"]) for key, own in metrics for each in own["causes"]]
        return pd.DataFrame(rows, columns=["metric", "cause", "delta", "message"])

    @property
    def _overview(self) -> "pd.DataFrame":
        import pandas as pd

        figures = {"default": self.standard.metrics, self.against: self.framework.metrics}
        return pd.DataFrame(figures, dtype=float).rename_axis("metric").reset_index()

    def __repr__(self) -> str:
        return f"<TaskDiff {self.task}: {self.standard.rules} to {self.against}>"


def diff(
    task: str, ground_truth: Any, predictions: Any = None, *, against: str | None = None, **options: Any
) -> TaskDiff:
    ours = task_named(task, options)
    if against is None or "rules" in options:
        raise OptionError(f"For {task}, diff needs --against NAME, with one of {', '.join(list(ours.presets)[1:])}.")
    run = open_run(task, ground_truth, predictions, options | {"rules": against})
    theirs, rules = run.task, ours.rules
    causes = [field for field in theirs.causes if getattr(rules, field) != getattr(theirs.rules, field)]
    results, messages = [], []
    for field in causes:
        step = copy(theirs)
        step.rules, step.preset = rules, ours.preset
        results.append(run._replace(task=step).score())
        before, after = (_in_words(getattr(each, field)) for each in (rules, theirs.rules))
        messages.append(f"{theirs.causes[field]}: {after} in {theirs.preset}, and {before} by default.")
        rules = replace(rules, **{field: getattr(theirs.rules, field)})
    results.append(run.score())

    def steps(key: str) -> dict[str, Any]:
        values: list[Any] = [each.metrics[key] for each in results]
        moved = [
            {"id": field.replace("_", "-"), "delta": None if None in (old, new) else new - old, "message": message}
            for field, message, old, new in zip(causes, messages, values, values[1:], strict=False)
            if old != new
        ]
        return {"standard": values[0], "framework": values[-1], "causes": moved}

    standard, framework = results[0], results[-1]
    return TaskDiff(
        task=task,
        against=theirs.preset,
        standard=standard,
        framework=framework,
        _findings=framework._findings,
        _values={
            "task": task,
            "input": framework._values["input"],
            "rules": ours.preset,
            "against": theirs.preset,
            "metrics": {key: steps(key) for key in standard.metrics},
        },
    )


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "no limit" if value is None else str(value)
