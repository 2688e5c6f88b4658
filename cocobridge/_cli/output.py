"""How every command ends: results to stdout, notes and warnings to stderr, and an exit code."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import Any, TextIO

from cocobridge._core.output import as_json
from cocobridge._core.typesetting import encodable, printable


class Exit(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USAGE = 2
    NOT_FOUND = 3
    UNUSABLE = 4
    GATE_FAILED = 5
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def finish(
    args: argparse.Namespace, payload: Mapping[str, Any], show: Callable[[], None], *, passed: bool = True
) -> Exit:
    """Print `payload` under --json, else call `show`. `passed` is the verdict of the command's own gate.

    The payload has `schema_version`, `notes` and `warnings`, and may have `input`: lines on what was read.
    """
    described = payload.get("input", [])
    for line in [described] if isinstance(described, str) else described:
        note(args, line)
    if args.json:
        print(as_json(payload))
    else:
        show()
    sys.stdout.flush()
    for kind in ("note", "warning"):
        for each in payload[f"{kind}s"]:
            note(args, f"{kind} [{each['code']}]: {each['message']}")
    refused = args.strict and any(warning["code"] not in args.allow for warning in payload["warnings"])
    return Exit.SUCCESS if passed and not refused else Exit.GATE_FAILED


def note(args: argparse.Namespace, line: str) -> None:
    if not args.quiet:
        say(line)


def note_failed_gates(args: argparse.Namespace, gates: Iterable[Mapping[str, Any]]) -> None:
    for gate in gates:
        if not gate["passed"]:
            note(args, f"failed: {gate['message']}")


def say(line: str) -> None:
    """Print a line on stderr. If nobody reads it, the command still does its work and gives its exit code."""
    try:
        print(encodable(printable(line), sys.stderr.encoding), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Keep Python from trying again, as it exits, to flush what the stream would not take."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
