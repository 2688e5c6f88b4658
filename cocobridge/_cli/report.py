"""`cocobridge report`."""

import argparse

from cocobridge._api.report import report
from cocobridge._cli import arguments
from cocobridge._cli.output import finish
from cocobridge._cli.overrides import add_run_overrides, keywords_with_runs
from cocobridge._core.errors import counted
from cocobridge._report.comparison import show_headlines
from cocobridge._report.page import Report
from cocobridge._report.terminal import print_line

OF_DETECTION = ("against",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, nargs="+")
    add = parser.add_argument
    add("-o", "--output", default="report.html", metavar="FILE", help="the HTML file to write (default: report.html)")
    add("--plots", metavar="DIR", help="also save the plots as PNG files in this folder")
    add(
        "--against",
        action="append",
        metavar="NAME[@VERSION]",
        help="the framework that the waterfall chart compares COCO's rules with; give it once, or once for each run "
        "(default: the framework that made the run)",
    )
    add_run_overrides(parser)
    arguments.add_slices(parser)
    arguments.add_resampling(parser)


def run(args: argparse.Namespace) -> int:
    written = report(**keywords_with_runs(args))
    return finish(args, written.to_dict(), lambda: _show(written))


def _show(written: Report) -> None:
    show_headlines(written.results)
    plots = f", and {counted(len(written.plots), 'plot')} in {written.plots[0].parent}" if written.plots else ""
    print_line(f"Wrote {written.output}{plots}.")
