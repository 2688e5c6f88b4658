"""Advice on options. Messages are written with the command line's flags, and shown in Python with keywords."""

import re
import shlex
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

SWITCHES: set[str] = set()
"""The options that take no value. Each is added as it is declared."""

_QUOTED = r"""'[^']*'(?:"'"'[^']*')*"""
"""A word as `shlex.quote` writes it."""

_FLAG = re.compile(
    rf"""`[^`]*`
    | (?<![^\s(\[{{=]) (?: '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" ) (?!\w)
    | (?<![^\s(])--(?P<no>no-)?(?P<name>[a-z]+(?:-[a-z]+)*)(?:
        [ =](?P<quoted>{_QUOTED})
        | (?![\w=/-])(?:\ (?!(?:and|or|is|to|with|instead)\b)(?P<value>
            -\d+ | [A-Z\d](?:[\w@+,.]*[\w+])?
            | [a-z](?:[\w@+.-]*[\w+])?(?=[.,;:)]|$|\ (?:--|(?:to|with|or|for|if)\b))
        ))?
    )""",
    re.VERBOSE,
)
"""What stays as it is, between backticks or quotes; or else a flag and its value: a quoted text, a number, a
placeholder in capitals, or a word that ends its phrase."""


def worded(message: str) -> str:
    """Return the message for whoever is reading. Commands between backticks, and users' quoted text, are kept."""
    return message if on_command_line.get() else _FLAG.sub(_as_keyword, message)


def either(*, flags: str, keywords: str) -> str:
    """Choose the wording of advice that has another shape in Python."""
    return flags if on_command_line.get() else keywords


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def quoted_flag(option: str, text: str) -> str:
    """Write a flag whose value holds users' text, safe to paste into a shell. `worded` makes a keyword of it."""
    word = shlex.quote(text)
    word = f"'{text}'" if word == text else word  # The quotes tell `worded` where the value ends.
    return f"{flag_of(option)}{'=' if text.startswith('-') else ' '}{word}"


def advise(fix: Mapping[str, Any]) -> str:
    """Write a fix as a sentence. An option whose value is None is to be left out."""
    if any(value is not None for value in fix.values()):
        return f"Pass {as_arguments(fix)}."
    return f"Leave out {' and '.join(map(flag_of, fix))}."


def as_arguments(fix: Mapping[str, Any]) -> str:
    """Write options as flags that are safe to paste into a shell, or in Python as keyword arguments."""
    given = {option: value for option, value in fix.items() if value is not None}
    if on_command_line.get():
        text = " ".join(_as_flag(option, value) for option, value in given.items())
    else:
        text = ", ".join(f"{option}={'...' if value is ... else repr(value)}" for option, value in given.items())
    if left_out := [flag_of(option) for option in fix if option not in given]:
        return f"{text}, without {' and '.join(left_out)}"
    return text


def as_overrides(which: str, fix: Mapping[str, Any]) -> str:
    """Write options as `--set` takes them for one of several inputs."""
    pairs = (
        "=".join(shlex.split(_as_flag(option, value))).removeprefix("--")
        for option, value in fix.items()
        if value is not None
    )
    return " ".join(f"--set {shlex.quote(f'{which}:{pair}')}" for pair in pairs)


def _as_flag(option: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag_of(option if value else f"no_{option}")
    if isinstance(value, Mapping):
        value = [f"{old}={'' if new is None else new}" for old, new in value.items()]
    text = ",".join(value) if isinstance(value, list) else "VALUE" if value is ... else str(value)
    return f"{flag_of(option)}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def _as_keyword(flag: re.Match[str]) -> str:
    if flag["name"] is None:
        return flag[0]
    name, value = flag["name"].replace("-", "_"), flag["value"]
    if flag["quoted"] is not None:
        keyword = f"{name}={shlex.split(flag['quoted'])[0]!r}"
    elif name in SWITCHES:
        keyword = f"{name}={not flag['no']}" + (f" {value}" if value else "")
    elif value is None:
        keyword = f"`{name}`"
    elif value.isupper() or re.fullmatch(r"-?[\d.]+", value):
        keyword = f"{name}={value}"
    else:
        keyword = f"{name}={value!r}"
    return keyword + ("," if flag.string.startswith(" --", flag.end()) else "")
