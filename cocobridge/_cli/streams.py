"""Standard streams that may have been closed at the other end."""

import os
import sys
from typing import TextIO

from cocobridge._core.typesetting import encodable, printable


def say(line: str) -> None:
    """Print a line on stderr. If nobody reads it, the command still does its work and gives its exit code."""
    try:
        print(encodable(printable(line), sys.stderr.encoding), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Keep Python from trying again, as it exits, to flush what the stream would not take."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
