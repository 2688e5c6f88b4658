"""`cocobridge explore`."""

import argparse
from contextlib import suppress

from cocobridge._api.explore import explore
from cocobridge._cli import arguments
from cocobridge._cli.output import Exit, finish
from cocobridge._cli.overrides import add_run_overrides, keywords_with_runs
from cocobridge._report.terminal import print_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser, nargs="+")
    add = parser.add_argument
    add("--port", type=int, default=0, metavar="N", help="the port to listen on, at 127.0.0.1 (default: any free port)")
    add("--no-browser", action="store_true", help="print the page's address without opening a browser")
    add("--by", action="append", metavar="NAME", help="a further field to slice by; may be repeated")
    add_run_overrides(parser)


def run(args: argparse.Namespace) -> int:
    """Ctrl-C is how this command is meant to end."""
    explorer = explore(browser=False, **keywords_with_runs(args, without=("no_browser",)))
    with explorer, suppress(KeyboardInterrupt):
        if code := finish(args, explorer.to_dict(), lambda: print_line(f"Open {explorer.url} (press Ctrl-C to stop).")):
            return code
        if not args.no_browser:
            explorer._open_in_browser()
        explorer.wait()
    return Exit.SUCCESS
