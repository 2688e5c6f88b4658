"""`--workers` and `--scheduler`."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cocobridge._core.parallel.workers import cores, working


def add_workers(parser: argparse.ArgumentParser) -> None:
    """Call this after the command has added its own arguments, among which `val` has `--workers`."""
    group = parser.add_argument_group("workers")
    if not any(action.dest == "workers" for action in parser._actions):
        summary = "processes that may read and score large input (default: one for each core allowed)"
        group.add_argument("--workers", type=int, metavar="N", help=summary)
    group.add_argument("--scheduler", metavar="ADDRESS", help="let a Dask cluster do that, as in tcp://HOST:8786")


@contextmanager
def workers_of(args: argparse.Namespace, *, may_fork: bool) -> Iterator[None]:
    with ExitStack() as stack:
        client = None
        if args.scheduler is not None:
            from cocobridge._core.parallel.cluster import connected

            client = stack.enter_context(connected(args.scheduler))
        with working(cores() if args.workers is None else args.workers, client, may_fork=may_fork and client is None):
            yield
