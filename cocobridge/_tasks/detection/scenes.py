"""The columns from which a page draws, filters and counts every detection and object, at any score threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import OptionError
from cocobridge._core.slices import MOST_SLICES, MOST_VALUES, partition
from cocobridge._engine.regrouping import across_classes
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.audit.result import audit_run
from cocobridge._tasks.detection.errors.error_types import BACKGROUND, BOTH, TYPES
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.slices import attribute_names, usual_fields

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


def scene_tables(runs: Sequence[Evaluation], by: Sequence[str], part: Part) -> dict[str, Any]:
    gt, images = runs[0].gt, np.flatnonzero(part.images).tolist()
    return {
        "kinds": KINDS,
        "overlap": runs[0].geometry.overlap,
        "outlined": runs[0].geometry.shape != "boxes",
        "classes": gt.classes.names,
        "images": {
            "id": [str(gt.images.ids[image]) for image in images],
            "file_name": [gt.images.file_names[image] for image in images],
            "size": gt.images.sizes_wh[part.images],
        },
        "objects": _placed(gt, part.objects, part)
        | {"countable": runs[0].verdicts.countable[part.objects], "crowd": gt.crowd[part.objects]},
        "runs": [_detections(run, rows, part) for run, rows in zip(runs, part.detections, strict=True)],
        "fields": _fields(runs, by, part),
    }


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
    typed, verdicts = run.error_types, run.verdicts
    kind = np.select([verdicts.true, verdicts.false], [KINDS.index("tp"), typed.kind], KINDS.index("ignored"))
    detection, taken = _mix_ups(run, rows)
    return _placed(run.predictions, rows, part) | {
        "name": run.name,
        "thresholds": run.thresholds,
        "score": run.predictions.score[rows],
        "kind": kind[rows],
        "object": renumbered(typed.nearest[rows], part.objects),
        "overlap": typed.overlap[rows].astype(np.float32),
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


def _fields(runs: Sequence[Evaluation], by: Sequence[str], part: Part) -> list[dict[str, Any]]:
    """List what was asked for, and whatever else cuts the data into a few slices. Row `i` has the value `slots[i]`."""
    listed = []
    for name in dict.fromkeys([*by, *usual_fields(runs[0].gt), *attribute_names(runs[0].gt)]):
        field = runs[0].field_named(name)
        slices = partition(field, MOST_SLICES if name in by else MOST_VALUES) or []
        if not slices and name in by:
            raise OptionError(
                f"{name} cannot be used for slicing, because it has no values or more than {MOST_SLICES:,}."
            )
        if len(slices) < 2 and name not in by:
            continue
        of_runs = (field if run is runs[0] else run.field_named(name) for run in runs)
        listed.append(
            {
                "name": name,
                "of_images": field.of_images,
                "slots": field.slots[part.images if field.of_images else part.objects],
                "detections": [
                    None if each.detections is None else each.detections[rows]
                    for each, rows in zip(of_runs, part.detections, strict=True)
                ],
                "slices": [{"value": each.value, "chosen": each.chosen} for each in slices],
            }
        )
    return listed
