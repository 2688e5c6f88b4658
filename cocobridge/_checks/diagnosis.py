"""Run every check."""

from dataclasses import dataclass

from cocobridge._engine.matching import Matcher
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import InputOptions


@dataclass(frozen=True, eq=False)
class Case:
    matcher: Matcher
    options: InputOptions


def diagnose(case: Case) -> list[InputWarning]:
    if len(case.matcher.detections):
        return []
    return [InputWarning("no-detections", f"{case.matcher.detections.source} holds no detections, so AP is 0.")]
