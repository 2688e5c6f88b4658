"""The masks and keypoints that a run has beside its boxes. A gate on the boxes alone would let those break."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.given import Given
from cocobridge._detection.loading import load_for_result
from cocobridge._detection.result import Result
from cocobridge._model.errors import InputError
from cocobridge._model.findings import Finding
from cocobridge._model.options import SHAPES, IouType


def other_outputs(given: Given, run: Evaluation) -> Iterator[IouType]:
    """Name the outputs that the ground truth has labels for, unless the caller chose one IoU type."""
    for iou_type in run.other_outputs if given.scoring.iou_type is None else ():
        if iou_type in run.benchmark.iou_types and _is_labelled(given, iou_type):
            yield iou_type


def _is_labelled(given: Given, iou_type: IouType) -> bool:
    try:
        gt = given.ground_truth.read(iou_type)
    except InputError:
        return False
    return (gt.masks if SHAPES[iou_type] == "masks" else gt.keypoints) is not None


def with_other_outputs(result: Result, given: Given, run: Evaluation, judged: Collection[str] = ()) -> Result:
    """Score them too, so that a saved result has their metrics. Those that a gate has `judged` must be scored."""
    scored, found = {}, []
    for iou_type in other_outputs(given, run):
        try:
            scored[iou_type] = load_for_result(given.changed({"iou_type": iou_type})).result
        except InputError as error:
            if iou_type in judged:
                raise not_judged(error, iou_type) from error
            message = (
                f"The {SHAPES[iou_type]} beside the boxes are not scored, so no gate can judge them. To score the "
                f"boxes alone, pass --iou-type bbox. The cause: {error.args[0]}"
            )
            found.append(Finding("output-unscored", message, error.fix))
    if not scored and not found:
        return result
    return replace(result, other_outputs=scored, _findings=(*result._findings, *found))


def not_judged(error: InputError, iou_type: IouType) -> InputError:
    """Return the error of a gate that cannot score one of the outputs."""
    context = f"--max-drop judges the {SHAPES[iou_type]} too"
    return error._within(context, "To judge the boxes alone, pass --iou-type bbox.")
