"""`cocobridge compare`."""

import argparse
from collections.abc import Sequence
from typing import Any

from cocobridge._api.compare import compare
from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.overrides import add_run_overrides, keywords_with_runs
from cocobridge._cli.tables import add_csv_dir, add_typesetting, typeset, write_tables
from cocobridge._report.comparison import show_comparison

_TASK_TABLES = ("runs", "differences", "per_class")
_TABLES = (*_TASK_TABLES, "objects", "changed_objects", "per_image")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, nargs="+")
    add_run_overrides(parser)
    arguments.add_resampling(parser)
    arguments.add_max_drop(parser, "a run is more than X below the first")
    summary = "--max-drop holds for each class too (default: yes)"
    parser.add_argument("--per-class", action=argparse.BooleanOptionalAction, help=summary)
    arguments.add_slices(parser)
    add_typesetting(parser)
    add_csv_dir(parser, _TABLES)


def run(args: argparse.Namespace) -> int:
    result = compare(**keywords_with_runs(args))
    show: Any = show_comparison
    tables: Sequence[str] = (*_TABLES, "slices") if args.by else _TABLES
    if arguments.value_of(args.task) != "detect":
        from cocobridge._report.tasks.terminal import show_task_comparison

        show, tables = show_task_comparison, _TASK_TABLES
    write_tables(args.csv_dir, result, tables)
    code = finish(args, result.to_dict(), typeset(args, result) or (lambda: show(result)), passed=result.passed)
    for finding in result.findings:
        if finding["code"] == "regression":
            note(args, f"regression: {finding['message']}")
    return code
