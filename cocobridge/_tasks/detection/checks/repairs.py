"""Try the catalogue's repairs on a sample, and propose the one that fits clearly better than the input as given."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cocobridge._core.advice import advise
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._geometry.bbox import Boxes, box_iou
from cocobridge._tasks.detection.checks.alignment import check_alignment
from cocobridge._tasks.detection.checks.catalogue import candidates
from cocobridge._tasks.detection.checks.sample import Sample, Trial, mask_sample

_GAIN = 1.5
"""How many times better a repair has to fit."""


def check_shapes(sample: Sample) -> tuple[Candidate | None, Finding | None]:
    """Look for a repair using the shapes that are scored, and then using their boxes if those can show a fault."""
    geometry = sample.inputs.matcher.geometry
    views: list[tuple[Sample, Geometry]] = [(sample, Boxes())]
    if geometry.shape == "masks":
        views = [(mask_sample(sample.inputs), geometry)]
    elif geometry.shape != "boxes":
        views.insert(0, (sample, geometry))
    for part, judge in views:
        best, fit = _best_repair(part, judge)
        if best and (warning := _proposal(part, judge, best)):
            # A frame or a layout that only happens to help must not be proposed in place of the real cause.
            rival = (
                check_alignment(part, judge, to_beat=(1.04 if best.estimated else 1.15) * fit)
                if judge.shape != "masks"
                else None
            )
            return (None, rival) if rival and rival.outcome == "stop" else (best, warning)
    misaligned = check_alignment(*views[0])
    if geometry.shape == "boxes" or (misaligned and misaligned.outcome == "stop"):
        return None, misaligned
    return None, _boxes_alone(*views[0]) or misaligned


def _best_repair(sample: Sample, geometry: Geometry) -> tuple[Candidate | None, float]:
    given = sample.given
    if given is None or not len(given):
        return None, 0
    now = sample.locate(given, sample.gt, geometry)
    if _GAIN * now.fit > now.best_possible:
        return None, 0
    best, best_fit = None, 0.0
    lost = 2 * int(np.count_nonzero(now.iou)) < len(now.iou)
    for candidate in candidates(sample, given, geometry, lost=lost):
        gt, found = sample.repaired(candidate)
        if found is not None:
            trial = sample.locate(found, gt, geometry)
            # Earlier candidates are more common, so a later one without evidence of its own has to be clearly better.
            ahead = trial.fit > best_fit * (1.0 if candidate.enough == 1 else 1.03)
            if best and best.estimated and candidate.alter:  # A frame fitted to these objects can mimic an exact cause.
                ahead = trial.fit > best_fit / 1.03
            if ahead and _is_convincing(candidate, now, trial, partial(sample.luck, found, gt, geometry)):
                best, best_fit = candidate, trial.fit
    return best, best_fit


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
        effect = f"With that corrected, they fit {counted(int(then), 'object')} closely instead of {now}."
    if best.code == "angles" and not _is_plausible(sample, geometry, best):
        message = (
            f"The rotated boxes in {sample.inputs.detections.source} have the right centres and sizes, but their "
            "angles do not fit in any of the usual conventions. Unless the model is really that weak, draw some true "
            "and predicted boxes to see how they differ."
        )
        return Finding("only-boxes-match", message)
    closely = np.count_nonzero(after.iou >= 0.75) >= len(after.iou) / 2
    by_luck = best.is_one_number and len(after.iou) < (3 if closely else 20)
    return Finding(best.code, f"{best.finding}. {effect} {best.remedy or advise(best.fix)}", best.fix, by_luck)


def _is_plausible(sample: Sample, geometry: Geometry, angles: Candidate) -> bool:
    """With the correct angles, the boxes find most of the objects that they find when angles are ignored."""
    from cocobridge._geometry.obb import without_angles

    gt, found = sample.repaired(angles)
    assert found is not None
    at_most = sample.locate(without_angles(found), without_angles(gt), Boxes()).found
    return 2 * sample.locate(found, gt, geometry).found >= at_most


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
        f"the boxes find {by_box:,} and the {geometry.shape} find {by_shape:,}."
    )
    if geometry.shape == "masks" and (cause := _invalid_polygons(sample.gt) or _invalid_polygons(sample.given)):
        return Finding("invalid-polygons", f"{found} {cause}")
    advice = (
        f"No known repair helps. Unless the model is really that weak, draw some true and predicted {geometry.shape} "
        "to see how they differ."
    )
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
            f"The polygons in {side.source} seem to list every pixel of their mask. Give each mask's outline instead, "
            "or its run-length encoding (RLE)."
        )
    return None
