"""What the integrations share: importing a framework, and scoring validations without ever ending the training."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cocobridge._commands.evaluator import Evaluator, gather_from_all_ranks
from cocobridge._core.errors import InputError, InputNotFoundError, InputWarning, OptionError
from cocobridge._core.findings import emit_warnings
from cocobridge._core.metric import FRACTION
from cocobridge._core.options import SHAPES
from cocobridge._core.result import Result
from cocobridge._geometry import geometry_named
from cocobridge._tasks import make_task
from cocobridge._tasks.detection.result import AVERAGES


@contextmanager
def importing(framework: str, advice: str) -> Iterator[None]:
    """Say what to install, if an import in the block fails for lack of a package."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"cocobridge.integrations.{framework} needs the package {error.name}, which is missing. {advice}"
        raise ModuleNotFoundError(message, name=error.name) from error


class Scorer:
    """An `Evaluator` for each IoU type of a model's output.

    The constructor raises an error for a wrong option or path, unless `lazily` is set. After that, nothing raises one.
    If a validation cannot be scored, the cause is issued as a warning, and the metrics are NaN.
    """

    def __init__(
        self,
        ground_truth: Any,
        iou_types: str | Sequence[str] | None,
        options: Mapping[str, Any],
        *,
        lazily: bool = False,
    ) -> None:
        self._truth, self._options = ground_truth, options
        self._chosen = [iou_types] if isinstance(iou_types, str) else list(iou_types or ())
        self._evaluators: dict[str, Evaluator] = {}
        self._failures: dict[str, str | None] = {}
        """For each IoU type of this validation: what went wrong, if anything did."""
        self.results: dict[str, Result] = {}
        """The results of the latest validation, by IoU type."""
        for iou_type in [] if lazily else self._chosen or ["bbox"]:
            try:
                self._evaluator(iou_type)
            except (OptionError, InputNotFoundError):
                raise
            except InputError as error:  # Some frameworks build their evaluators only after the last iteration.
                _warn(iou_type, _cause(error))

    def update(self, batch: Callable[[str], Mapping[str, Any]], outputs: Sequence[str] = ()) -> None:
        """Add a batch, which has `outputs` beside its boxes.

        `batch` returns the arguments of `Evaluator.update` for an IoU type.
        """
        for iou_type in self._chosen or ["bbox", *outputs]:
            if self._failures.setdefault(iou_type, None) is None:
                try:
                    self._evaluator(iou_type).update(**batch(iou_type))
                except Exception as error:
                    self._failures[iou_type] = _cause(error)

    def finish(self, *, gather: bool = True, scale: float = 1.0) -> dict[str, dict[str, float]]:
        """Score the validation and forget its batches. Return the metrics by IoU type, with fractions times `scale`.

        With `gather`, every rank has to call this. They first agree on what can be scored, so that none waits alone.
        """
        ranks = gather_from_all_ranks(self._failures) if gather else [self._failures]
        self.results, metrics = {}, {}
        for iou_type in dict.fromkeys([*(self._chosen or ["bbox"]), *(name for rank in ranks for name in rank)]):
            if (failure := next(filter(None, (rank.get(iou_type) for rank in ranks)), None)) is None:
                try:
                    self.results[iou_type] = self._evaluator(iou_type).compute(gather=gather)
                except Exception as error:
                    failure = _cause(error)
            if failure is not None:
                _warn(iou_type, failure)
            metrics[iou_type] = self._metrics(iou_type, scale)
        self.reset()
        return metrics

    def reset(self) -> None:
        self._failures = {}
        for evaluator in self._evaluators.values():
            evaluator.reset()

    def _evaluator(self, iou_type: str) -> Evaluator:
        if iou_type not in self._evaluators:
            options = self._options_for(iou_type)
            evaluator = Evaluator(self._truth, task="detect", **options)
            if "iou_type" not in options and is_of_masks(evaluator._reader.settings()["iou_type"]):
                # Cityscapes' ground truth turns an open choice into masks, which must not get the boxes' keys.
                options["iou_type"] = iou_type
                evaluator = Evaluator(self._truth, task="detect", **options)
            self._evaluators[iou_type] = evaluator
        return self._evaluators[iou_type]

    def _options_for(self, iou_type: str) -> dict[str, Any]:
        """Unless upright boxes were asked for, boxes are scored as rotated ones if both sides have those."""
        options = {name: value for name, value in self._options.items() if name != "sigmas" or iou_type == "keypoints"}
        return options | ({"iou_type": iou_type} if self._chosen or iou_type != "bbox" else {})

    def _metrics(self, iou_type: str, scale: float) -> dict[str, float]:
        """A metric without a value keeps its key, since a framework's hooks look it up."""
        if result := self.results.get(iou_type):
            declared, values = result._metric_set.declared, result._overall
        else:
            try:
                declared = make_task(Evaluator, "detect", self._options_for(iou_type)).metric_set().declared
            except OptionError:  # The rules do not score an output that the model turned out to have.
                return {}
            of_classes_alone = {*AVERAGES} - {*geometry_named(iou_type).summary}
            values = dict.fromkeys({each.name for each in declared} - of_classes_alone)
        factors = {each.name: scale if each.bounds == FRACTION else 1.0 for each in declared if each.name in values}
        return {name: math.nan if values[name] is None else values[name] * factor for name, factor in factors.items()}


def is_of_masks(iou_type: str) -> bool:
    """Masks are scored without their boxes, so that a detection's size is its mask's, as in the frameworks."""
    return any(name == iou_type and shape == "masks" for name, shape in SHAPES.items())


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _warn(iou_type: str, cause: str) -> None:
    message = f"cocobridge's {iou_type} metrics are NaN, and the run goes on. The cause: {cause}"
    emit_warnings([InputWarning("not-scored", message)])
