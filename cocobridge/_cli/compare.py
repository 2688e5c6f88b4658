"""`cocobridge compare`."""

import argparse

from cocobridge._api.compare import compare
from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.overrides import add_run_overrides, runs_and_options
from cocobridge._cli.tables import add_csv_dir, add_typesetting, typeset, write_tables
from cocobridge._detection.comparison.result import Comparison
from cocobridge._report.comparison import show_comparison
from cocobridge._report.slices import show_changes

_TABLES = ("runs", "differences", "per_class", "objects", "changed_objects", "per_image")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, several=True)
    add_run_overrides(parser)
    arguments.add_resampling(parser)
    arguments.add_max_drop(parser, "a run is more than X below the first")
    parser.add_argument("--per-class", action="store_true", help="--max-drop holds for each class too")
    arguments.add_slices(parser)
    add_typesetting(parser)
    add_csv_dir(parser, _TABLES)
    arguments.add_scoring(parser, several=True)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    predictions, run_options = runs_and_options(args)
    result = compare(
        args.ground_truth,
        predictions,
        resamples=args.resamples,
        seed=args.seed,
        max_drop=args.max_drop,
        gate=args.gate,
        per_class=args.per_class,
        by=args.by,
        run_options=run_options,
        **arguments.scoring_options(args),
        **arguments.input_options(args),
    )
    if args.csv_dir:
        write_tables(
            args.csv_dir, {name: getattr(result, name) for name in (*_TABLES, *(["slices"] if args.by else []))}
        )
    code = finish(args, result.to_dict(), typeset(args, result) or (lambda: _show(result)), passed=result.passed)
    for finding in result.findings:
        if finding["code"] == "regression":
            note(args, f"regression: {finding['message']}")
    return code


def _show(result: Comparison) -> None:
    show_comparison(result)
    show_changes(result.to_dict())
