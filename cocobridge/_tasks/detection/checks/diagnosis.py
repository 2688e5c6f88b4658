"""Run every check that does not depend on how the input will be scored."""

from functools import cache, partial

from cocobridge._core.codes import STOPS
from cocobridge._core.findings import Finding
from cocobridge._core.parallel.mapping import meanwhile
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.checks.classes import check_classes
from cocobridge._tasks.detection.checks.contradictions import check_contradictions
from cocobridge._tasks.detection.checks.coverage import check_partial
from cocobridge._tasks.detection.checks.images import check_chance, check_neighbours, check_numbering
from cocobridge._tasks.detection.checks.inputs import Inputs
from cocobridge._tasks.detection.checks.padding import check_padding_rows
from cocobridge._tasks.detection.checks.repairs import check_shapes
from cocobridge._tasks.detection.checks.sample import Sample
from cocobridge._tasks.detection.checks.sidecars import Recorded
from cocobridge._tasks.detection.checks.truth import check_shared_layout, check_truth
from cocobridge._tasks.detection.checks.values import check_fractions, check_values, check_zeroed

_SAMPLE_OBJECTS = 300
_EXPLAINED_BY = {
    "unknown-class": {"class-numbering", "class-mapping"},
    "small-angles": {"angles"},
    "at-chance": {*STOPS},
    "never-predicted": {*STOPS, "unknown-class"},
    "shifted": {*STOPS},
    "other-box-sizes": {*STOPS},
    "areas-differ": {*STOPS},
    "wrong-areas": {"ground-truth-boxes", "other-boxes"},
    "wrong-sizes": {"ground-truth-boxes", "swapped-sizes"},
    "objects-outside": {"ground-truth-boxes", "swapped-sizes"},
    "only-boxes-match": {
        "inverted-masks",
        "wrong-areas",
        "keypoints-without-area",
        "keypoints-at-origin",
        "zeroed-keypoints",
        "mask-size",
    },
    "partial-predictions": {"partial-run"},
    "images-without-detections": {"partial-run"},
}


def diagnose(inputs: Inputs, recorded: Recorded | None = None) -> list[Finding]:
    """Return the findings of the readers and the checks, most serious first, without those that another explains."""
    found: list[Finding | None] = []
    repair = None
    if len(inputs.gt) and len(inputs.reader.score):
        sample = Sample(inputs, _SAMPLE_OBJECTS)
        shapes = cache(partial(_try_other_shapes, sample, inputs))
        neighbours, chance = cache(partial(check_neighbours, inputs)), cache(partial(check_chance, sample))
        # These run while the workers match the whole, and so must not ask for those matches.
        with meanwhile(lambda: (shapes(), neighbours(), chance())):
            judge(inputs.matcher, 0.5)  # Input that is past a limit is refused here.
        repair, placed = shapes()
        misplaced = check_fractions(inputs) or (placed if repair else None) or neighbours()
        if not misplaced and (not placed or placed.outcome != "stop"):
            misplaced = check_numbering(sample) or placed or chance()
        misplaced = misplaced or placed
        classes = check_classes(sample, repair if repair and repair.truth is None else None)
        if misplaced and classes and classes.outcome != "stop":
            classes = None if misplaced.outcome == "stop" or misplaced.code == classes.code else classes
        found = [misplaced, classes, check_zeroed(sample), *check_contradictions(sample)]
        if (left_out := check_partial(inputs)) and recorded and recorded.image_ids is None:
            left_out = left_out.as_warning()  # The sidecar says that every image was run.
        found += [left_out, *check_padding_rows(sample)]
    findings = [
        *(recorded.check(inputs.gt, inputs.options) if recorded else ()),
        *filter(None, found),
        *inputs.gt.findings,
        *inputs.detections.findings,
        *check_truth(inputs),
        *check_values(inputs, sizes_explained=repair is not None),
    ]
    codes = {each.code for each in findings}
    return [each for each in findings if codes.isdisjoint(_EXPLAINED_BY.get(each.code, ()))]


def _try_other_shapes(sample: Sample, inputs: Inputs) -> tuple[Candidate | None, Finding | None]:
    shared = check_shared_layout(inputs.gt, inputs.detections)
    return (None, shared) if shared else check_shapes(sample)
