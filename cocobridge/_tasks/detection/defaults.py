"""Choose what the caller left open from what the files hold: the IoU type, the rules, and the cap on detections."""

from dataclasses import replace

import numpy as np

from cocobridge._core.advice import as_arguments, flag
from cocobridge._core.arrays import Floats
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, IouType
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.ranking import group_of
from cocobridge._io.files.lists import read_sigmas
from cocobridge._io.mapping.classes import class_map_pairs
from cocobridge._io.raw import Keys, Predictions
from cocobridge._io.shapes.rotated import holds_rotated_boxes
from cocobridge._tasks.detection.benchmarks import BENCHMARKS, owners_of
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.given import Given

OF_THE_TRUTH = ("ignore-flag", "object-areas", "class-spellings")
"""The notes that correct the ground truth as it is read."""
ON_THE_RULES = (*OF_THE_TRUTH, "coco-rules", "other-benchmark", "no-negative-classes", "difficult-flag")
"""The findings that only matter where metrics are computed."""
_CONTRADICTIONS = (
    *("wrong-areas", "only-crowds", "mismatched-ids", "keypoints-at-origin", "keypoints-without-area"),
    *("repeated-objects", "polygon-holes"),
)
_LEFT_AS_GIVEN = {
    "nothing": (),
    "ground truth": (*OF_THE_TRUTH, *_CONTRADICTIONS, "voc-one-pixel", "no-negative-classes"),
    "both": (*OF_THE_TRUTH, *_CONTRADICTIONS, "repeated-detections"),
}
_OWN_RULES = {
    "mot": "MOTChallenge's distractor classes and tracking metrics",
    "dota": f"DOTA's 11-point AP50 ({flag(rules='dota')})",
}
"""For a ground truth format that no benchmark `owns`: the rules behind the metrics that its authors publish."""


def with_faults_kept(options: InputOptions, scoring: Scoring) -> InputOptions:
    """Allow the codes whose repair or stop would hide a framework's own number, or a fault in the labels."""
    kept = "both" if scoring.rules is not None and scoring.benchmark.is_a_program else scoring.as_given
    return replace(options, allow=(*options.allow, *_LEFT_AS_GIVEN[kept], *scoring.benchmark.inapplicable_codes))


def choose_iou_type(given: Given, gt: GroundTruth, raw: Predictions) -> tuple[Given, list[Finding]]:
    """Score what the ground truth's benchmark scores, or rotated boxes, if both sides have those shapes.

    `gt` and `raw` were read for upright boxes.
    """
    rotated = [gt.rotated, holds_rotated_boxes(raw)]
    is_open = given.scoring.iou_type is None and given.options.iou_type == "bbox"
    iou_type = claimed_iou_type(gt, given.scoring) if is_open else None
    if iou_type and (iou_type in raw.outputs_beside_boxes or raw.format == gt.format):
        return given.changed({"iou_type": iou_type}), []
    if not (is_open and any(rotated)) or "rotated-boxes" in given.options.allow:
        return given, []
    if "obb" not in given.scoring.benchmark.iou_types:
        return given, []
    as_rotated = given.changed({"iou_type": "obb"})
    if all(rotated) or _has_rotated_polygons(as_rotated):
        message = (
            f"{gt.source} and {raw.source} hold rotated boxes, so rotated boxes are scored. To score the axis-aligned "
            f"boxes around them, pass {flag(iou_type='bbox')}."
        )
        return as_rotated, [Finding("rotated-boxes", message)]
    one, other = (gt.source, raw.source) if gt.rotated else (raw.source, gt.source)
    message = f"{one} holds rotated boxes and {other} does not, so the axis-aligned boxes around them are scored."
    return given, [Finding("one-side-rotated", message)]


def claimed_iou_type(gt: GroundTruth, scoring: Scoring) -> IouType | None:
    """Return the IoU type of a benchmark that claims its own ground truth, if the caller has left the choice open."""
    claimed = (each.iou_types[0] for each in owners_of(gt) if each.evidence_for_default(gt))
    return next((each for each in claimed if scoring.iou_type is None and each in scoring.benchmark.iou_types), None)


def _has_rotated_polygons(given: Given) -> bool:
    """A COCO file may hold rotated boxes as polygons, which are not read for upright boxes."""
    try:
        gt, raw = given.read()
    except InputError:  # They are masks.
        return False
    return gt.rotated and holds_rotated_boxes(raw)


def choose_rules(gt: GroundTruth, options: InputOptions, scoring: Scoring) -> tuple[Scoring, list[Finding]]:
    """Use the rules of the benchmark that the ground truth belongs to, or COCO's rules if there is none."""
    found = list(_on_conventions(gt, scoring))
    for benchmark in (kind() for kind in BENCHMARKS if scoring.geometry_name in kind.iou_types):
        if benchmark.family == scoring.benchmark.family or not (evidence := benchmark.evidence_for_default(gt)):
            continue
        if scoring.rules is not None or "other-benchmark" in options.allow:
            # The other rules are valid for these files, and `found` already mentions the benchmark's own.
            if benchmark.differs_in:
                break
            message = (
                f"{gt.source} {evidence} These rules count detections of the other classes as false positives, which "
                f"lowers AP. Pass {flag(rules=benchmark.name)}."
            )
            return scoring, [*found, Finding("other-benchmark", message, {"rules": benchmark.name}).as_warning()]
        message = (
            f"{gt.source} {evidence} It is scored with the rules {benchmark.name!r}. To use COCO's rules, pass "
            f"{flag(rules='coco')}."
        )
        return replace(scoring, rules=benchmark.name), [
            Finding("other-benchmark", message),
            *benchmark.check_ground_truth(gt),
        ]
    return scoring, [*found, *(each.as_warning() for each in scoring.benchmark.check_ground_truth(gt))]


def _on_conventions(gt: GroundTruth, scoring: Scoring) -> list[Finding]:
    found = []
    owner = next(iter(owners_of(gt)), None)
    if scoring.benchmark.name == "coco" and (owner or gt.format in _OWN_RULES):
        used = _OWN_RULES[gt.format] if owner is None else f"{owner.differs_in}: pass {_flags_for(owner, scoring)}"
        message = (
            f"{gt.source} is scored with COCO's rules, so the metrics differ from those that its benchmark publishes. "
            f"The published metrics use {used}."
        )
        found.append(Finding("coco-rules", message))
    # The reader of COCO files has a note of its own.
    says_so = owner is not None or gt.format in (*_OWN_RULES.keys() - {"dota"}, "coco")
    if not says_so and (count := int(np.sum(gt.difficult & ~gt.crowd))):
        message = f"{gt.source} has {counted(count, 'object')} marked 'difficult'. As in VOC, those are ignored."
        found.append(Finding("difficult-flag", message))
    return found


def _flags_for(benchmark: Benchmark, scoring: Scoring) -> str:
    shape = {} if scoring.geometry_name in benchmark.iou_types else {"iou_type": benchmark.iou_types[0]}
    return as_arguments({"rules": benchmark.name, **shape})


def choose_sigmas(gt: GroundTruth, options: InputOptions, scoring: Scoring) -> Floats | None:
    """Use the caller's sigmas, or else the data set's, or else those of the benchmark of the rules or the files."""
    if options.sigmas is not None:
        return read_sigmas(options.sigmas)
    if gt.sigmas is not None:
        return gt.sigmas
    return next((np.array(each.sigmas) for each in (scoring.benchmark, *owners_of(gt)) if each.sigmas), None)


def with_own_names(raw: Predictions, gt: GroundTruth, options: InputOptions, scoring: Scoring) -> Predictions:
    """Follow the benchmark's other names for its classes, unless the caller says what a name or a number means."""
    mapped = {str(old).casefold() for old in class_map_pairs(options.class_map)}
    are_numbers_open = options.labels is None and options.names is None
    renamed = {
        old: new
        for old, new in scoring.benchmark.other_names(gt, raw.format).items()
        if str(old) not in mapped and (are_numbers_open or isinstance(old, str))
    }
    if not renamed:
        return raw
    keys = [renamed.get(key.casefold() if isinstance(key, str) else key, key) for key in raw.classes.values]
    slots = Keys.of(keys)
    names = raw.names and {number: str(renamed.get(name.casefold(), name)) for number, name in raw.names.items()}
    return replace(raw, classes=Keys(slots.values, slots.index[raw.classes.index]), names=names)


def lift_cap(gt: GroundTruth, options: InputOptions, scoring: Scoring, geometry: Geometry) -> Scoring:
    """Remove COCO's detection cap if it would keep even a perfect model from finding every object."""
    if scoring.rules is not None or scoring.max_dets is not None or "dense-scenes" in options.allow:
        return scoring
    cap = scoring.benchmark.rules(geometry).cap
    if np.bincount(gt.image).max(initial=0) <= cap:
        return scoring
    groups = group_of(gt, gt)[~gt.crowd & ~gt.difficult & ~geometry.unscorable(gt)]
    most = int(np.unique(groups, return_counts=True)[1].max(initial=0))
    return replace(scoring, densest=most) if most > cap else scoring
