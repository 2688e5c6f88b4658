"""Score a folder of runs, and say what keeps them from being compared."""

from pathlib import Path
from typing import Any

from cocobridge._detection.runs.scorer import Scorer
from cocobridge._detection.runs.table import Runs, ground_truths
from cocobridge._model.errors import InputError, InputWarning, counted, first_few_and_count
from cocobridge._model.options import InputOptions, PathLike, is_path
from cocobridge._runs.folder import list_folder
from cocobridge._runs.paths import SUFFIX
from cocobridge._runs.saving import read_train_annotations


def score_folder(
    folder: PathLike,
    ground_truth: Any,
    train_annotations: Any,
    point: dict[str, Any],
    max_dets: float | None,
    rules: str,
    options: dict[str, Any],
) -> Runs:
    """`point` holds the settings, and `options` the input options, that overrule those recorded."""
    listing = list_folder(folder)
    unlisted = tuple(path.relative_to(folder).as_posix() for path in listing.without_sidecar)
    advice = "`cocobridge convert GT PRED -o NAME.json` writes a run with its sidecar."
    if not listing.sidecars:
        others = f" Without one: {first_few_and_count(unlisted)}." if unlisted else ""
        raise InputError(f"{folder} holds no sidecar (*{SUFFIX}).{others} {advice}")

    train = None if train_annotations is None else read_train_annotations(train_annotations, InputOptions(**options))[0]
    truth = Path(ground_truth) if is_path(ground_truth) else ground_truth
    scorer = Scorer(Path(folder), truth, train, point, max_dets, rules, options)
    rows = scorer.run_all(listing.sidecars)
    if len(scorer.failures) == len(rows):
        raise scorer.failures[0]
    found = scorer.warnings()
    if len(groups := ground_truths(rows)) > 1:
        each = "; ".join(
            f"{first_few_and_count(group['runs'])} on {counted(group['images'], 'image')} of {group['path']}"
            for group in groups
        )
        message = f"The runs were scored on different ground truth, so their numbers cannot be compared: {each}."
        found.append(InputWarning("different-ground-truth", message))
    if unlisted:
        found.append(
            InputWarning("no-sidecar", f"Not scored, for lack of a sidecar: {first_few_and_count(unlisted)}. {advice}")
        )
    return Runs(without_sidecar=unlisted, warnings=tuple(found), _runs=rows)
