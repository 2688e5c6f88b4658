"""What a run is called, and where it is saved."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from cocobridge._formats.io.folders import is_folder
from cocobridge._formats.writers.common import safe_name
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.pictures import Picture
from cocobridge._model.errors import OptionError
from cocobridge._model.options import PathLike, is_path
from cocobridge._model.version import __version__
from cocobridge._runs.hashes import file_hash
from cocobridge._runs.paths import SUFFIX


@dataclass(frozen=True)
class Place:
    output: PathLike | None = None
    project: PathLike | None = None
    name: str | None = None
    exist_ok: bool = False

    def __post_init__(self) -> None:
        if self.output is not None and (self.project is not None or self.name is not None):
            raise OptionError("--output names the results, so --project and --name would change nothing. Give one.")

    @property
    def root(self) -> Path:
        return Path(self.project or "runs/val") if self.output is None else Path(self.output).parent

    def path(self, model: str, suffix: str) -> Path:
        """A name that holds only an unfinished run is free, so that the same command comes back to it."""
        if self.output is not None:
            return Path(self.output)
        if self.project is None and self.name is None:
            stems = (self.root / (safe_name(model) + (f"-{n}" if n > 1 else "")) for n in count(1))
            stem = next(each for each in stems if self.exist_ok or not _taken(each, suffix))
            return Path(f"{stem}{suffix}")
        folders = (self.root / f"{self.name or 'exp'}{n if n > 1 else ''}" for n in count(1))
        free = (f for f in folders if self.exist_ok or all(".partial-" in file.name for file in f.glob("*")))
        return next(free) / f"predictions{suffix}"


def _taken(stem: Path, suffix: str) -> bool:
    return any(Path(f"{stem}{ending}").exists() for ending in (suffix, SUFFIX))


def model_name(model: Any) -> str:
    given = model if is_path(model) else getattr(model, "model_path", None) or getattr(model, "__name__", None)
    path = Path(str(given or "model").rpartition(":")[2].strip("<>")).absolute()
    return path.stem if path.suffix[1:].isalpha() and not is_folder(path) else path.name


def model_files(model: Any) -> list[Path]:
    """Return the files that decide the weights. A model built from a YAML file has new random ones each time."""
    if not is_path(model) or Path(model).suffix.lower() in (".yaml", ".yml") or not Path(model).exists():
        return []
    files = sorted(Path(model).iterdir()) if is_folder(model) else [Path(model)]
    return [path for path in files if ".partial-" not in path.name]


def run_key(model: Any, config: PathLike | None, adapter: Adapter, pictures: Sequence[Picture], more: object) -> str:
    """Name all that decides the predictions, so that only the same run is resumed."""
    settings = adapter.settings()
    if not settings["batch_padding"]:
        del settings["batch"]
    what = (__version__, model_name(model), [*map(file_hash, model_files(model))], config and file_hash(Path(config)))
    how = (adapter.name, adapter.task, adapter.as_its_validation, settings, more)
    paths = [str(picture.path.absolute()) for picture in pictures]
    return hashlib.sha256(repr((what, how, paths)).encode()).hexdigest()[:8]
