"""What a run is called, and where it is saved."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.options import PathLike, is_path
from cocobridge._core.version import __version__
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.pictures import Picture
from cocobridge._io.files.folders import is_folder
from cocobridge._io.files.output import SIDECAR_SUFFIX
from cocobridge._io.writers.common import safe_name
from cocobridge._runs.hashes import file_hash


@dataclass(frozen=True)
class Place:
    output: PathLike | None = None
    project: PathLike | None = None
    name: str | None = None
    exist_ok: bool = False

    def __post_init__(self) -> None:
        if self.output is not None and (self.project is not None or self.name is not None):
            raise OptionError(
                f"{flag('output')} already says where to save the results, so {flag('project')} and {flag('name')} "
                "would have no effect. Use one way or the other."
            )

    @property
    def root(self) -> Path:
        return Path(self.project or "runs/val") if self.output is None else Path(self.output).parent

    @contextmanager
    def reserved(self, model: str, suffix: str) -> Iterator[Path]:
        """Yield the output's path. Within the block, no other run that numbers its name takes the same.

        A name that holds only an unfinished run is free, so that the same command comes back to it.
        """
        if self.output is not None:
            yield Path(self.output)
            return
        in_folder = self.project is not None or self.name is not None
        first, joint = (self.name or "exp", "") if in_folder else (safe_name(model), "-")
        for number in count(1):
            home = self.root / (first if number == 1 else f"{first}{joint}{number}")
            with _locking(home) as locked:
                if self.exist_ok or (locked and not _is_taken(home, suffix, in_folder)):
                    yield home / f"predictions{suffix}" if in_folder else Path(f"{home}{suffix}")
                    return


def _is_taken(home: Path, suffix: str, in_folder: bool) -> bool:
    if in_folder:
        return any(".partial-" not in file.name for file in home.glob("*"))
    return any(Path(f"{home}{ending}").exists() for ending in (suffix, SIDECAR_SUFFIX))


@contextmanager
def _locking(home: Path) -> Iterator[bool]:
    """Yield False if another run holds this name. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    path = home.parent / f".{home.name}.lock"
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        yield False
        return
    except OSError:  # If the file could be made, the file system has no locks, and the run goes on without one.
        if not path.exists():
            raise
    try:
        yield True
    finally:
        with suppress(OSError):  # Windows refuses this, and there `release` removes the file.
            path.unlink()
        lock.release()
        with suppress(OSError):  # The folders are still empty if the run was refused.
            for folder in new_folders:
                folder.rmdir()


def model_name(model: Any) -> str:
    given = model if is_path(model) else getattr(model, "model_path", None) or getattr(model, "__name__", None)
    path = Path(str(given or "model").rpartition(":")[2].strip("<>")).absolute()
    return path.stem if path.suffix[1:].isalpha() and not is_folder(path) else path.name


def model_files(model: Any) -> list[Path]:
    """Return the files that decide the weights. A model built from a YAML file has new random ones each time."""
    if not is_path(model) or Path(model).suffix.lower() in (".yaml", ".yml") or not Path(model).exists():
        return []
    files = sorted(Path(model).iterdir()) if is_folder(model) else [Path(model)]
    return [path for path in files if ".partial-" not in path.name and path.suffix != ".lock"]


def run_key(model: Any, config: PathLike | None, adapter: Adapter, pictures: Sequence[Picture], more: object) -> str:
    """Hash everything that affects the predictions, so that only an identical run is resumed."""
    settings = adapter.settings()
    if not settings["batch_padding"]:
        del settings["batch"]
    what = (__version__, model_name(model), [*map(file_hash, model_files(model))], config and file_hash(Path(config)))
    how = (adapter.name, adapter.task, adapter.outputs, adapter.follows_own_rules, settings, more)
    paths = [str(picture.path.absolute()) for picture in pictures]
    return hashlib.sha256(repr((what, how, paths)).encode()).hexdigest()[:8]
