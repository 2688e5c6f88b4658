"""The result of `audit`."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._detection.audit.disagreements import doubts_of_model
from cocobridge._detection.audit.labels import doubts_of_labels
from cocobridge._detection.audit.suspect import BADLY_PLACED, KINDS, MISSING, OFF_IMAGE, REPEATED, WRONG_CLASS, Suspects
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.regrouping import as_objects
from cocobridge._formats.io.output import write_text
from cocobridge._formats.writers.coco_dicts import ground_truth_as_dataset
from cocobridge._model.errors import OptionError, counted
from cocobridge._model.options import PathLike
from cocobridge._model.tables import Table, Tabular, frame, pick
from cocobridge._runs.saving import check_not_run

if TYPE_CHECKING:
    import pandas as pd

_LISTED = 0.01
"""The least suspicion that is worth a row."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Tabular):
    """Labels that are worth a look. A suspicion runs from 0 to 1; it orders them, and is no probability."""

    _SHOWN: ClassVar = ("suspects",)

    @property
    def suspects(self) -> "pd.DataFrame":
        """A row per doubt, the strongest first: `image_id`, `kind`, `suspicion`, `evidence` and `correction`."""
        return frame(self._tables["suspects"])

    def __repr__(self) -> str:
        kinds = Counter(self._tables["suspects"]["kind"].tolist())
        return f"<Audit: {', '.join(f'{kind} {count}' for kind, count in kinds.items()) or 'no suspect label'}>"


def audit_run(run: Evaluation, *, output: PathLike | None = None, min_suspicion: float = 0.5) -> Audit:
    """Rank the doubts. With `output`, write the ground truth with the corrections of those from `min_suspicion` up."""
    if not 0 < min_suspicion <= 1:
        raise OptionError(f"min_suspicion is {min_suspicion}; give a fraction above 0 and at most 1, such as 0.5.")
    gt, predicted = run.gt, len(run.predictions) > 0
    doubts = Suspects.ranked([*doubts_of_labels(gt, run.geometry), *(doubts_of_model(run) if predicted else ())])
    inside = True if gt.outside is None else ~np.append(gt.outside, False)[doubts.object]
    doubts = doubts.take(np.flatnonzero((doubts.suspicion >= _LISTED) & inside))
    corrected = doubts.take(np.flatnonzero(doubts.suspicion >= min_suspicion))
    if output is not None:
        _write(run, corrected, Path(output))
    read = f"Read {counted(len(gt), 'object')} in {counted(len(gt.images), 'image')} as {gt.format}."
    return Audit(
        warnings=tuple(each for each in run.input_warnings if each.code != "no-detections"),
        _values={
            "input": run.description if predicted else read,
            "iou_type": run.geometry.name,
            "objects": len(gt),
            "output": None if output is None else str(output),
            "corrected": None if output is None else len(corrected.kind),
        },
        _tables={"suspects": _table(run, doubts)},
    )


def _table(run: Evaluation, doubts: Suspects) -> Table:
    """`object` and `detection` are rows of the tables of `errors`. The box is the label's, or else the detection's."""
    gt, found = run.gt, run.predictions

    def either(of_objects: Any, of_detections: Any) -> Any:
        rows = np.where(doubts.object >= 0, doubts.object, len(gt) + doubts.detection)
        return np.concatenate([of_objects, of_detections])[rows]

    image = either(gt.image, found.image)
    words = [_in_words(run, *row) for row in zip(*(np.asarray(column).tolist() for column in doubts), strict=True)]
    return {
        "image_id": pick(gt.images.ids, image),
        "file_name": pick(gt.images.file_names, image),
        "kind": pick(KINDS, doubts.kind),
        "suspicion": doubts.suspicion,
        "class": pick(gt.classes.names, either(gt.label, found.label)),
        **dict(zip(("x", "y", "width", "height"), either(gt.boxes_xywh, found.boxes_xywh).T, strict=True)),
        "label": pick([None if row < 0 else gt.where(row) for row in doubts.object.tolist()]),
        "object": doubts.object,
        "detection": doubts.detection,
        "score": np.append(found.score, np.nan)[doubts.detection],
        "overlap": doubts.overlap,
        "evidence": pick([evidence for evidence, _ in words]),
        "correction": pick([correction for _, correction in words]),
    }


def _in_words(
    run: Evaluation, kind: int, _: float, row: int, detection: int, twin: int, overlap: float
) -> tuple[str, str]:
    """Return the evidence and the correction."""
    gt, found, names = run.gt, run.predictions, run.gt.classes.names
    if detection >= 0:
        name, box = names[found.label[detection]], found.boxes_xywh[detection].round(1).tolist()
        seen = f"The model finds {name} with a score of {found.score[detection]:.2f}"
        return {
            MISSING: (f"{seen} where no label fits.", f"Add {name} at {box}."),
            WRONG_CLASS: (f"{seen} on this label, at an overlap of {overlap:.2f}.", f"Rename it {name}."),
            BADLY_PLACED: (f"{seen} beside this label, at an overlap of {overlap:.2f}.", f"Move it to {box}."),
        }[kind]
    if kind == REPEATED:
        return f"It overlaps {names[gt.label[twin]]} ({gt.where(twin)}) by {overlap:.2f}.", "Remove it."
    if kind == OFF_IMAGE:
        return f"{1 - overlap:.0%} of its box lies outside the image.", "Clip it." if overlap else "Remove it."
    return "Its box has no width or no height.", "Remove it."


def _write(run: Evaluation, doubts: Suspects, path: Path) -> None:
    gt, found = run.gt, run.predictions.take(doubts.detection[doubts.detection >= 0])
    if path.suffix.lower() != ".json":
        raise OptionError(f"The output is {str(path)!r}, but corrected labels are written as COCO, to a .json file.")
    if run.conditions or run.options.images == "predicted":
        raise OptionError("Corrected labels are written whole. Leave out --where and --images predicted.")
    check_not_run(path)
    dataset = ground_truth_as_dataset(gt)
    records: dict[int, dict[str, Any]] = dict(enumerate(dataset["annotations"]))
    proposals = iter(ground_truth_as_dataset(as_objects(found, gt))["annotations"])
    for number, (kind, _, row, detection, _, overlap) in enumerate(zip(*doubts, strict=True), len(gt)):
        proposal = next(proposals) if detection >= 0 else {}
        if kind == MISSING:
            records[number] = proposal | {"id": number + 1}
        elif kind == WRONG_CLASS:
            records[row]["category_id"] = proposal["category_id"]
        elif kind == BADLY_PLACED:  # A shape that the detection lacks would stay behind.
            kept = {key: value for key, value in records[row].items() if key not in ("segmentation", "keypoints")}
            records[row] = kept | proposal | {"id": kept["id"]}
        elif kind == OFF_IMAGE and overlap:
            corner, size = np.split(gt.boxes_xywh[row], 2)
            low, high = corner.clip(min=0), np.minimum(corner + size, gt.images.sizes_wh[gt.image[row]])
            records[row] |= {
                "bbox": [*low.tolist(), *(high - low).tolist()],
                "area": min(gt.area[row], (high - low).prod()),
            }
        else:
            del records[row]
    write_text(path, json.dumps(dataset | {"annotations": list(records.values())}))
