"""`cocobridge tune`."""

import argparse

from cocobridge._api.tune import tune
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.overrides import add_test_set, apply_options
from cocobridge._cli.tables import add_csv_dir, write_tables
from cocobridge._detection.tuning.result import Tuning
from cocobridge._report.terminal import print_table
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
    arguments.add_scoring(parser, score_threshold=False)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    result = tune(
        args.ground_truth,
        args.predictions,
        min_precision=args.min_precision,
        min_recall=args.min_recall,
        per_class=args.per_class,
        lrp=args.lrp,
        **apply_options(args),
        **arguments.scoring_options(args),
        **arguments.input_options(args),
    )
    if args.csv_dir:
        tables = {name: getattr(result, name) for name in _TABLES}
        write_tables(args.csv_dir, tables)
    return finish(args, result.to_dict(), lambda: _show(result, args.class_bins))


def _show(result: Tuning, class_bins: bool) -> None:
    show_tuning(result, class_bins=class_bins)
    if result.metrics:
        print_table(["LRP error; 0 is best", ""], list(result.metrics.items()))
