"""`cocobridge.runs`."""

from pathlib import Path
from typing import Any

from cocobridge._detection.loading import announce
from cocobridge._detection.runs.scorer import Scorer
from cocobridge._detection.runs.table import Runs, ground_truths
from cocobridge._engine.operating_point import ScoreThreshold
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._model.errors import InputError, InputWarning, OptionError, first_few_and_count
from cocobridge._model.options import InputOptions, IouType, PathLike
from cocobridge._model.progress import track
from cocobridge._runs.folder import list_folder
from cocobridge._runs.paths import SUFFIX, results_path
from cocobridge._runs.references import READING_OPTIONS
from cocobridge._runs.saving import read_train_annotations
from cocobridge._runs.settings import check_settings, known


def runs(
    folder: PathLike,
    *,
    ground_truth: Any = None,
    train_annotations: Any = None,
    iou_type: IouType | None = None,
    score_threshold: ScoreThreshold | None = None,
    iou_threshold: float | None = None,
    max_dets: int | None = None,
    **options: Any,
) -> Runs:
    """Score every run in a folder, and show what makes them comparable or not.

    A run is a result file with the sidecar that `convert` or `val` wrote. One that cannot be scored keeps its row,
    with a warning that says why.

    Args:
        folder: Searched at every depth.
        ground_truth: Used for every run, in place of the one that its sidecar points to.
        train_annotations: Likewise. Test images that are also in them are reported.
        iou_type: For every run. None takes each run's recorded value, or else "bbox".
        score_threshold: For every run. None takes each run's recorded value, or else 0.5.
        iou_threshold: Likewise.
        max_dets: The cap per image and class for AP and AR (COCO's is 100).
        **options: How to read the ground truth, in place of what was recorded, such as `split="test"`.

    Raises:
        InputError: There is no run, or none can be scored.
    """
    for name in options.keys() - set(READING_OPTIONS):
        raise OptionError(f"runs has no option {name!r}; its input options are {', '.join(READING_OPTIONS)}.")
    point = known({"iou_type": iou_type, "score_threshold": score_threshold, "iou_threshold": iou_threshold})
    check_iou_threshold(0.5 if iou_threshold is None else iou_threshold)
    point = check_settings(point | ({} if score_threshold is None else {"score_threshold_origin": "given"}))
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    listing = list_folder(folder)
    unlisted = tuple(path.relative_to(folder).as_posix() for path in listing.without_sidecar)
    advice = "`cocobridge convert GT PRED -o NAME.json` writes a run with its sidecar."
    if not listing.sidecars:
        others = f" Without one: {first_few_and_count(unlisted)}." if unlisted else ""
        raise InputError(f"{folder} holds no sidecar (*{SUFFIX}).{others} {advice}")

    train = None if train_annotations is None else read_train_annotations(train_annotations, InputOptions(**given))[0]
    scorer = Scorer(Path(folder), ground_truth, train, point, max_dets, given)
    rows = tuple(scorer.run(path) for path in track(listing.sidecars, "Scoring runs"))
    if len(scorer.failures) == len(rows):
        raise scorer.failures[0]
    found = scorer.warnings()
    if len(groups := ground_truths(rows)) > 1:
        each = "; ".join(
            f"{first_few_and_count(group['runs'])} on {group['images']:,} images of {group['path']}" for group in groups
        )
        message = f"The runs were scored on different ground truth, so their numbers cannot be compared: {each}."
        found.append(InputWarning("different-ground-truth", message))
    if unlisted:
        found.append(
            InputWarning("no-sidecar", f"Not scored, for lack of a sidecar: {first_few_and_count(unlisted)}. {advice}")
        )
    announce(found)
    files = (*listing.sidecars, *map(results_path, listing.sidecars), *(gt.source for gt in scorer.read.values()))
    return Runs(without_sidecar=unlisted, warnings=tuple(found), _runs=rows, _files=files)
