"""`cocobridge tune`."""

import argparse
from typing import Any

from cocobridge._api.tune import tune
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.overrides import parse_override
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._report.tuning import show_tuning

_TABLES = ("sweep", "class_sweep", "per_class", "score_bins", "class_score_bins")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument("--min-precision", type=float, metavar="P", help="choose among thresholds with this precision")
    parser.add_argument("--min-recall", type=float, metavar="R", help="choose among thresholds with this recall")
    parser.add_argument("--per-class", action="store_true", help="choose a threshold for each class")
    parser.add_argument(
        "--apply", nargs=2, metavar=("TEST_GT", "TEST_PRED"), help="score a test set at the chosen threshold"
    )
    parser.add_argument(
        "--set",
        action="append",
        metavar="test:OPTION=VALUE",
        help="an input option that differs for the test set, as in 'test:split=test'; may be repeated",
    )
    parser.add_argument("--class-bins", action="store_true", help="print each class's score bins too")
    add_csv_dir(parser, _TABLES)
    arguments.add_scoring(parser, score_threshold=False, max_dets=False)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    changes: Any = {key: value for text in args.set or () for key, value in parse_override(text, ["test"])[1].items()}
    result = tune(
        args.ground_truth,
        args.predictions,
        min_precision=args.min_precision,
        min_recall=args.min_recall,
        per_class=args.per_class,
        apply=args.apply,
        apply_options=changes,
        **arguments.scoring_options(args),
        **arguments.input_options(args),
    )
    if args.csv_dir:
        tables = {name: getattr(result, name) for name in _TABLES}
        write_tables(args.csv_dir, tables)
    return finish(args, result.to_dict(), lambda: show_tuning(result, class_bins=args.class_bins))
