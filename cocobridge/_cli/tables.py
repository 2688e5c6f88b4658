"""`--csv-dir`: each of a result's tables as a file."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cocobridge._formats.io.output import together, write_csv

if TYPE_CHECKING:
    import pandas as pd


def add_csv_dir(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    files = ", ".join(f"{name}.csv" for name in names)
    parser.add_argument("--csv-dir", metavar="DIR", help=f"also write the tables in full: {files}")


def write_tables(folder: str, tables: Mapping[str, "pd.DataFrame"]) -> None:
    with together():
        for name, table in tables.items():
            write_csv(Path(folder, f"{name}.csv"), table)
