"""What each kind of task puts into the one report and the one explorer."""

from typing import Any

from cocobridge._core.task import Task
from cocobridge._report.presentations.base import Presentation
from cocobridge._tasks import DEFAULT


def presentation_of(task: Task) -> type[Presentation[Any]]:
    """Only the one that is needed is imported."""
    if task.name == DEFAULT:
        from cocobridge._report.presentations.detections import DetectionPresentation

        return DetectionPresentation
    if task.name == "track":
        from cocobridge._report.presentations.tracks import TrackPresentation

        return TrackPresentation
    from cocobridge._report.presentations.samples import SamplePresentation

    return SamplePresentation
