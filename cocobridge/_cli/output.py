"""How every command ends: results to stdout, notes and warnings to stderr, and an exit code."""

import argparse
import sys
from collections.abc import Callable, Mapping
from typing import Any

from cocobridge._cli.exits import Exit
from cocobridge._cli.streams import say
from cocobridge._core.output import as_json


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
