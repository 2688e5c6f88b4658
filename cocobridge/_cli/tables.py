"""A result's tables for other programs: as CSV files, as Markdown or as LaTeX."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cocobridge._core.output import Output
from cocobridge._core.typesetting import encodable, encodable_latex
from cocobridge._io.files.output import together, write_csv


def add_csv_dir(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    files = ", ".join(f"{name}.csv" for name in names)
    parser.add_argument("--csv-dir", metavar="DIR", help=f"also save the tables in full in this folder: {files}")


def write_tables(folder: str | None, result: Output, names: Sequence[str]) -> None:
    """Write those of a result's tables, if `--csv-dir` was given."""
    if not folder:
        return
    with together():
        for name in names:
            table = getattr(result, name)
            if table.index.name:  # A confusion matrix has its classes there.
                table = table.reset_index(allow_duplicates=True)
            write_csv(Path(folder, f"{name}.csv"), table)


def add_typesetting(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--markdown", action="store_true", help="print the main tables as Markdown")
    either.add_argument(
        "--latex", action="store_true", help="print the main tables as LaTeX (they need the package booktabs)"
    )


def typeset(args: argparse.Namespace, result: Output) -> Callable[[], None] | None:
    """Return what prints the result as the flags of `add_typesetting` ask, if they do."""
    if not (args.markdown or args.latex):
        return None
    if args.markdown:  # Markdown shows a character reference as the letter itself.
        return lambda: print(encodable(result.to_markdown(), sys.stdout.encoding, "xmlcharrefreplace"), end="")
    return lambda: print(encodable_latex(result.to_latex(), sys.stdout.encoding), end="")
