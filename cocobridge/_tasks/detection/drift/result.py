"""What `drift` needs of detection: the pairs that count, with their boxes and overlaps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, keep_freed_memory
from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import Detections
from cocobridge._core.drift import Pairing, named_errors
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding, settle
from cocobridge._core.options import SHAPES, InputOptions, IouType
from cocobridge._core.parallel.mapping import run_concurrently
from cocobridge._core.shapes.corners import corners, tilted
from cocobridge._core.tables import Table
from cocobridge._core.task import is_evaluator
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.operating_point import thresholds_by_label, unused_thresholds
from cocobridge._geometry import geometry_named
from cocobridge._io.files.lists import read_sigmas
from cocobridge._io.ground_truth import read_ground_truth
from cocobridge._tasks.detection.drift.causes import causes
from cocobridge._tasks.detection.drift.pairing import overlaps, pair
from cocobridge._tasks.detection.drift.sides import PASS_GROUND_TRUTH, Sides, placed, read_side
from cocobridge._tasks.detection.evaluation import Scoring


@collector_paused()
def pair_detections(truth: Any, given: Sequence[Any], options: Sequence[InputOptions], scoring: Scoring) -> Pairing:
    keep_freed_memory()
    sides, findings = _read(truth, given, options, scoring)
    boxes, outputs, lost, notes = _outputs(sides, options[0])
    if boxes.name == "obb":
        sides = sides._replace(
            old=replace(sides.old, corners=corners(sides.old)), new=replace(sides.new, corners=corners(sides.new))
        )
    frame, old, new = sides[:3]
    thresholds = thresholds_by_label(scoring.score_threshold, frame.classes)
    old_counts, new_counts = (
        each.reaching(thresholds) | (not scored) for each, scored in zip((old, new), sides.has_scores, strict=True)
    )
    pairs = pair(frame, old, new, boxes, scoring.iou_threshold)
    named = list(causes(sides, pairs, (np.flatnonzero(old_counts), np.flatnonzero(new_counts)), boxes))
    if sides.numbers_are_open and (moved := [each for each in named if each.code == "classes-renumbered"]):
        message = (
            f"{old.source} and {new.source} are in formats that may number classes differently. {moved[0].message} "
            f"{PASS_GROUND_TRUTH}, or say what each side's numbers mean with {flag('names', 'FILE')}."
        )
        findings.append(Finding("ambiguous-classes", message))
    lone_old, lone_new = pairs.alone(old, new)
    only_old, only_new = lone_old[old_counts[lone_old]], lone_new[new_counts[lone_new]]
    pairs = pairs.take(old_counts[pairs.old] | new_counts[pairs.new])
    old_rows = np.concatenate([pairs.old, only_old, np.full(len(only_new), -1)])
    new_rows = np.concatenate([pairs.new, np.full(len(only_old), -1), only_new])
    by_output = {boxes.name: pairs.iou} | {each.name: overlaps(frame, old, new, pairs, each) for each in outputs}
    by_output = {name: np.append(each, np.full(len(old_rows) - len(each), np.nan)) for name, each in by_output.items()}
    rows = (old_rows, new_rows)
    scores = [
        np.append(each.score if scored else each.score * np.nan, np.nan)[own]
        for each, scored, own in zip((old, new), sides.has_scores, rows, strict=True)
    ]
    findings += [*notes, *unused_thresholds(scoring.score_threshold, frame.classes)]
    return Pairing(
        images=frame.images,
        classes=frame.classes,
        image=np.concatenate([old.image[pairs.old], old.image[only_old], new.image[only_new]]),
        labels=np.array([np.append(each.label, -1)[own] for each, own in zip((old, new), rows, strict=True)]),
        scores=np.array(scores),
        iou=np.min(list(by_output.values()), axis=0),
        columns={f"{name}_iou": each for name, each in by_output.items() if outputs} | _boxes(sides, rows),
        values={
            "input": [
                _describe(name, each, scored)
                for (name, each), scored in zip(_named(sides), sides.has_scores, strict=True)
            ],
            "outputs": list(by_output),
            "score_threshold": dict(threshold)
            if isinstance(threshold := scoring.score_threshold, Mapping)
            else threshold,
            "iou_threshold": scoring.iou_threshold,
            "detections": {"old": len(old), "new": len(new)},
            "below_threshold": {"only_old": len(lone_old) - len(only_old), "only_new": len(lone_new) - len(only_new)},
        },
        compared=old.seen | new.seen,
        causes=named,
        findings=settle(findings, options[0].allow),
        lost=lost,
        detections=(frame, old, new, *rows),
    )


def _named(sides: Sides) -> list[tuple[str, Detections]]:
    return [("old", sides.old), ("new", sides.new)]


def _read(
    truth: Any, given: Sequence[Any], options: Sequence[InputOptions], scoring: Scoring
) -> tuple[Sides, list[Finding]]:
    def read(side: int) -> Any:
        with named_errors(side):
            return read_side(given[side], options[side])

    both = run_concurrently(lambda: read(0), lambda: read(1))
    truth = next(filter(is_evaluator, given), None) if truth is None else truth
    gt = None if truth is None else read_ground_truth(truth, replace(options[0], iou_type="bbox", letterbox=None))
    sides, findings = placed(both, gt, scoring.score_threshold)
    if options[0].images == "predicted":
        common = sides.old.seen & sides.new.seen
        old, new = sides.old.on_images(common), sides.new.on_images(common)
        sides = sides._replace(frame=sides.frame.on_images(common), old=old, new=new)
    return sides, findings


def _outputs(sides: Sides, options: InputOptions) -> tuple[Geometry, list[Geometry], tuple[str, ...], list[Finding]]:
    """Return what pairs the detections, what else is compared, and what only the old side has."""
    frame, old, new = sides[:3]
    asked, findings = options.iou_type, []
    held: list[dict[IouType, bool]] = [
        {
            "obb": each.corners is not None and bool(tilted(each.corners).any()),
            "segm": each.masks is not None,
            "keypoints": each.keypoints is not None,
        }
        for each in (old, new)
    ]
    shared = [asked] if asked else [name for name in held[0] if held[0][name] and held[1][name]]
    one_sided = (
        [] if asked or not (len(old) and len(new)) else [name for name in held[0] if held[0][name] != held[1][name]]
    )
    for name in one_sided:
        has, lacks = (each.source for each in ((old, new) if held[0][name] else (new, old)))
        message = (
            f"{has} has {SHAPES[name]} and {lacks} has none, so they are not compared. To compare only the boxes, pass "
            f"{flag(iou_type='bbox')}."
        )
        findings.append(Finding("output-not-judged", message, {"iou_type": "bbox"}))
    sigmas = None
    if "keypoints" in shared and old.keypoints is not None and new.keypoints is not None and len(old) and len(new):
        sigmas = frame.sigmas if options.sigmas is None else read_sigmas(options.sigmas)
        sigmas = _sigmas(old, new, old.keypoints.shape[1], new.keypoints.shape[1], sigmas, findings)
    others = [geometry_named(name, sigmas) for name in shared if name not in ("bbox", "obb") and len(old) and len(new)]
    lost = tuple(SHAPES[name] for name in one_sided if held[0][name])
    return geometry_named("obb" if "obb" in shared else "bbox"), others, lost, findings


def _sigmas(
    old: Detections, new: Detections, count: int, new_count: int, given: Floats | None, findings: list[Finding]
) -> Floats:
    from cocobridge._geometry.keypoints import COCO_SIGMAS

    if count != new_count:
        raise InputError(
            f"{old.source} has {counted(count, 'keypoint')} per record, and {new.source} has {new_count}. To compare "
            f"only the boxes, pass {flag(iou_type='bbox')}.",
            fix={"iou_type": "bbox"},
        )
    if given is not None and len(given) != count:
        raise InputError(f"There are {len(given)} sigmas for {counted(count, 'keypoint')}. Correct {flag('sigmas')}.")
    if given is None and count != len(COCO_SIGMAS):
        message = (
            f"The {count} keypoints are not COCO's 17, so each is compared using the mean of COCO's sigmas, "
            f"{COCO_SIGMAS.mean():.3f}. To use other sigmas, pass {flag('sigmas')}."
        )
        findings.append(Finding("sigmas-assumed", message))
        return np.full(count, COCO_SIGMAS.mean())
    return COCO_SIGMAS if given is None else given


def _boxes(sides: Sides, rows: Sequence[Ints]) -> Table:
    table: Table = {}
    for (name, found), own in zip(_named(sides), rows, strict=True):
        boxes, record, has = np.full((len(own), 4), np.nan), own.copy(), own >= 0
        boxes[has], record[has] = found.boxes_xywh[own[has]], found.record[own[has]]
        table |= {f"{name}_{key}": each for key, each in zip(("x", "y", "width", "height"), boxes.T, strict=True)}
        table[f"{name}_record"] = record
    return table


def _describe(name: str, found: Detections, has_scores: bool) -> str:
    what = counted(len(found), "detection" if has_scores else "label")
    return f"{name}: Read {what} in {counted(int(found.seen.sum()), 'image')} as {found.format} ({found.mapping})."
