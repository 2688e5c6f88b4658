"""Find the record of a training run, and read it with its framework's module."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import PathLike
from cocobridge._io.files.source import Source
from cocobridge._runs.budgets import detectron2, huggingface, mmdet, ultralytics
from cocobridge._runs.settings import check_settings, known

_READERS = (detectron2, ultralytics, huggingface, mmdet)
"""Each has `FILES`, the main one first, and `read`, which gives None for a file that is not its framework's."""

_BY_SUFFIX = {".yaml": (detectron2, ultralytics), ".yml": (detectron2, ultralytics), ".json": (huggingface,)}


class Budget(NamedTuple):
    settings: dict[str, Any]
    files: list[Path]
    """What was read, the main record first."""


def read_budget(given: PathLike, train: GroundTruth | None = None) -> Budget:
    """`given` is the run's output folder, or one of its records. `train` turns iterations into epochs."""
    source = Source(given)
    found = [
        Budget(settings, [path, *(path.with_name(name) for name in reader.FILES[1:])])
        for reader, path in (_in_folder if source.is_folder else _for_file)(Path(given))
        if (settings := reader.read(path, train)) is not None
    ]
    if not found:
        raise InputError(
            f"{given} holds no record of a training run. Pass {flag('training')} a folder that contains Detectron2's "
            "config.yaml, Ultralytics' args.yaml or Hugging Face's trainer_state.json, or pass it an MMDetection 3 "
            "training log."
        )
    if len(found) > 1:
        first, second = (budget.files[0] for budget in found[:2])
        raise InputError(f"{given} holds {len(found)} training runs, such as {first} and {second}. Name one file.")
    settings, files = found[0]
    try:
        return Budget(known(check_settings(settings)), [path for path in files if path.is_file()])
    except OptionError as error:
        raise InputError(
            f"{files[0]}: {error} Correct it, or give the training settings with {flag('meta')} instead."
        ) from error


def _in_folder(folder: Path) -> Iterator[tuple[ModuleType, Path]]:
    for reader in _READERS:
        paths = sorted(folder.glob(reader.FILES[0]))
        if reader is huggingface and not paths:
            saved = folder.glob(f"checkpoint-*/{reader.FILES[0]}")
            paths = sorted(saved, key=lambda path: (len(path.parent.name), path.parent.name))[-1:]
        if reader is mmdet:
            paths += sorted(folder.glob("[0-9]*_[0-9]*/*.log"))
        yield from ((reader, path) for path in paths if path.is_file())


def _for_file(path: Path) -> Iterator[tuple[ModuleType, Path]]:
    for reader in _READERS:
        if path.name in reader.FILES[1:] and (main := path.with_name(reader.FILES[0])).is_file():
            yield reader, main
            return
    yield from ((reader, path) for reader in _BY_SUFFIX.get(path.suffix.lower(), (mmdet,)))
