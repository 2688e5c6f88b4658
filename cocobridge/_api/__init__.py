"""The public functions that are about detections alone, or that write a page or run a model."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from cocobridge._commands.inputs import task_for
from cocobridge._tasks import DEFAULT

if TYPE_CHECKING:
    from cocobridge._tasks.detection.task import Detection


def detection_for(
    command: Callable[..., Any], options: Mapping[str, Any], ground_truth: Any, predictions: Any
) -> "Detection":
    """Set up the task of a command that is about detections alone."""
    return cast("Detection", task_for(command, DEFAULT, options, ground_truth, predictions))
