"""Let a command take `name=value` for `--name value`, and `name` for a switch, as LibreYOLO does."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def accept_pairs(parser: argparse.ArgumentParser) -> None:
    """The words are rewritten before they are parsed, so both spellings are checked alike and can be mixed."""
    parse = parser.parse_known_args

    def parse_with_pairs(args: Sequence[str], namespace: Any = None) -> Any:
        return parse(list(_as_flags(parser, args)), namespace)

    parser.parse_known_args = parse_with_pairs  # type: ignore[method-assign,assignment]


def _as_flags(parser: argparse.ArgumentParser, words: Sequence[str]) -> Iterator[str]:
    actions = {flag: action for action in parser._actions for flag in action.option_strings}
    for before, word in zip(["", *words], words, strict=False):
        name, sign, value = word.partition("=")
        flag = "--" + name.replace("_", "-")
        action = actions.get(flag)
        if action is None or (before in actions and actions[before].nargs is None):
            yield word
        elif not sign:
            yield flag if action.nargs == 0 and (before not in actions or actions[before].nargs == 0) else word
        elif action.nargs in (0, "?") and value.lower() in _TRUTH:
            if _TRUTH[value.lower()]:
                yield flag
            elif (negative := f"--no-{flag[2:]}") in actions:
                yield negative
        elif action.nargs == 0:
            parser.error(f"{name} is {value!r}; give True or False")
        else:
            yield f"{flag}={value}"
