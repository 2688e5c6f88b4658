"""Write output whole or not at all, and never over an input or over a file of another kind."""

import os
import re
import time
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from cocobridge._core.errors import OptionError, escape_surrogates
from cocobridge._core.options import PathLike
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.inputs import check_not_input

if TYPE_CHECKING:
    import pandas as pd

SIDECAR_SUFFIX = ".meta.json"

Sealed = Literal["ground truth", "corrected labels", "calibrated results"]
"""The outputs whose JSON looks just like a user's own file, and which therefore get a checksum."""
Kind = Literal[Sealed, "results", "a sidecar", "a map of scores", "a page", "a plot", "a table"]

_STARTS: dict[Kind, bytes] = {
    "results": rb'\[\s*(\]|\{\s*"image_id")|\{"(annotations|results)": \[|image,',
    "a sidecar": rb'\s*\{.*"sidecar_version"',
    "a map of scores": rb'\{\s*"calibration_version"',
    "a page": rb"\s*<!doctype html>.{,300}\"default-src 'none'; (connect-src \S+ )?img-src data: ?; style-src",
    "a plot": rb"\x89PNG.{,200}Software\0Matplotlib.{,200}pHYs\0\0\x18\x9b",  # That is 160 dots an inch.
    "a table": BOM_UTF8
    + rb"(actual|([^\n]*,)?(%b))[,\r\n]"
    % (b"AP|AP_cost|tp|recall|metric|gained|baseline_score|overlap|iou_threshold|m?IoU|PQ|PSNR|abs_rel|accuracy_top1"),
}
"""Patterns for the start of the other outputs. A table is recognised by a column that labels do not have."""

_LOCK_SECONDS = 10
"""A lock is held while finished files are renamed. One that lasts this long was left by a writer that was killed."""

_group: ContextVar[tuple[ExitStack, dict[Path, Path]] | None] = ContextVar("group", default=None)


def check_target(path: PathLike, kind: Kind | None = None) -> Path:
    """Refuse a name at which something would be lost, and return the place that it leads to.

    `staged` tells the `kind` of an output from what was written. Give it here to be refused before any long work.
    """
    target = Path(path).resolve()
    check_not_input(path, within=target.suffix.lower() not in (".html", ".htm"))  # A page is never an input.
    if target.is_dir() and any(target.iterdir()):
        raise OptionError(f"{path} is a folder that is not empty. Choose another name.")
    if target == Path.cwd():
        raise OptionError(f"{path} is the working directory, which would be replaced. Name a new folder.")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OptionError(f"{path} is not an ordinary file. Choose another name.")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise OptionError(f"{path} is read-only. Choose another name, or allow writing to it.")
    if kind:
        _check_name(Path(path), kind)
        _check_same_kind(Path(path), kind)
    return target


def seal(draft: Path, kind: Sealed) -> None:
    """End a JSON file with its checksum, in white space, which readers skip.

    So it gets no field of ours, and a file that was edited since, or made from it, counts as the user's own.
    """
    ending = _seal_of(_checksum(draft, draft.stat().st_size), kind)
    with draft.open("ab") as file:
        file.write(ending)


def _seal_of(checksum: int, kind: Sealed) -> bytes:
    return f"{zlib.crc32(kind.encode(), checksum):032b}".encode().translate(bytes.maketrans(b"01", b" \t"))


def _checksum(path: Path, length: int) -> int:
    """Return the CRC of a file's first bytes."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(min(2**20, length - file.tell())):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _kind_of(path: Path) -> Kind | None:
    """Return the kind of output that a file is, or None for a folder or a file that is not one of our outputs."""
    if not is_file(path):
        return None
    with path.open("rb") as file:
        length = file.seek(max(path.stat().st_size - 32, 0))
        ending = file.read()
    if length and not ending.strip(b" \t"):
        checksum = _checksum(path, length)
        return next((kind for kind in get_args(Sealed) if ending == _seal_of(checksum, kind)), None)
    head = head_of(path)
    return next((kind for kind, start in _STARTS.items() if re.match(start, head, re.DOTALL)), None)


def _check_draft(path: Path, draft: Path) -> None:
    """Refuse to put a finished draft in the place of other work."""
    kind = _kind_of(draft)
    _check_name(path, kind)
    with suppress(FileNotFoundError):  # Another writer has just set it aside.
        if not (path.is_file() and draft.is_file() and (_has_same_header(path, draft) or _is_start_of(path, draft))):
            _check_same_kind(path, kind)


def _check_name(path: Path, kind: Kind | None) -> None:
    """Refuse to write another kind of JSON beside a sidecar, which would then seem to describe it."""
    has_sidecar = path.suffix == ".json" and is_file(path.with_suffix(SIDECAR_SUFFIX))
    if (has_sidecar or path.name.endswith(SIDECAR_SUFFIX)) and kind not in ("results", "a sidecar"):
        raise OptionError(f"The name {path} belongs to a saved run. Choose another name.")


def _check_same_kind(path: Path, kind: Kind | None) -> None:
    """Refuse to replace a file of another kind, or a framework's own results, which have no sidecar."""
    with suppress(FileNotFoundError):
        if not (head := head_of(path)):
            return
        found = _kind_of(path)
        if found == "results" and _kind_of(path.with_suffix(SIDECAR_SUFFIX)) != "a sidecar":
            found = None
        if found is not None and found == kind:
            return
        if found is not None:
            what = f"it holds {found} that cocobridge wrote"
        elif re.match(rb'\W*{.*"(images|annotations|categories)"', head, re.DOTALL):
            what = "it holds a data set that cocobridge did not write, or that was edited since"
        else:
            what = "it is not an earlier output of this kind"
        raise OptionError(
            f"Writing {path} would replace input or other work: {what}. Choose another name, or delete it."
        )


def _has_same_header(old: Path, draft: Path) -> bool:
    header = head_of(draft).partition(b"\n")[0]
    return header.startswith(BOM_UTF8) and head_of(old).partition(b"\n")[0] == header


def _is_start_of(old: Path, draft: Path) -> bool:
    """Say whether the draft starts with all of the old file, in which case replacing it loses nothing."""
    with old.open("rb") as before, draft.open("rb") as after:
        return all(block == after.read(len(block)) for block in iter(lambda: before.read(2**20), b""))


@contextmanager
def together() -> Iterator[tuple[ExitStack, dict[Path, Path]]]:
    """Delay everything that is staged within the block, and then put either all of it in place or none of it."""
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
        _check_draft(Path(path), draft)
        drafts[target] = draft


def _put_in_place(drafts: dict[Path, Path]) -> None:
    """Old and new files never lie side by side, even if the process is killed between two renames.

    All old files but the first are set aside before any is replaced. The first is copied, in case a later one fails.
    So stage first what is small, and what the others must never be without: a sidecar before its results.
    """
    import shutil

    # Any name but the draft's will do for an old file, and a longer one might not fit.
    aside = {target: draft.with_name("b" if draft.name == "a" else "a") for target, draft in drafts.items()}
    first = next(iter(drafts), None)
    with ExitStack() as undo:
        for target in filter(Path.is_file, drafts):
            with _writing(target):
                with suppress(OSError):  # Not every file system has modes.
                    shutil.copymode(target, drafts[target])
                if target != first:
                    undo.callback(_move_back, aside[target], target)
                    target.replace(aside[target])
                elif len(drafts) > 1:
                    shutil.copy2(target, aside[target])
        for target, draft in drafts.items():
            with _writing(target):
                draft.replace(target)
                was_copied = target == first and aside[target].exists()
                undo.callback(os.replace, *((aside[target], target) if was_copied else (target, draft)))
        undo.pop_all()


def _move_back(old: Path, target: Path) -> None:
    """Restore a file that was set aside. This is registered beforehand, so that Ctrl-C cannot interrupt in between."""
    if old.exists():
        os.replace(old, target)  # noqa: PTH105 (as for the other steps that undo)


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


def write_text(path: PathLike, text: str, sealed_as: Sealed | None = None) -> None:
    with staged(path) as draft:
        draft.write_text(escape_surrogates(text), encoding="utf-8", errors="backslashreplace")
        if sealed_as:
            seal(draft, sealed_as)


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a table for spreadsheets: with a byte order mark, and with no text that would run as a formula."""
    safe = table.astype(object).map(_as_text, na_action="ignore").rename(columns=_as_text)
    with staged(path) as draft:
        safe.to_csv(draft, index=False, encoding="utf-8-sig", errors="backslashreplace")


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    return escape_surrogates(f"'{cell}" if cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell)
