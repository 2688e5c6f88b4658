"""`cocobridge compare`."""

import argparse

from cocobridge._api.compare import compare
from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.overrides import add_run_overrides, runs_and_options
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._detection.comparison.bootstrap import METRICS
from cocobridge._report.comparison import show_comparison

_TABLES = ("runs", "differences", "per_class", "objects", "changed_objects")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, several=True)
    add_run_overrides(parser)
    arguments.add_resampling(parser)
    parser.add_argument(
        "--max-drop", type=float, metavar="X", help="exit with 5 if a run is more than X below the first, such as 0.01"
    )
    parser.add_argument(
        "--gate",
        metavar="METRIC,...",
        help=f"what --max-drop judges, of {', '.join(METRICS)} (default: AP,f1)",
    )
    add_csv_dir(parser, _TABLES)
    arguments.add_scoring(parser, several=True)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    predictions, run_options = runs_and_options(args)
    spelt = {metric.lower(): metric for metric in METRICS}
    result = compare(
        args.ground_truth,
        predictions,
        resamples=args.resamples,
        seed=args.seed,
        max_drop=args.max_drop,
        gate=args.gate and [spelt.get(word.strip().lower(), word) for word in args.gate.split(",")],
        run_options=run_options,
        **arguments.scoring_options(args),
        **arguments.input_options(args),
    )
    if args.csv_dir:
        write_tables(args.csv_dir, {name: getattr(result, name) for name in _TABLES})
    code = finish(args, result.to_dict(), lambda: show_comparison(result), passed=result.passed)
    for finding in result.findings:
        if finding["code"] == "regression":
            note(args, f"regression: {finding['message']}")
    return code
