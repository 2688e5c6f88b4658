"""`runs --group-by`: the mean and the standard deviation over folds or seeds."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import Any

from cocobridge._commands.saved_runs import SavedRun
from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.tables import finite


def grouped(runs: Sequence[SavedRun], by: Sequence[str]) -> tuple[list[dict[str, Any]], list[Finding]]:
    """Return an entry for each group of these scored runs, and a warning if the groups' folds differ."""
    known = list(dict.fromkeys(name for run in runs for name, value in run.settings.items() if value is not None))
    if unknown := [name for name in by if name not in known]:
        raise OptionError(
            f"{flag('group_by')} is {unknown[0]!r}, which no run records. The recorded settings are: "
            f"{', '.join(known) or 'none'}."
        )
    groups: dict[str, list[SavedRun]] = {}
    for run in runs:
        groups.setdefault(json.dumps([run.settings.get(name) for name in by], default=str), []).append(run)
    entries = [_entry(members, by) for members in groups.values()]
    return entries, list(_on_folds([each["name"] for each in entries], list(groups.values()), by))


def _entry(runs: Sequence[SavedRun], by: Sequence[str]) -> dict[str, Any]:
    """Summarise one group. A metric that is undefined in any run has no mean, which would cover only some folds."""
    settings = {name: runs[0].settings.get(name) for name in by}
    name = ", ".join("unknown" if value is None else str(value) for value in settings.values())
    results = [run.result for run in runs if run.result]
    for option in ("iou_type", "rules"):
        if len(kinds := sorted({str(each._values.get(option)) for each in results})) > 1:
            raise OptionError(
                f"The runs of {name} were scored as {' and as '.join(kinds)}, so they cannot be averaged. Pass "
                f"{flag(option)} to score them all in the same way."
            )
    values = [finite(each._overall) for each in results]
    columns = {metric: [each.get(metric) for each in values] for metric in values[0]}
    return {
        "name": name,
        "settings": settings,
        "runs": [run.name for run in runs],
        "count": len(runs),
        "mean": {key: None if None in each else fmean(each) for key, each in columns.items()},
        "std": {key: None if None in each or len(each) < 2 else float(stdev(each)) for key, each in columns.items()},
    }


def _on_folds(names: Sequence[str], groups: Sequence[Sequence[SavedRun]], by: Sequence[str]) -> Iterator[Finding]:
    """Warn if the groups differ in their proportions of folds. A fold is a ground truth plus the setting `fold`."""

    def fold_of(run: SavedRun) -> tuple[Any, ...]:
        return run.content, run.shapes, None if "fold" in by else run.settings.get("fold")

    def called(run: SavedRun) -> str:
        return f"{run.ground_truth}" + (f" (fold {fold})" if (fold := fold_of(run)[-1]) is not None else "")

    shares = [{fold: n / len(runs) for fold, n in Counter(map(fold_of, runs)).items()} for runs in groups]
    if any(each != shares[0] for each in shares):
        each = [
            f"{name} has {counted(len(runs), 'run')} on {first_few(list(dict.fromkeys(map(called, runs))))}"
            for name, runs in zip(names, groups, strict=True)
        ]
        listed = "; ".join(each) if len(each) <= 5 else first_few(each)
        message = (
            f"The groups were not scored on the same folds equally often, so their means cannot be compared: {listed}."
        )
        yield Finding("different-folds", message)
