"""Write output whole or not at all, and never over an input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cocobridge._model.errors import OptionError
from cocobridge._model.options import PathLike, is_path

if TYPE_CHECKING:
    import pandas as pd


def check_not_input(path: PathLike, inputs: Iterable[object]) -> None:
    """Refuse a path that is one of `inputs`, holds one, or exists within one. What is not a path is passed over."""
    target = Path(path).resolve()
    if not target.exists():
        return
    for given in (Path(each).resolve() for each in inputs if is_path(each)):
        if given.exists() and (given.samefile(target) or given in target.parents or target in given.parents):
            raise OptionError(f"Writing {path} would replace input ({given}). Choose another name.")


@contextmanager
def staged(path: PathLike, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a path at which to build a file or a folder; it takes the place of `path` if the block succeeds."""
    from tempfile import TemporaryDirectory

    check_not_input(path, inputs)
    target = Path(path).resolve()
    if target.is_dir() and any(target.iterdir()):
        raise OptionError(f"{path} is a folder that is not empty. Choose another name.")
    if target == Path.cwd():
        raise OptionError(f"{path} is the working directory, which would be replaced. Name a new folder.")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OptionError(f"{path} is not an ordinary file. Choose another name.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".cocobridge-", dir=target.parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder, target.name)
            Path(folder, target.name).replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"{path} was not written: {error.strerror}") from error


def write_text(path: PathLike, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_csv(path: PathLike, table: "pd.DataFrame", inputs: Iterable[object] = ()) -> None:
    """Write a table for spreadsheets: with a byte order mark, and with no text that would run as a formula."""
    safe = table.astype(object).map(_as_text, na_action="ignore").rename(columns=_as_text)
    with staged(path, inputs) as draft:
        safe.to_csv(draft, index=False, encoding="utf-8-sig")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell
