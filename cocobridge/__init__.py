"""Score any detection framework's output by one set of rules, and see why other numbers differ.

What `__all__` lists is public and keeps working. Every module whose name starts with an underscore is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cocobridge._model.errors import InputError, InputWarning
from cocobridge._model.version import __version__

if TYPE_CHECKING:
    from cocobridge._api.baseline import assert_matches_baseline
    from cocobridge._api.compare import compare
    from cocobridge._api.convert import convert
    from cocobridge._api.diff import diff
    from cocobridge._api.errors import errors
    from cocobridge._api.evaluate import evaluate
    from cocobridge._api.evaluator import Evaluator
    from cocobridge._api.runs import runs
    from cocobridge._api.tune import tune
    from cocobridge._api.val import val
    from cocobridge._compat.coco import COCO
    from cocobridge._compat.cocoeval import COCOeval
    from cocobridge._compat.patch import patch
    from cocobridge._detection.result import Result
    from cocobridge._report.page import report

__all__ = [
    "COCO",
    "COCOeval",
    "Evaluator",
    "InputError",
    "InputWarning",
    "Result",
    "__version__",
    "assert_matches_baseline",
    "compare",
    "convert",
    "diff",
    "errors",
    "evaluate",
    "patch",
    "report",
    "runs",
    "tune",
    "val",
]

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "COCO": "_compat.coco",
    "COCOeval": "_compat.cocoeval",
    "Evaluator": "_api.evaluator",
    "Result": "_detection.result",
    "assert_matches_baseline": "_api.baseline",
    "compare": "_api.compare",
    "convert": "_api.convert",
    "diff": "_api.diff",
    "errors": "_api.errors",
    "evaluate": "_api.evaluate",
    "patch": "_compat.patch",
    "report": "_report.page",
    "runs": "_api.runs",
    "tune": "_api.tune",
    "val": "_api.val",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'cocobridge' has no attribute {name!r}")
        return getattr(import_module(f"cocobridge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
