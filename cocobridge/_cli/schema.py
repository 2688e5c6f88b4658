"""`cocobridge --help-json`: every command and argument, for programs that build a command line or a form."""

import argparse
from typing import Any

from cocobridge._cli.arguments import value_of
from cocobridge._cli.output import Exit
from cocobridge._core.output import as_json, payload
from cocobridge._core.version import __version__

_TYPES: dict[object, str] = {int: "integer", float: "number"}


def print_schema(parser: argparse.ArgumentParser) -> None:
    """argparse has no public way to list a parser's arguments."""
    commands = next(action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    schema = {
        "name": parser.prog,
        "version": __version__,
        "description": parser.description,
        "commands": {name: _command(command) for name, command in commands.choices.items()},
        "exit_codes": {code.name.lower(): code.value for code in Exit},
    }
    print(as_json(payload(schema, ())))


def print_command(parser: argparse.ArgumentParser) -> None:
    """Print one command's part of the same."""
    print(as_json(payload({"name": parser.prog, **_command(parser)}, ())))


def _command(parser: argparse.ArgumentParser) -> dict[str, Any]:
    shown = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
    return {"description": parser.description, "arguments": list(map(_describe, shown))}


def _describe(action: argparse.Action) -> dict[str, Any]:
    several = action.nargs in ("*", "+")
    return {
        "name": action.dest,
        "flags": action.option_strings,
        "type": "boolean"
        if action.nargs == 0
        else _TYPES.get(getattr(action.type, "__wrapped__", action.type), "string"),
        "required": action.required and action.nargs != "*",
        "multiple": several or isinstance(action.default, list),
        "default": None if action.default is argparse.SUPPRESS else value_of(action.default),
        "choices": action.choices and list(action.choices),
        "metavar": action.metavar,
        # Python 3.10 appends the default to the help of a switch.
        "help": (action.help or "").removesuffix(" (default: %(default)s)").replace("%%", "%"),
    }
