"""`cocobridge evaluate`."""

import argparse

from cocobridge._api.evaluate import evaluate
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._detection.result import BACKENDS
from cocobridge._formats.io.output import write_csv
from cocobridge._report.evaluation import show_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    parser.add_argument(
        "--backend", choices=BACKENDS, default="native", help="what computes AP and AR (default: native)"
    )
    parser.add_argument("--csv", metavar="FILE", help="also write the per-class table")
    arguments.add_scoring(parser)
    arguments.add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    options = arguments.scoring_options(args) | arguments.input_options(args)
    result = evaluate(args.ground_truth, args.predictions, backend=args.backend, **options)
    if args.csv:
        write_csv(args.csv, result.per_class)
    return finish(args, result.to_dict(), lambda: show_result(result))
