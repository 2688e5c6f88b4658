"""Write the ground truth with the corrections that an audit proposes."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._detection.audit.suspect import BADLY_PLACED, MISSING, OFF_IMAGE, WRONG_CLASS, Suspects
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.regrouping import as_objects
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.output import write_text
from cocobridge._formats.writers.coco_dicts import add_attributes, ground_truth_as_dataset
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import OptionError, counted
from cocobridge._model.findings import Finding
from cocobridge._runs.saving import check_not_run


def write_corrected(source: Any, run: Evaluation, doubts: Suspects, path: Path) -> tuple[int, list[Finding]]:
    """Return how many corrections were made. `source` is read again, with the shapes that the audit had no use for."""
    if path.suffix.lower() != ".json":
        raise OptionError(f"The output is {str(path)!r}, but corrected labels are written as COCO, to a .json file.")
    if run.conditions or run.options.images == "predicted":
        raise OptionError("Corrected labels are written whole. Leave out --where and --images predicted.")
    check_not_run(path)
    gt = read_ground_truth(source, replace(run.options, iou_type=None))
    lacking = [
        name
        for name in ("masks", "keypoints", "corners")
        if getattr(gt, name) is not None and getattr(run.predictions, name) is None
    ]
    unmade = np.isin(doubts.kind, (MISSING, BADLY_PLACED)) & bool(lacking)
    _write(gt, run.predictions, doubts.take(np.flatnonzero(~unmade)), path)
    message = (
        f"{counted(int(unmade.sum()), 'label')} could not be added or moved in {path}, "
        f"as that takes {' and '.join(lacking)} from the predictions. "
        "Correct them by hand, or audit those shapes with --iou-type."
    )
    return int((~unmade).sum()), [Finding("not-corrected", message)] if unmade.any() else []


def _write(gt: GroundTruth, detections: Detections, doubts: Suspects, path: Path) -> None:
    found = detections.take(doubts.detection[doubts.detection >= 0])
    dataset = ground_truth_as_dataset(gt)
    add_attributes(dataset, gt)
    records: dict[int, dict[str, Any]] = dict(enumerate(dataset["annotations"]))
    proposals = iter(ground_truth_as_dataset(as_objects(found, gt))["annotations"])
    for number, (kind, _, row, detection, _, overlap) in enumerate(zip(*doubts, strict=True), len(gt)):
        proposal = next(proposals) if detection >= 0 else {}
        if kind == MISSING:
            records[number] = proposal | {"id": number + 1}
        elif kind == WRONG_CLASS:
            records[row]["category_id"] = proposal["category_id"]
        elif kind == BADLY_PLACED:
            records[row] |= proposal | {"id": records[row]["id"]}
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
