"""Read and check the two inputs that every function starts from."""

from dataclasses import replace
from typing import Any

from cocobridge._benchmarks import BENCHMARKS
from cocobridge._checks.diagnosis import diagnose
from cocobridge._checks.inputs import Inputs, Rereader
from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.given import Given, is_evaluator
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._formats.detections import describe, large_shards, read_predictions, resolve
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.lists import read_sigmas
from cocobridge._formats.io.other_tasks import suggesting_task
from cocobridge._formats.mapping.choice import Mapped, map_predictions
from cocobridge._formats.raw import Predictions
from cocobridge._geometry import geometry_named
from cocobridge._model.advice import either
from cocobridge._model.arrays import keep_freed_memory
from cocobridge._model.collector import collector_paused
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.findings import Finding
from cocobridge._model.keywords import InputKeywords, check_keywords
from cocobridge._model.options import InputOptions
from cocobridge._parallel.spread import both
from cocobridge._runs.paths import sidecar_beside


@collector_paused()
def load(ground_truth: Any, predictions: Any, options: InputOptions, scoring: Scoring | None = None) -> Evaluation:
    """Read, map and diagnose. To score several runs, call `read_ground_truth` once and pass its result each time."""
    keep_freed_memory()
    given = Given(ground_truth, predictions, options, scoring or Scoring(options.iou_type or "bbox"))
    ground_truth, predictions, options, scoring = given.unpacked()
    with suggesting_task("detect", ground_truth, predictions):
        gt, raw = both(lambda: read_ground_truth(ground_truth, options), lambda: read_predictions(predictions, options))
    if options.attributes is not None:
        from cocobridge._formats.annotations.attribute_table import with_attributes

        gt = with_attributes(gt, options.attributes)
    if scoring.benchmark.skips_unknown_images or options.image_labels is not None:
        from cocobridge._formats.annotations.verified import on_known_images

        raw = on_known_images(raw, gt)
    mapped = _mapped(raw, gt, options, scoring)
    detections = resolve(raw, gt, options, mapped)
    geometry = geometry_of(gt, options, scoring)
    geometry.check(gt, detections)
    scored = (gt, detections)
    if options.images == "predicted":
        scored = (gt.on_images(detections.seen), detections.on_images(detections.seen))
    matcher = Matcher(*scored, geometry, floor=min(scoring.iou_threshold, 0.5))
    found = diagnose(Inputs(gt, detections, matcher, options, Rereader(raw, gt, options, mapped)))
    matcher = matcher.prepared(scoring.benchmark.rules(geometry))
    run = Evaluation(matcher, scoring, describe(*scored), (*check_sidecar(predictions, gt, options), *found), options)
    if not options.where:
        return run
    from cocobridge._detection.slices.conditions import narrowed

    return narrowed(run, options.where)


def _mapped(raw: Predictions, gt: GroundTruth, options: InputOptions, scoring: Scoring) -> Mapped:
    """Where a benchmark's own results hold images that its labels lack, a refusal has to name that benchmark."""
    try:
        return map_predictions(raw, gt, options)
    except InputError as error:
        own = [kind.name for kind in BENCHMARKS if kind.skips_unknown_images and kind().suits(gt)]
        if not own or scoring.benchmark.skips_unknown_images:
            raise
        advice = f"Its benchmark leaves out images without labels: pass --rules {own[0]}."
        raise type(error)(f"{error.args[0]} {advice}", fix={"rules": own[0]}) from error


def load_for_result(ground_truth: Any, predictions: Any, options: InputOptions, scoring: Scoring) -> Evaluation:
    """Load a run of which only the result is wanted. Shards past a size are then never held all at once."""
    narrowing = (options.where, options.attributes, options.image_list, options.image_labels)
    plain = (
        all(each is None for each in narrowing) and options.images != "predicted" and not scoring.benchmark.has_own_keys
    )
    if plain and (shards := large_shards(predictions, options)):
        from cocobridge._detection.large.scoring import load_large

        if run := load_large(ground_truth, shards, options, scoring):
            return run
    return load(ground_truth, predictions, options, scoring)


def geometry_of(gt: GroundTruth, options: InputOptions, scoring: Scoring) -> Geometry:
    return geometry_named(scoring.iou_type, gt.sigmas if options.sigmas is None else read_sigmas(options.sigmas))


def check_sidecar(predictions: Any, gt: GroundTruth, options: InputOptions) -> list[Finding]:
    """Saved results hold ids alone, and do not show how those were numbered or which images the model saw."""
    if (path := sidecar_beside(predictions)) is None:
        return []
    from cocobridge._runs.hashes import numbering_hash
    from cocobridge._runs.sidecar import read_sidecar

    try:
        sidecar = read_sidecar(path)[0]
    except InputError:  # The results do not depend on it, and the commands that do will say what is wrong.
        return []
    recorded, covered = sidecar.ground_truth, sidecar.image_ids
    if recorded.numbering not in (None, numbering_hash(gt)):
        message = (
            f"{predictions} was saved for {recorded.path or 'a ground truth'}, whose images or classes are not those "
            f"of {gt.source}, id for id. Score it against that, or convert the framework's output again for this one."
        )
        return [Finding("other-numbering", message)]
    if covered is not None and len(covered) < len(gt.images) and options.images != "predicted":
        message = (
            f"{predictions} was saved for {len(covered):,} of the {len(gt.images):,} images, and the objects in the "
            "others count as missed. `cocobridge runs` scores it on its own images."
        )
        return [Finding("partial-run", message)]
    return []


def load_with_test(
    ground_truth: Any,
    predictions: Any,
    options: InputOptions,
    scoring: Scoring,
    apply: Any,
    changes: InputKeywords | None,
) -> tuple[Evaluation, Evaluation | None]:
    """Read a validation set, and the test set in `apply` with the same options but for `changes`."""
    check_keywords("apply_options", changes or {})
    apply = (apply, None) if is_evaluator(apply) else apply
    if apply is not None and not (isinstance(apply, tuple | list) and len(apply) == 2):
        raise OptionError("apply must be a pair: the test set's ground truth and its predictions.")
    if changes and apply is None:
        raise OptionError("Options are given for a test set, but no test set. Give one with --apply.")
    validation = load(ground_truth, predictions, options, scoring)
    try:
        return validation, None if apply is None else load(
            apply[0], apply[1], replace(options, **changes or {}), scoring
        )
    except InputError as error:
        how = either(flags="--set test:OPTION=VALUE", keywords="apply_options")
        shared = f"(It gets the validation set's options; to change one: {how}.)"
        raise error._within("Test set", shared if error.fix else "") from error
