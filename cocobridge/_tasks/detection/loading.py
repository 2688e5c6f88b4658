"""Read and check the two inputs that every function starts from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._core.advice import as_arguments, as_overrides, either, flag
from cocobridge._core.arrays import keep_freed_memory
from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import GroundTruth
from cocobridge._core.declaration import check_keywords
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Finding, naming_every_fault, settle
from cocobridge._core.keywords import InputKeywords
from cocobridge._core.options import InputOptions
from cocobridge._core.task import is_evaluator
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._geometry import geometry_named
from cocobridge._io.detections import describe, resolve
from cocobridge._io.mapping.choice import map_predictions
from cocobridge._io.mapping.images import UnknownImagesError
from cocobridge._io.raw import Predictions
from cocobridge._runs.paths import sidecar_beside
from cocobridge._tasks.detection.benchmarks import owners_of, suspicions
from cocobridge._tasks.detection.checks.diagnosis import diagnose
from cocobridge._tasks.detection.checks.inputs import Inputs, Rereader
from cocobridge._tasks.detection.checks.readings import as_meant, merge_spellings, score_scale, without_repeats
from cocobridge._tasks.detection.checks.sidecars import Recorded
from cocobridge._tasks.detection.choices import in_order_of_classes
from cocobridge._tasks.detection.defaults import (
    choose_iou_type,
    choose_rules,
    choose_sigmas,
    lift_cap,
    with_faults_kept,
    with_own_names,
)
from cocobridge._tasks.detection.evaluation import Evaluation, Scoring
from cocobridge._tasks.detection.given import Given

if TYPE_CHECKING:
    from cocobridge._core.slices import Field


def load(ground_truth: Any, predictions: Any, options: InputOptions, scoring: Scoring) -> Evaluation:
    """Read, map and check a run, or raise an `InputError` with the options that would fix it."""
    return load_given(Given(ground_truth, predictions, options, scoring).unpacked())


@collector_paused()
def load_given(given: Given) -> Evaluation:
    keep_freed_memory()
    run = naming_every_fault(lambda fix: _load(given.changed(fix)))
    if not given.options.where:
        return run
    from cocobridge._core.conditions import narrowed

    def in_whole(name: str) -> "Field":
        gt, *_ = prepared_truth(given, given.read()[0])
        gt = run.scoring.choices.merged(*merge_spellings(gt, given.options))[0]
        nothing = run.predictions.take(np.empty(0, np.int64))
        return replace(run, matcher=Matcher(gt, nothing, run.geometry)).field_named(name)

    is_part = given.images is not None or given.options.images == "predicted"
    return narrowed(run, given.options.where, in_whole if is_part else None)


def _load(given: Given) -> Evaluation:
    gt, raw = given.read()
    chosen, notes = choose_iou_type(given, gt, raw)
    if chosen is not given:
        gt, raw = chosen.read()
    run, found = _checked(chosen, gt, raw)
    if layout := _decisive_layout(raw, found, chosen):
        chosen, notes = chosen.changed(layout.fix), [*notes, layout]
        run, found = _checked(chosen, gt, raw)
    said = {"rotated-boxes"} if {"rotated-boxes", "one-side-rotated"} & {each.code for each in notes} else set()
    found = [*notes, *(each for each in found if each.code not in said)]
    return replace(run, input_findings=settled(found, chosen, run))


def settled(found: Sequence[Finding], given: Given, run: Evaluation) -> tuple[Finding, ...]:
    """Leave out what does not hold under the run's rules, and stop if need be."""
    found = run.benchmark.applicable_findings(found, run.rules)
    kept = {*with_faults_kept(given.options, run.scoring).allow} - {*given.options.allow}
    found = [each.as_warning() if each.code in kept and each.outcome == "stop" else each for each in found]
    return tuple(settle(found, given.options.allow, given.stated()))


def prepared_truth(given: Given, gt: GroundTruth) -> tuple[GroundTruth, InputOptions, Scoring, Geometry]:
    """Do all that depends on the ground truth alone, so that any two runs on it are scored alike."""
    scoring, notes = choose_rules(gt, given.options, given.scoring)
    options = with_faults_kept(given.options, scoring)
    if options.attributes is not None:
        from cocobridge._io.annotations.attribute_table import with_attributes

        gt = with_attributes(gt, options.attributes)
    gt, sigmas = scoring.benchmark.with_own_classes(gt), choose_sigmas(gt, options, scoring)
    count = 0 if gt.keypoints is None else gt.keypoints.shape[1]
    if sigmas is None and count and scoring.geometry_name == "keypoints":
        from cocobridge._geometry.keypoints import COCO_SIGMAS

        sigmas = None if count == len(COCO_SIGMAS) else scoring.benchmark.report_format.default_sigmas(count)
        message = (
            f"No sigmas are given, so each of the {count} keypoints gets the default sigma of these rules, 1/{count}."
        )
        notes = [*notes, *([] if sigmas is None else [Finding("default-sigmas", message)])]
    geometry = geometry_named(scoring.geometry_name, sigmas)
    gt = as_meant(replace(gt, findings=(*notes, *gt.findings)), options, geometry)
    return gt, options, scoring, geometry


def _checked(given: Given, written: GroundTruth, raw: Predictions) -> tuple[Evaluation, list[Finding]]:
    gt, options, scoring, geometry = prepared_truth(given, written)
    raw = with_own_names(on_scored_images(raw, gt, options, scoring), gt, options, scoring)
    options, on_scores = score_scale(raw, options, scoring.score_threshold)
    mapping, listed = scoring.choices.reading(gt.classes, options), gt.classes
    try:
        mapped = map_predictions(raw, gt, mapping)
    except UnknownImagesError as error:
        lenient = [each for each in owners_of(gt) if each.skips_unknown_images]
        if error.fix or not lenient or scoring.as_given != "nothing":  # `convert` and `diff` take no rules.
            raise
        fix = {"rules": lenient[0].name}
        advice = f"The rules of this data set ignore such images. To score by them, pass {as_arguments(fix)}."
        raise InputError(f"{error._text} {advice}", code=error.code, fix=fix) from error
    if scoring.choices.class_agnostic:
        mapped = mapped._replace(findings=[each for each in mapped.findings if each.code != "ambiguous-classes"])
    gt, merged = scoring.choices.merged(*merge_spellings(gt, options))
    reader = Rereader(raw, listed, mapping, mapped.merged(merged), merged)
    detections = without_repeats(resolve(raw, gt, options, reader.mapped), gt, options)
    sidecar = recorded_for(given.predictions if given.saved_as is None else given.saved_as, written)
    recorded, stale = (None, [sidecar]) if isinstance(sidecar, Finding) else (sidecar, [])
    if recorded:
        detections = replace(detections, seen=recorded.covered(gt, detections.seen))
    geometry.check(gt, detections)
    images = detections.seen if given.images is None and options.images == "predicted" else given.images
    scored = (gt, detections) if images is None else (gt.on_images(images), detections.on_images(images))
    matcher = Matcher(*scored, geometry, floor=min(scoring.iou_threshold, 0.5))
    inputs = Inputs(gt, detections, matcher, options, reader, images, lambda: given.ground_truth.read(None))
    found = diagnose(inputs, recorded)
    if scoring.choices.class_agnostic:
        matcher = in_order_of_classes(matcher, written, mapped.labels[raw.classes.index])
    run = Evaluation(
        matcher.prepared(scoring.benchmark.rules(geometry)),
        lift_cap(gt, options, scoring, geometry),
        describe(*scored),
        options=given.options,
        other_outputs=raw.outputs_beside_boxes if geometry.shape == "boxes" else (),
    )
    return run, [*found, *stale, *on_scores, *suspicions(matcher, scoring.benchmark)]


def on_scored_images(raw: Predictions, gt: GroundTruth, options: InputOptions, scoring: Scoring) -> Predictions:
    """Leave out the images that the ground truth lacks, where the rules ignore them."""
    if not scoring.benchmark.skips_unknown_images and options.image_labels is None:
        return raw
    from cocobridge._io.annotations.verified import on_known_images

    return on_known_images(raw, gt)


def _decisive_layout(raw: Predictions, found: Sequence[Finding], given: Given) -> Finding | None:
    """Where the format does not say how its boxes are laid out, the layout that clearly fits is the one meant."""
    for each in found:
        is_open = raw.layout_is_open and not each.fix.keys() & given.stated() and each.code not in given.options.allow
        if is_open and each.code in ("box-format", "relative-boxes"):
            message = (
                f"{raw.source} does not say how its boxes are laid out. They are read as if you had passed "
                f"{as_arguments(each.fix)}, which fits the objects far better than the default layout."
            )
            return Finding("reading-chosen", message, each.fix)
    return None


def recorded_for(predictions: Any, gt: GroundTruth) -> Recorded | Finding | None:
    """Read the sidecar beside the predictions, if there is one. One that belongs to other results gives a warning."""
    if sidecar_beside(predictions) is None:
        return None
    from cocobridge._runs.hashes import numbering_hash
    from cocobridge._runs.sidecar import sidecar_of

    try:
        sidecar = sidecar_of(predictions)
    except InputError as error:  # The results do not depend on it, and the commands that do will say what is wrong.
        return Finding("predictions-changed", error._text) if error.code == "predictions-changed" else None
    assert sidecar is not None
    truth = sidecar.ground_truth
    return Recorded(predictions, truth.path, truth.numbering in (None, numbering_hash(gt)), sidecar.image_ids)


def load_with_test(
    ground_truth: Any,
    predictions: Any,
    options: InputOptions,
    scoring: Scoring,
    apply: Any,
    changes: InputKeywords | None,
) -> tuple[Evaluation, Evaluation | None]:
    """Read a validation set, and the test set in `apply` with the same options but for `changes`."""
    check_keywords("apply_options", changes or {}, InputOptions.declared())
    apply = (apply, None) if is_evaluator(apply) else apply
    if apply is not None and not (isinstance(apply, tuple | list) and len(apply) == 2):
        raise OptionError("apply must be a pair: the test set's ground truth and its predictions.")
    if changes and apply is None:
        raise OptionError(f"Options are given for a test set, but there is no test set. Give one with {flag('apply')}.")
    validation = load(ground_truth, predictions, options, scoring)
    try:
        return validation, None if apply is None else load(
            apply[0], apply[1], replace(options, **changes or {}), scoring
        )
    except InputError as error:
        if not error.fix:
            raise error._within("Test set") from error
        fix = {"apply_options": {**(changes or {}), **error.fix}}
        how = either(flags=as_overrides("test", error.fix), keywords=as_arguments(fix))
        message = (
            f"Test set: {error._text} The test set is read with the validation set's options. To change them only for "
            f"the test set, pass {how}."
        )
        raise type(error)(message, code=error.code, fix=fix) from error
