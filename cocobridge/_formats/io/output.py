"""Write output whole or not at all, and never over an input."""

import os
import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from cocobridge._formats.io.inputs import check_not_input
from cocobridge._model.errors import OptionError, spelled
from cocobridge._model.options import PathLike

if TYPE_CHECKING:
    import pandas as pd

_LOCK_SECONDS = 10
"""A lock is held while finished files are renamed. One that lasts this long was left by a writer that was killed."""

_group: ContextVar[tuple[ExitStack, dict[Path, Path]] | None] = ContextVar("group", default=None)


def check_target(path: PathLike) -> Path:
    """Refuse a name at which something would be lost, and return the place that it leads to."""
    target = Path(path).resolve()
    check_not_input(path, within=target.suffix.lower() not in (".html", ".htm"))  # No reader takes a page.
    if target.is_dir() and any(target.iterdir()):
        raise OptionError(f"{path} is a folder that is not empty. Choose another name.")
    if target == Path.cwd():
        raise OptionError(f"{path} is the working directory, which would be replaced. Name a new folder.")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OptionError(f"{path} is not an ordinary file. Choose another name.")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise OptionError(f"{path} is read-only. Choose another name, or allow writing to it.")
    return target


@contextmanager
def together() -> Iterator[tuple[ExitStack, dict[Path, Path]]]:
    """Hold back all that is staged within the block. If it succeeds, all of it takes its place, or else none does."""
    if (outer := _group.get()) is not None:
        yield outer
        return
    drafts: dict[Path, Path] = {}
    with ExitStack() as stack:
        token = _group.set((stack, drafts))
        try:
            yield stack, drafts
        finally:
            _group.reset(token)
        if len(drafts) > 1:
            for folder in sorted({target.parent for target in drafts}):
                stack.enter_context(_locked(folder))
        _put_in_place(drafts)


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yield a path at which to build a file or a folder; it takes the place of `path` if the block succeeds."""
    from tempfile import TemporaryDirectory

    target = check_target(path)
    with together() as (stack, drafts), _writing(path):
        if target in drafts:
            raise OptionError(f"Two outputs would both be written to {path}. Give two names.")
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = TemporaryDirectory(prefix=".cocobridge-", dir=target.parent, ignore_cleanup_errors=True)
        draft = Path(stack.enter_context(folder), target.name)
        yield draft
        drafts[target] = draft


def _put_in_place(drafts: dict[Path, Path]) -> None:
    """Each file but the last is copied before it is replaced, in case a later one fails. So stage the largest last."""
    import shutil

    with ExitStack() as undo:
        for number, (target, draft) in enumerate(drafts.items(), 1):
            with _writing(target):
                old = None
                if target.is_file():
                    with suppress(OSError):  # Not every file system has modes.
                        shutil.copymode(target, draft)
                    if number < len(drafts):  # Any name but the draft's will do, and a longer one might not fit.
                        old = shutil.copy2(target, draft.with_name("b" if draft.name == "a" else "a"))
                draft.replace(target)
                undo.callback(os.replace, *((old, target) if old else (target, draft)))
        undo.pop_all()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Take turns with other writers. Making a folder is atomic on every system, and across machines too."""
    lock, deadline = folder / ".cocobridge-lock", time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.rmdir()


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"{path} was not written: {error.strerror}") from error


def head_of(path: PathLike) -> bytes:
    """Return the start of what an output would replace, which shows what kind of file that is."""
    if not Path(path).is_file():
        return b""
    with Path(path).open("rb") as file:
        return file.read(2**16)


def write_text(path: PathLike, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(spelled(text), encoding="utf-8", errors="backslashreplace")


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a table for spreadsheets: with a byte order mark, and with no text that would run as a formula."""
    safe = table.astype(object).map(_as_text, na_action="ignore").rename(columns=_as_text)
    with staged(path) as draft:
        if Path(path).suffix.lower() != ".csv" and (head := head_of(path)) and not _starts_as_table(head):
            raise OptionError(f"Writing {path} would replace input or other work: it is no table. Choose another name.")
        safe.to_csv(draft, index=False, encoding="utf-8-sig", errors="backslashreplace")


def _starts_as_table(head: bytes) -> bool:
    return head.startswith(BOM_UTF8) and re.match(rb"\w+,", head[len(BOM_UTF8) :]) is not None


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    return spelled(f"'{cell}" if cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell)
