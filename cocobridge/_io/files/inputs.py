"""Remember what a command has read, so that nothing it writes can take its place."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from cocobridge._core.errors import OptionError
from cocobridge._core.options import PathLike, is_path

_read: ContextVar[list[PathLike] | None] = ContextVar("read", default=None)


@contextmanager
def protecting_inputs(*, apart: bool = False) -> Iterator[None]:
    """Note what is read within the block, or the decorated function, along with any such block around it.

    What is read `apart` is forgotten afterwards.
    """
    outer = _read.get()
    token = _read.set([] if apart or outer is None else outer)
    try:
        yield
    finally:
        _read.reset(token)


def note_inputs(paths: Iterable[object]) -> None:
    """Record inputs that are not read through `Source`, which records its own path.

    Other values than paths are skipped.
    """
    if (read := _read.get()) is not None:
        read.extend(path for path in paths if is_path(path))


def check_not_input(path: PathLike, *, within: bool = True) -> None:
    """Refuse an existing path that was read as input under any name, or that lies `within` an input folder."""
    target = Path(path).resolve()
    if not target.exists():
        return
    places = [place.stat() for place in ([target, *target.parents] if within else [target])]
    for given in dict.fromkeys(_read.get() or ()):
        with suppress(OSError):
            status = os.stat(given)  # noqa: PTH116 (a data set may have a million files)
            if any(os.path.samestat(status, place) for place in places):
                raise OptionError(f"Writing {path} would replace input ({given}). Choose another name.")
