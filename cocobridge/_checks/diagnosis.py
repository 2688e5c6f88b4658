"""Run every check that does not depend on how the input will be scored."""

from cocobridge._checks.boxes import check_boxes, check_shared_layout
from cocobridge._checks.case import Case, Sample
from cocobridge._checks.classes import check_classes
from cocobridge._checks.coverage import check_partial, check_repeats
from cocobridge._checks.images import check_numbering
from cocobridge._checks.values import check_values
from cocobridge._engine.verdicts import judge
from cocobridge._model.errors import InputWarning

_SAMPLE_OBJECTS = 300


def diagnose(case: Case) -> list[InputWarning]:
    """Return the readers' warnings and the checks', the gravest first, without those that another one explains."""
    found: list[InputWarning | None] = []
    if len(case.gt) and len(case.reader.score):
        judge(case.matcher, 0.5)  # Input that is past a limit is refused before other readings of it are tried.
        shared = check_shared_layout(case.gt, case.detections)
        sample = Sample(case, _SAMPLE_OBJECTS)
        # Boxes play no part in matching masks.
        reading, boxes = (not shared and case.options.shape != "masks" and check_boxes(sample)) or (None, None)
        placed = shared or boxes or check_numbering(sample)
        base = {} if reading is None or reading.code == "ground-truth-boxes" else reading.fix
        found = [placed, check_classes(case, base), check_repeats(case), check_partial(case)]
    warnings = [*filter(None, found), *case.gt.warnings, *case.detections.warnings, *check_values(case)]
    codes = {warning.code for warning in warnings}
    explained = {"unknown-class"} if codes & {"class-numbering", "class-mapping"} else set()
    explained |= {"object-areas"} if "ground-truth-boxes" in codes else set()
    return [warning for warning in warnings if warning.code not in explained]
