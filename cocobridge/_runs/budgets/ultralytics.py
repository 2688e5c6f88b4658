"""Ultralytics' `args.yaml` and `results.csv`."""

import re
from pathlib import Path, PureWindowsPath
from typing import Any

from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._io.files.markup import load_yaml
from cocobridge._io.files.source import Source
from cocobridge._runs.budgets.values import at, last_name, number, text

FILES = ("args.yaml", "results.csv")


def read(path: Path, train: GroundTruth | None) -> dict[str, Any] | None:
    """Read the settings. `conf` and `iou` are skipped, because they apply only to validation during training."""
    args = load_yaml(Source(path))
    if at(args, "epochs") is None:
        return None
    optimizer, batch, model = text(args, "optimizer"), number(args, "batch"), last_name(text(args, "model"))
    return {
        "framework": "ultralytics",
        "architecture": None if model is None or model in ("last.pt", "best.pt") else Path(model).stem,
        "dataset": _dataset(text(args, "data")),
        "epochs_configured": None if number(args, "time") else number(args, "epochs"),  # A time limit overrides it.
        "epochs_run": _epochs_run(path.with_name(FILES[1])),
        "batch_size": int(batch) if batch and batch >= 1 else None,  # Below 1, it is chosen to fit the memory.
        "learning_rate": None if optimizer == "auto" else number(args, "lr0"),  # "auto" picks its own.
        "optimizer": optimizer,
    }


def _dataset(data: str | None) -> str | None:
    path = PureWindowsPath(data or "")
    return (path.parent.name if path.stem in ("data", "dataset") else path.stem) or None


def _epochs_run(path: Path) -> int | None:
    """Each finished epoch adds a row. Old releases count from 0, and pad the cells."""
    if not path.is_file():
        return None
    rows = [[cell.strip(' "') for cell in re.split(r"[,;\t]", line)] for line in Source(path).text.lower().splitlines()]
    if (column := next((row.index("epoch") for row in rows if "epoch" in row), None)) is None:
        raise InputError(f"{path} has no column 'epoch'. Use the file that Ultralytics wrote.")
    cells = (cell for row in rows for cell in row[column : column + 1])
    epochs = [int(float(cell)) for cell in cells if re.fullmatch(r"[0-9]{1,9}(\.0*)?", cell)]
    return epochs[-1] + (0 in epochs) if epochs else 0
