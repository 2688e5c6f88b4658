"""Try the catalogue's repairs on a sample, and propose the one that fits clearly better than the input as given."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cocobridge._core.advice import advise
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._geometry.bbox import Boxes, box_iou
from cocobridge._tasks.detection.checks.catalogue import candidates
from cocobridge._tasks.detection.checks.sample import Sample, Trial, mask_sample

_GAIN = 1.5
"""How many times better a repair has to fit."""


def check_shapes(sample: Sample) -> tuple[Candidate | None, Finding | None]:
    """Judge by the shapes that are scored, and then by the boxes, where those play a part or tell something."""
    geometry = sample.inputs.matcher.geometry
    views: list[tuple[Sample, Geometry]] = [(sample, Boxes())]
    if geometry.shape == "masks":
        views = [(mask_sample(sample.inputs), geometry)]
    elif geometry.shape != "boxes":
        views.insert(0, (sample, geometry))
    for part, judge in views:
        best = _best_repair(part, judge)
        if best and (warning := _proposal(part, judge, best)):
            return best, warning
    return None, None if geometry.shape == "boxes" else _boxes_alone(*views[0])


def check_chance(sample: Sample) -> Finding | None:
    """Set the predictions against the objects of other images. Whatever the cause, they should fit those worse."""
    given, geometry = sample.given, Boxes()
    if given is None or len(sample.images) < 5 or len(sample.gt) < 20:
        return None
    found = int(np.count_nonzero(sample.locate(given, sample.gt, geometry).iou))
    if 4 * found > len(sample.gt):  # With a fixed camera, a good model fits the other images as well.
        return None
    if found > (luck := _luck(sample, given, sample.gt, geometry)) + 3 * math.sqrt(luck + 1):
        return None
    message = (
        f"Whatever their class, the boxes in {given.source} find {found:,} of {len(sample.gt):,} objects that were "
        f"looked at, and {luck:,} if they are put on other images. So the result is no better than chance. Unless the "
        "model is untrained, check the unit, layout and frame of the boxes, and which image each belongs to."
    )
    return Finding("at-chance", message)


def _best_repair(sample: Sample, geometry: Geometry) -> Candidate | None:
    given = sample.given
    if given is None or not len(given):
        return None
    now = sample.locate(given, sample.gt, geometry)
    if _GAIN * now.fit > now.best_possible:
        return None
    best, best_fit = None, 0.0
    lost = 2 * int(np.count_nonzero(now.iou)) < len(now.iou)
    for candidate in candidates(sample, given, geometry, lost=lost):
        gt, found = sample.repaired(candidate)
        if found is not None:
            trial = sample.locate(found, gt, geometry)
            # Earlier ones are more usual, and keep their place against one without evidence that is barely better.
            ahead = trial.fit > best_fit * (1.0 if candidate.enough == 1 else 1.03)
            if best and best.estimated and candidate.alter:  # A frame fitted to these objects can mimic an exact cause.
                ahead = trial.fit > best_fit / 1.03
            if ahead and _is_convincing(candidate, now, trial, partial(_luck, sample, found, gt, geometry)):
                best, best_fit = candidate, trial.fit
    return best


def _is_convincing(candidate: Candidate, now: Trial, trial: Trial, luck: Callable[[], int]) -> bool:
    """Say whether a repair fits better than luck or a weak model could explain."""
    better, worse = np.sum(trial.iou > now.iou + 0.1), np.sum(now.iou > trial.iou + 0.1)
    if trial.fit < _GAIN * now.fit or better <= 3 * worse:
        return False
    if candidate.enough is not None and better >= candidate.enough:
        return True
    tight = np.sum((trial.iou >= 0.9) & (now.iou < 0.5))
    if tight >= max(min(3, len(trial.iou)), 2 * candidate.estimated) and trial.ap50 >= 0.5:
        return True
    return bool((better >= 8 and trial.ap50 - now.ap50 >= 0.3) or better >= 12 + 3 * luck())


def _luck(sample: Sample, found: Detections, gt: GroundTruth, geometry: Geometry) -> int:
    """Count the objects that the detections of other images find."""
    neighbour = np.arange(len(gt.images))
    neighbour[sample.images] = np.roll(sample.images, 1)
    return int(np.count_nonzero(sample.locate(replace(found, image=neighbour[found.image]), gt, geometry).iou))


def _proposal(sample: Sample, geometry: Geometry, best: Candidate) -> Finding | None:
    """Score the sample as the command would. A repair that lowers that is not proposed."""
    before, after = sample.scored(), sample.scored(best)
    if after.ap50 < before.ap50 and geometry.shape != sample.inputs.options.shape:
        return None
    effect = sample.effect(before, after)
    if np.count_nonzero(after.iou) <= 1.2 * np.count_nonzero(before.iou):
        (gt, found), given = sample.repaired(best), sample.given
        assert found is not None
        assert given is not None
        then, now = (np.sum(sample.locate(*each, geometry).iou >= 0.75) for each in ((found, gt), (given, sample.gt)))
        effect = f"Read so, they fit {counted(int(then), 'object')} closely instead of {now}."
    closely = np.count_nonzero(after.iou >= 0.75) >= len(after.iou) / 2
    by_luck = best.is_one_number and len(after.iou) < (3 if closely else 20)
    return Finding(best.code, f"{best.finding}. {effect} {best.remedy or advise(best.fix)}", best.fix, by_luck)


def _boxes_alone(sample: Sample, geometry: Geometry) -> Finding | None:
    if sample.given is None:
        return None
    scorable = ~geometry.unscorable(sample.gt)
    by_box, by_shape = (
        np.count_nonzero(sample.locate(sample.given, sample.gt, each).iou[scorable]) for each in (Boxes(), geometry)
    )
    if by_box < max(3, scorable.sum() / 5) or 5 * by_shape > by_box - 3:
        return None
    found = (
        f"The boxes in {sample.given.source} match, but the {geometry.shape} do not: of {scorable.sum():,} objects, "
        f"the boxes find {by_box:,} and the {geometry.shape} {by_shape:,}."
    )
    if geometry.shape == "masks" and (cause := _invalid_polygons(sample.gt) or _invalid_polygons(sample.given)):
        return Finding("invalid-polygons", f"{found} {cause}")
    advice = f"No known repair helps. Unless the model is that weak, draw some {geometry.shape} of both sides."
    return Finding("only-boxes-match", f"{found} {advice}")


def _invalid_polygons(side: GroundTruth | Detections) -> str | None:
    """Say what is wrong with a side whose polygons mostly contradict its own boxes."""
    shapes = () if side.masks is None else side.masks.shapes
    drawn = {
        row: np.concatenate(each).reshape(-1, 2) for row, each in enumerate(shapes) if isinstance(each, list) and each
    }
    if not drawn:
        return None
    boxes = side.boxes_xywh[list(drawn)]
    around = np.array([[*points.min(axis=0), *np.ptp(points, axis=0)] for points in drawn.values()])
    if np.mean(box_iou(around, boxes, np.zeros(len(boxes), dtype=bool)) < 0.25) > 0.5:
        return (
            f"The polygons in {side.source} lie outside their own boxes. Give them as x1, y1, x2, y2, ... in pixels of "
            "the whole image."
        )
    if np.mean([len(points) for points in drawn.values()] > np.maximum(boxes[:, 2:].prod(axis=1) / 3, 50)) > 0.5:
        return (
            f"The polygons in {side.source} seem to list every pixel of their mask. Give its outline, or run lengths."
        )
    return None
