"""The log of an MMDetection 3 training run, which prints its configuration as Python. That is parsed, never run."""

import ast
import re
import warnings
from pathlib import Path
from typing import Any

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._io.files.source import Source
from cocobridge._runs.budgets.values import at, number, text

FILES = ("*.log",)

_CONFIG = re.compile(r" - mmengine - INFO - Config:\n(.*?)(?=^[\d/]+ [\d:]+ - mmengine - |\Z)", re.S | re.M)
_STEP = re.compile(r"Epoch\(train\) +\[ *(\d{1,9})\]\[ *(\d{1,9})/([1-9]\d{0,8})\]")
_EPOCH_ENDED = re.compile(r"(?:Saving checkpoint at (?=\d+ epochs)|Epoch\(val\) +\[ *(?=\d+\]\[))(\d{1,9})")
_ITERATION = re.compile(r"(?:Saving checkpoint at (?=\d+ iterations)|Iter\(train\) +\[ *)(\d{1,9})")


def read(path: Path, train: GroundTruth | None) -> dict[str, Any] | None:
    log = Source(path).data.decode(errors="replace").replace("\r\n", "\n")
    printed = _CONFIG.search(log)
    if printed is None or "(train)" not in log:
        return None
    config = _parse(printed[1], path)
    devices = re.search(r"GPU number: (\d{1,6})", log)
    scaled = re.search(r"Scaling the original LR by (\d{1,9}(?:\.\d+)?)\.", log)
    batch, rate = number(config, "train_dataloader.batch_size"), number(config, "optim_wrapper.optimizer.lr")
    backbone = f"{text(config, 'model.backbone.type') or ''}{number(config, 'model.backbone.depth') or ''}"
    test = at(config, "model.test_cfg.rcnn") or at(config, "model.test_cfg")
    return {
        "framework": "mmdet",
        "architecture": f"{text(config, 'model.type') or ''} {backbone}".strip(),
        "batch_size": batch * int(devices[1]) if batch and devices else None,
        "learning_rate": rate * float(scaled[1]) if rate and scaled else rate,
        "optimizer": text(config, "optim_wrapper.optimizer.type"),
        "conf": number(test, "score_thr"),
        "nms_iou": number(test, "nms.iou_threshold"),
        "max_det": number(test, "max_per_img"),
        **_length(config, log),
    }


def _length(config: dict[str, Any], log: str) -> dict[str, Any]:
    """An epoch is one pass over the data; one of MMDetection's is several if the data set is a `RepeatDataset`."""
    epochs, steps = number(config, "train_cfg.max_epochs"), _STEP.findall(log)
    if not steps:
        reached = max(map(int, _ITERATION.findall(log)), default=None)
        return {"iterations_configured": number(config, "train_cfg.max_iters"), "iterations_run": reached}
    epoch, step, length = map(int, steps[-1])
    # The last steps of an epoch may go unlogged, so a checkpoint or a validation also shows that it ended.
    reached = max([(epoch - 1) * length + step, *(int(ended) * length for ended in _EPOCH_ENDED.findall(log))])
    repeats = number(config, "train_dataloader.dataset.times") or 1
    return {
        "epochs_configured": epochs and epochs * repeats,
        "epochs_run": round(reached / length * repeats, 2),
        "iterations_configured": epochs and epochs * length,
        "iterations_run": reached,
    }


def _parse(code: str, path: Path) -> dict[str, Any]:
    if len(code) > limits.CONFIG_CHARACTERS:
        raise InputError(
            f"{path}: the configuration is longer than the limit of {limits.CONFIG_CHARACTERS:,} characters."
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of the backslashes in Windows paths.
            statements = ast.parse(code).body
        return {
            statement.targets[0].id: _value(statement.value)
            for statement in statements
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
        }
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"{path}: the configuration in the log cannot be parsed ({error}). Give the training settings with "
            f"{flag('meta')} instead."
        ) from error


def _value(node: ast.expr) -> Any:
    """Keep constants and `dict(...)` of them. Any other expression is None."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "dict":
        return {keyword.arg: _value(keyword.value) for keyword in node.keywords}
    return node.value if isinstance(node, ast.Constant) else None
