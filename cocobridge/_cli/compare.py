"""`cocobridge compare`."""

import argparse

from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.overrides import add_run_overrides, keywords_with_runs
from cocobridge._cli.tables import add_typesetting, typeset, write_tables
from cocobridge._commands.compare import compare
from cocobridge._report.comparison import show_comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, nargs="+")
    add_run_overrides(parser)
    arguments.add_resampling(parser)
    arguments.add_max_drop(parser, "any run is more than X worse than the first")
    summary = "apply --max-drop to each class too (default: yes)"
    parser.add_argument("--per-class", action=argparse.BooleanOptionalAction, help=summary)
    arguments.add_slices(parser)
    add_typesetting(parser)
    parser.add_argument(
        "--csv-dir",
        metavar="DIR",
        help="also save each table in full as a CSV file in this folder, such as differences.csv",
    )


def run(args: argparse.Namespace) -> int:
    result = compare(**keywords_with_runs(args))
    write_tables(args.csv_dir, result, ["runs", *result._tables])
    show = typeset(args, result) or (lambda: show_comparison(result))
    code = finish(args, result.to_dict(), show, passed=result.passed)
    for finding in result.findings:
        if finding["code"] == "regression":
            note(args, f"regression: {finding['message']}")
    return code
