"""The columns from which a page draws, filters and counts every detection and object, at any score threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.options import IouType
from cocobridge._core.slices import Slice
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.regrouping import across_classes
from cocobridge._engine.rules import Rules
from cocobridge._geometry import geometry_named
from cocobridge._tasks.detection.audit.result import audit_run
from cocobridge._tasks.detection.errors.error_types import BACKGROUND, BOTH, TYPES, error_types
from cocobridge._tasks.detection.evaluation import Evaluation

KINDS = (*TYPES, "under_threshold", "tp", "ignored")


class Part(NamedTuple):
    """Marks the rows that a page holds. There they are numbered anew."""

    images: Bools
    objects: Bools
    detections: Sequence[Bools]
    """By run."""

    @staticmethod
    def whole(runs: Sequence[Evaluation]) -> "Part":
        objects, *detections = (np.ones(len(rows), dtype=bool) for rows in shapes_of(runs))
        return Part(np.ones(len(runs[0].gt.images), dtype=bool), objects, detections)


def scene_tables(runs: Sequence[Evaluation], part: Part) -> dict[str, Any]:
    gt = runs[0].gt
    return {
        "overlap": runs[0].geometry.overlap,
        "outlined": runs[0].geometry.shape != "boxes",
        "objects": _placed(gt, part.objects, part) | {"crowd": gt.crowd[part.objects]},
        "runs": [_detections(run, rows, part) for run, rows in zip(runs, part.detections, strict=True)],
    }


def verdict_columns(run: Evaluation, rows: Bools, objects: Bools, within: Slice | None = None) -> dict[str, Any]:
    """Say what became of the marked detections, whatever their score. A slice of objects is matched as `--where` does.

    A detection outside the slice is ignored, but has an `aim`: the object that it is aimed at does not count as missed.
    """
    typed = run.error_types
    if within is not None:
        typed = error_types(run.within([within]).matcher, run.scoring.iou_threshold, run.counting_rules, typed)
    verdicts, every_kind = typed.verdicts, typed.kind.astype(np.int8)
    kind = np.where(verdicts.false, every_kind, np.int8(KINDS.index("ignored")))
    kind[verdicts.true] = KINDS.index("tp")
    aims = typed.matcher.detections.outside is not None
    return {
        "kind": kind[rows],
        "aim": np.where(typed.aiming, every_kind, kind)[rows] if aims else None,
        "object": renumbered(typed.nearest[rows], objects),
        "overlap": typed.overlap.astype(np.float32)[rows],
        "countable": verdicts.countable[objects],
    }


def outline(geometry: Geometry, classes: Classes, table: GroundTruth | Detections, row: int) -> list[Floats]:
    """Return the geometry's lines. Keypoints are joined as their own category says, if it does."""
    lines = geometry.outline(table, row)
    if geometry.shape != "keypoints" or table.keypoints is None:
        return lines
    points = table.keypoints[row]
    if (limbs := _limbs(classes, int(table.label[row]), len(points))) is None:
        return lines
    shown = (points[:, 2] > 0) | isinstance(table, Detections)
    return [*points[limbs[shown[limbs].all(axis=1)], :2], *(line for line in lines if len(line) == 1)]


def outline_as(output: IouType, classes: Classes, table: Detections, row: int) -> list[Floats]:
    """Draw one output of a detection that belongs to no scored run."""
    return outline(geometry_named(output), classes, table, row)


def suspects_of(run: Evaluation) -> list[dict[str, Any]]:
    """Return `audit`'s rows, the strongest first, each with the index of its `image`."""
    rows: list[dict[str, Any]] = audit_run(run).to_dict()["suspects"]
    for row in rows:
        on_label = row["object"] >= 0
        row["image"] = int(run.gt.image[row["object"]] if on_label else run.predictions.image[row["detection"]])
    return rows


def shapes_of(runs: Sequence[Evaluation]) -> list[GroundTruth | Detections]:
    """List the tables in the order in which a page numbers them."""
    return [runs[0].gt, *(run.predictions for run in runs)]


def renumbered(rows: Ints, held: Bools) -> Ints:
    """Count among the rows that are held. -1 stays -1."""
    return rows if held.all() else np.append(np.cumsum(held) - 1, -1)[rows]


def _placed(table: GroundTruth | Detections, rows: Bools, part: Part) -> dict[str, Any]:
    return {
        "image": renumbered(table.image[rows], part.images),
        "label": table.label[rows],
        "record": table.record[rows],
        "box": table.boxes_xywh.astype(np.float32).compress(rows, axis=0),
    }


def _detections(run: Evaluation, rows: Bools, part: Part) -> dict[str, Any]:
    detection, taken = _mix_ups(run, rows)
    return _placed(run.predictions, rows, part) | {
        "name": run.name,
        "thresholds": run.thresholds,
        "score": run.predictions.score[rows],
        "verdicts": verdict_columns(run, rows, part.objects),
        "mix_ups": {"detection": renumbered(detection, rows), "object": renumbered(taken, part.objects)},
    }


def _mix_ups(run: Evaluation, held: Bools) -> tuple[Ints, Ints]:
    """List the false positives with the objects that they fit, in the order in which `confusion` tries them."""
    floor, kind = min(run.scoring.iou_threshold, 1 - 1e-10), run.error_types.kind
    rows = np.flatnonzero(held & run.verdicts.false & (kind != BACKGROUND) & (kind != BOTH))
    matcher = across_classes(run.matcher, run.gt, run.predictions.take(rows), floor)
    pairs = matcher.overlaps(Rules(), floor)
    pairs = pairs.take((pairs.iou >= floor) & run.verdicts.countable[pairs.object])
    pairs = pairs.take(np.lexsort((-pairs.object, -pairs.iou, pairs.position)))
    return rows[matcher.ranking.rows[pairs.position]], pairs.object


def _limbs(classes: Classes, label: int, keypoints: int) -> Ints | None:
    """Read a COCO category's `skeleton`. It numbers the keypoints from 1, unless it holds a 0."""
    try:
        limbs = np.array(classes.attributes["skeleton"][label], dtype=np.int64).reshape(-1, 2)
        limbs -= min(limbs.min(), 1)
    except (KeyError, TypeError, ValueError):
        return None
    return limbs[(limbs < keypoints).all(axis=1)]
