"""`cocobridge tune`."""

import argparse

from cocobridge._api.tune import tune
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.overrides import add_test_set, keywords_with_test_set
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._report.tuning import show_tuning

_TABLES = ("sweep", "class_sweep", "per_class", "score_bins", "class_score_bins")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument("--min-precision", type=float, metavar="P", help="choose among thresholds with this precision")
    parser.add_argument("--min-recall", type=float, metavar="R", help="choose among thresholds with this recall")
    parser.add_argument("--per-class", action="store_true", help="choose a threshold for each class")
    parser.add_argument("--lrp", action="store_true", help="choose each class's by optimal LRP, and give that error")
    add_test_set(parser, "score a test set at the chosen threshold")
    parser.add_argument("--class-bins", action="store_true", help="print each class's score bins too")
    add_csv_dir(parser, _TABLES)


def run(args: argparse.Namespace) -> int:
    result = tune(**keywords_with_test_set(args, without=("class_bins",)))
    write_tables(args.csv_dir, result, _TABLES)
    return finish(args, result.to_dict(), lambda: show_tuning(result, class_bins=args.class_bins))
