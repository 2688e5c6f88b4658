"""The result of `audit`."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError, counted
from cocobridge._core.options import PathLike
from cocobridge._core.tables import Table, Tabular, frame, pick
from cocobridge._engine.verdicts import beyond_slice
from cocobridge._tasks.detection.audit.corrections import write_corrected
from cocobridge._tasks.detection.audit.suspects import (
    BADLY_PLACED,
    KINDS,
    MISSING,
    OFF_IMAGE,
    REPEATED,
    WRONG_CLASS,
    Suspects,
    suspects_from_labels,
    suspects_from_model,
)
from cocobridge._tasks.detection.evaluation import Evaluation

if TYPE_CHECKING:
    import pandas as pd

_LISTED = 0.01
"""The lowest suspicion that is listed."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Tabular):
    """The labels that may be wrong. The suspicion runs from 0 to 1 and orders them, but it is not a probability."""

    _SHOWN: ClassVar = ("suspects",)

    @property
    def suspects(self) -> "pd.DataFrame":
        """One row per suspect label, highest suspicion first, with its `kind`, `suspicion`, `evidence` and
        `correction`.
        """
        return frame(self._tables["suspects"])

    def __repr__(self) -> str:
        kinds = Counter(self._tables["suspects"]["kind"].tolist())
        return f"<Audit: {', '.join(f'{kind} {count}' for kind, count in kinds.items()) or 'no suspect label'}>"


def audit_run(
    run: Evaluation, *, source: Any = None, output: PathLike | None = None, min_suspicion: float = 0.5
) -> Audit:
    """Rank the suspects. With `output`, write `source` with the corrections of those from `min_suspicion` up."""
    if not 0 < min_suspicion <= 1:
        raise OptionError(
            f"{flag('min_suspicion')} is {min_suspicion}; give a fraction above 0 and at most 1, such as 0.5."
        )
    given, predicted = run.matcher.given, len(run.predictions) > 0
    gt, found = replace(given.gt, outside=None), replace(given.detections, outside=None)
    run = replace(run, matcher=given.on(gt, found))  # Suspect labels are found on all labels as they stand in the file.
    suspects = Suspects.ranked(
        [*suspects_from_labels(gt, run.geometry), *(suspects_from_model(run) if predicted else ())]
    )
    objects, detections = (np.append(beyond_slice(rows), False) for rows in (given.gt, given.detections))
    outside = np.where(suspects.object >= 0, objects[suspects.object], detections[suspects.detection])
    suspects = suspects.take(np.flatnonzero((suspects.suspicion >= _LISTED) & ~outside))
    corrected = suspects.take(np.flatnonzero(suspects.suspicion >= min_suspicion))
    made, unmade = (None, []) if output is None else write_corrected(source, run, corrected, Path(output))
    read = f"Read {counted(len(gt), 'object')} in {counted(len(gt.images), 'image')} as {gt.format}."
    return Audit(
        _findings=(*(each for each in run.input_findings if each.code != "no-detections"), *unmade),
        _values={
            "input": run.description if predicted else read,
            "iou_type": run.geometry.name,
            "objects": len(gt),
            "output": None if output is None else str(output),
            "corrected": made,
        },
        _tables={"suspects": _table(run, suspects)},
    )


def _table(run: Evaluation, suspects: Suspects) -> Table:
    """`object` and `detection` are rows of the tables of `errors`. The box is the label's, or else the detection's."""
    gt, found = run.gt, run.predictions

    def either(of_objects: Any, of_detections: Any) -> Any:
        rows = np.where(suspects.object >= 0, suspects.object, len(gt) + suspects.detection)
        return np.concatenate([of_objects, of_detections])[rows]

    image = either(gt.image, found.image)
    words = [_in_words(run, *row) for row in zip(*(np.asarray(column).tolist() for column in suspects), strict=True)]
    return {
        "image_id": pick(gt.images.ids, image),
        "file_name": pick(gt.images.file_names, image),
        "kind": pick(KINDS, suspects.kind),
        "suspicion": suspects.suspicion,
        "class": pick(gt.classes.names, either(gt.label, found.label)),
        **dict(zip(("x", "y", "width", "height"), either(gt.boxes_xywh, found.boxes_xywh).T, strict=True)),
        "label": pick([None if row < 0 else gt.where(row) for row in suspects.object.tolist()]),
        "object": suspects.object,
        "detection": suspects.detection,
        "score": np.append(found.score, np.nan)[suspects.detection],
        "overlap": suspects.overlap,
        "evidence": pick([evidence for evidence, _ in words]),
        "correction": pick([correction for _, correction in words]),
    }


def _in_words(
    run: Evaluation, kind: int, _: float, row: int, detection: int, twin: int, overlap: float
) -> tuple[str, str]:
    """Return the evidence and the correction."""
    gt, found, names = run.gt, run.predictions, run.gt.classes.names
    measure = f"an {run.geometry.overlap} of {overlap:.2f}"
    if detection >= 0:
        name, box = names[found.label[detection]], found.boxes_xywh[detection].round(1).tolist()
        seen = f"The model detects {name} with a score of {found.score[detection]:.2f}"
        return {
            MISSING: (f"{seen} where no label matches.", f"Add {name} at {box}."),
            WRONG_CLASS: (f"{seen} on this label, with {measure}.", f"Change its class to {name}."),
            BADLY_PLACED: (f"{seen} beside this label, with {measure}.", f"Move it to {box}."),
        }[kind]
    if kind == REPEATED:
        return (
            f"It overlaps a label of {names[gt.label[twin]]} ({gt.where(twin)}) with {measure}.",
            "Remove it.",
        )
    if kind == OFF_IMAGE:
        return f"{1 - overlap:.0%} of its box lies outside the image.", "Clip it." if overlap else "Remove it."
    return "Its box has no width or no height.", "Remove it."
