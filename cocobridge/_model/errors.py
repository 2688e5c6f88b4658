"""What cocobridge raises and warns with, and how those messages quote the input."""

import re
import sys
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from cocobridge._model.advice import worded


class InputError(ValueError):
    """Input that cannot be scored. The message names the file, the record, the value and the fix.

    `fix` holds the keyword arguments that the message proposes, with `...` for a value that only the caller knows.
    """

    def __init__(self, message: str = "", *, fix: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.fix = dict(fix or {})

    def __str__(self) -> str:
        return worded(super().__str__())

    def _within(self, context: str, advice: str = "") -> "InputError":
        """Return the same error, said of one of several inputs."""
        return type(self)(f"{context}: {self.args[0]} {advice}".rstrip(), fix=self.fix)


class InputNotFoundError(InputError, FileNotFoundError):
    """A path that does not exist."""


class OptionError(InputError):
    """An option that does not exist, or that has a value which it cannot take."""


class UnknownOptionError(OptionError, TypeError):
    """A keyword argument that the function does not have."""


class UnsoundValueError(InputError):
    """A value that makes no sense but that pycocotools scores anyway, such as a negative width."""


class InputWarning(UserWarning):
    """Input that was scored as given, but looks wrong.

    `code` is stable. `fix` holds the keyword arguments that correct the fault, and is empty if no option does.
    """

    def __init__(self, code: str, message: str, fix: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, message, fix)
        self.code = code
        self.fix = dict(fix or {})
        self._text = message

    @property
    def message(self) -> str:
        """What was noticed, and what to do about it."""
        return worded(self._text)

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"

    def _within(self, context: str, advice: str = "") -> "InputWarning":
        """Return the same warning, said of one of several inputs."""
        return InputWarning(self.code, f"{context}: {self._text} {advice}".rstrip(), self.fix)

    def _advising(self, options: Collection[str], where: str) -> "InputWarning":
        """Say `where` the fix can be given, if a command takes only these input options."""
        if self.fix.keys() <= {*options, "max_dets", "rules"}:
            return self
        return InputWarning(self.code, f"{self._text} That is an option of {where}.", self.fix)

    def to_dict(self) -> dict[str, Any]:
        """Return the warning as the command line's JSON has it."""
        return {"code": self.code, "message": self._text, "fix": self.fix}


class _HasWarnings(Protocol):
    @property
    def warnings(self) -> Sequence[InputWarning]: ...


_Warned = TypeVar("_Warned", bound=_HasWarnings)


def excerpt(value: object, length: int = 80) -> str:
    """Quote a user's value in a message, on one line and not at length."""
    text = " ".join(repr(value).split())
    return text if len(text) <= length else text[: length - 3] + "..."


def spelled(text: str) -> str:
    """Spell out those bytes of a file name that are not UTF-8, which Python holds as lone surrogates."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", text)


def first_few(words: Sequence[str], most: int = 5) -> str:
    return ", ".join(words if len(words) <= most else [*words[:most], "..."])


def first_few_and_count(words: Sequence[str]) -> str:
    return ", ".join(words) if len(words) <= 5 else f"{', '.join(words[:5])} and {len(words) - 5:,} more"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write "1 image" or "1,200 images"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def announce(result: _Warned) -> _Warned:
    """Issue a result's warnings in Python, at the line that called the package, and return it."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("cocobridge.", "contextlib")):
        frame, level = frame.f_back, level + 1
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=level)
    return result
