"""Advice about options, which is shown as flags on the command line and as keyword arguments in Python.

Until a message is shown, it holds both spellings of each piece of advice between marker characters. So a message can be
built with f-strings and sent between processes, and no other part of it, such as a user's path, is ever rewritten.
"""

import re
import shlex
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)
"""Tells `worded` which spelling to use. It is a context variable because `str(error)` takes no arguments."""

_START, _OR, _END = "\ufdd0", "\ufdd1", "\ufdd2"
"""Unicode reserves these code points for internal use by programs, so they do not occur in real text."""
_BOTH = re.compile(f"{_START}([^{_START}{_OR}]*){_OR}([^{_END}]*){_END}")


def either(*, flags: str, keywords: str) -> str:
    """Return advice for a message, given in both of its spellings."""
    return f"{_START}{with_flags(flags)}{_OR}{with_keywords(keywords)}{_END}"


def with_flags(message: str) -> str:
    return _BOTH.sub(r"\1", message)


def with_keywords(message: str) -> str:
    return _BOTH.sub(r"\2", message)


def worded(message: str) -> str:
    """Return the message with flags on the command line, and with keyword arguments in Python."""
    return with_flags(message) if on_command_line.get() else with_keywords(message)


def flag(option: str = "", placeholder: str = "", /, **values: Any) -> str:
    """Mention an option in a message: `flag("names")`, `flag("names", "FILE")` or `flag(box_format="xyxy")`."""
    if values:
        return as_arguments(values)
    if placeholder:
        return either(flags=f"{flag_of(option)} {placeholder}", keywords=f"{option}={placeholder}")
    return either(flags=flag_of(option), keywords=f"`{option}`")


def flag_of(option: str) -> str:
    """Return the name that an option has on the command line."""
    return "--" + option.replace("_", "-")


def advise(fix: Mapping[str, Any]) -> str:
    """Write a fix as a sentence. An option whose value is None is to be left out."""
    if any(value is not None for value in fix.values()):
        return f"Pass {as_arguments(fix)}."
    return f"Leave out {' and '.join(map(flag, fix))}."


def as_arguments(fix: Mapping[str, Any]) -> str:
    """Write options as flags that are safe to paste into a shell, and as keyword arguments."""
    given = {option: value for option, value in fix.items() if value is not None}
    text = either(
        flags=" ".join(_as_flag(option, value) for option, value in given.items()),
        keywords=", ".join(f"{option}={'...' if value is ... else repr(value)}" for option, value in given.items()),
    )
    if left_out := [flag(option) for option in fix if option not in given]:
        return f"{text}, without {' and '.join(left_out)}"
    return text


def as_overrides(which: str, fix: Mapping[str, Any]) -> str:
    """Write options as `--set` takes them for one of several inputs."""
    pairs = (
        _as_flag(option, value, is_override=True).removeprefix("--")
        for option, value in fix.items()
        if value is not None
    )
    return " ".join(f"--set {quoted(f'{which}:{pair}')}" for pair in pairs)


def quoted(text: str) -> str:
    """Write text as one word for the user's shell.

    On Windows that is cmd or PowerShell, and only double quotes work in both. Text that one of them would still expand
    or run within those is replaced by a placeholder.
    """
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.search(r'["\u201c-\u201e$`!\r\n]|%.*%|\\$', text):
        return "VALUE"
    return text if re.fullmatch(r"[\w+=:./-]+", text, re.ASCII) else f'"{text}"'


def _as_flag(option: str, value: Any, *, is_override: bool = False) -> str:
    if isinstance(value, bool):
        return flag_of(option if value else f"no_{option}")
    if isinstance(value, Mapping):
        value = [f"{old}={'' if new is None else new}" for old, new in value.items()]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = ",".join(value) if isinstance(value, list) else "VALUE" if value is ... else str(value)
    if is_override:  # It is quoted as a whole.
        return f"{flag_of(option)}={text}"
    return f"{flag_of(option)}{'=' if text.startswith('-') else ' '}{quoted(text)}"
