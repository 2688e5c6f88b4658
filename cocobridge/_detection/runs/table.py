"""A folder of runs, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._detection.result import Result
from cocobridge._model.errors import InputError
from cocobridge._model.findings import Finding
from cocobridge._model.options import SHAPES
from cocobridge._model.output import Output
from cocobridge._runs.settings import NAMES

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, kw_only=True)
class SavedRun:
    name: str
    """The result file's path within the folder, without `.json`."""
    settings: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(NAMES))
    """As recorded; for a run that was scored, with the operating point that was used."""
    sidecar: dict[str, Any] = field(default_factory=dict)
    """The sidecar's whole JSON."""
    result: Result | None = None
    """None if there was an `error`."""
    error: InputError | None = None
    findings: list[Finding] = field(default_factory=list)
    ground_truth: str | None = None
    content: str | None = None
    """The hash of the images and objects on which it was scored."""
    images: int | None = None
    changed: Sequence[str] = ()
    """Which of "predictions" and "ground_truth" no longer have the recorded hash."""
    trained_on: list[str] | None = None
    """Its test images that are in the training annotations. None if there are no such annotations."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Runs(Output):
    """What `runs` found in a folder."""

    without_sidecar: tuple[str, ...]
    """Result files that have no sidecar, and so no row."""
    _runs: tuple[SavedRun, ...]

    _SHOWN: ClassVar = ("table",)

    @property
    def results(self) -> dict[str, Result]:
        """Each scored run's full result, by name."""
        return {run.name: run.result for run in self._runs if run.result}

    @property
    def table(self) -> "pd.DataFrame":
        """A row per run: AP and AR, micro counts and rates, and every setting."""
        import pandas as pd

        rows = []
        for run in self._runs:
            row: dict[str, Any] = {"name": run.name, "ground_truth": run.ground_truth, "images": run.images}
            if run.result:
                micro = run.result.fixed.micro
                row |= run.result.metrics
                row |= {key: getattr(micro, key) for key in ("tp", "fp", "fn", "precision", "recall", "f1")}
            rows.append(row | {name: value for name, value in run.settings.items() if name not in row})
        return pd.DataFrame(rows)

    @property
    def differences(self) -> "pd.DataFrame":
        """A row per setting that is not the same in every run, and a column per run."""
        import pandas as pd

        names = [run.name for run in self._runs]
        rows = {setting: list(values.values()) for setting, values in self._differing().items()}
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)

    def _main_tables(self) -> "list[pd.DataFrame]":
        """Of the settings, only those that differ are of interest."""
        same = {name for run in self._runs for name in run.settings} - self._differing().keys()
        return [table.drop(columns=[*same, "ground_truth"], errors="ignore") for table in super()._main_tables()]

    def _body(self) -> Mapping[str, Any]:
        return {
            "rules": next(iter(self.results.values())).rules,
            "runs": [_as_dict(run) for run in self._runs],
            "differences": self._differing(),
            "ground_truths": ground_truths(self._runs),
            "without_sidecar": list(self.without_sidecar),
        }

    def __repr__(self) -> str:
        return f"<Runs: {', '.join(run.name for run in self._runs)}>"

    def _differing(self) -> dict[str, dict[str, Any]]:
        """A setting that is known for some runs alone differs too: nothing shows that it is the same."""
        names = dict.fromkeys([*NAMES, *(name for run in self._runs for name in run.settings)])
        columns = {name: {run.name: run.settings.get(name) for run in self._runs} for name in names}
        return {
            name: values
            for name, values in columns.items()
            if any(value != values[self._runs[0].name] for value in values.values())
        }


def ground_truths(runs: Sequence[SavedRun]) -> list[dict[str, Any]]:
    """Group the scored runs by the images and objects on which they were scored."""
    groups: dict[object, dict[str, Any]] = {}
    first_shapes: dict[object, str | None] = {}
    for run in runs:
        if run.result:
            # `content` covers boxes alone. The result's own hash covers the masks or keypoints that were scored.
            shapes = None if SHAPES[run.result.iou_type] == "boxes" else run.result._extras["ground_truth_hash"]
            redrawn = first_shapes.setdefault((run.content, run.result.iou_type), shapes) != shapes
            key = (run.content, shapes if redrawn else None)
            groups.setdefault(key, {"path": run.ground_truth, "content": run.content, "images": run.images, "runs": []})
            groups[key]["runs"].append(run.name)
    return list(groups.values())


def _as_dict(run: SavedRun) -> dict[str, Any]:
    return {
        "name": run.name,
        "metrics": run.result and run.result.metrics,
        "fixed": run.result and run.result.fixed.to_dict(),
        "ground_truth": run.ground_truth,
        "images": run.images,
        "settings": run.settings,
        "changed": list(run.changed),
        "trained_on": run.trained_on,
        "sidecar": run.sidecar,
    }
