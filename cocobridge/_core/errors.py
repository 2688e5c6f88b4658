"""What cocobridge raises and warns with, and how those messages quote the input."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cocobridge._core.advice import with_flags, worded


class InputError(ValueError):
    """The input cannot be scored, or its metrics would be wrong. The message gives the evidence.

    `code` is a stable name for the kind of error. `fix` holds the keyword arguments to pass when you try again, with
    `...` for a value that only you can know. It is empty if no option would help.
    """

    code = "invalid-input"

    def __init__(
        self,
        message: str = "",
        *,
        code: str | None = None,
        fix: Mapping[str, Any] | None = None,
        stops: Sequence[Any] = (),
    ) -> None:
        super().__init__(with_flags(message))
        self._text = message
        self.code = code or self.code
        self.fix = dict(fix or {})
        self._stops = tuple(stops)
        """The findings behind it, if it is made of stops."""

    def __str__(self) -> str:
        return worded(self._text)

    def _within(self, context: str, advice: str = "") -> "InputError":
        """Return the same error, prefixed with the name of the input that it is about."""
        message = f"{context}: {self._text} {advice}".rstrip()
        return type(self)(message, code=self.code, fix=self.fix, stops=self._stops)


class InputNotFoundError(InputError, FileNotFoundError):
    """An input path does not exist."""

    code = "not-found"


class OptionError(InputError):
    """An option does not exist, or has an invalid value."""

    code = "invalid-option"


class UnknownOptionError(OptionError, TypeError):
    """A keyword argument that the function does not have."""


class InvalidValueError(InputError):
    """A value that makes no sense but that pycocotools scores anyway, such as a negative width."""


class InputWarning(UserWarning):
    """The input was scored as it is, but there is something that you should know about it.

    `code` is a stable name for the kind of warning. `fix` holds the keyword arguments that correct the problem. It is
    empty if no option would help.
    """

    def __init__(self, code: str, message: str, fix: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, with_flags(message), fix)
        self.code = code
        self.fix = dict(fix or {})
        self._text = message

    @property
    def message(self) -> str:
        """What was noticed, and what to do about it."""
        return worded(self._text)

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"

    def to_dict(self) -> dict[str, Any]:
        """Return the warning as the command line's JSON has it."""
        fix = {option: value for option, value in self.fix.items() if value is not ...}
        return {"code": self.code, "message": with_flags(self._text), "fix": fix}


def excerpt(value: object, length: int = 80) -> str:
    """Quote a user's value for a message, shortened and on one line."""
    text = " ".join(repr(value).split())
    return text if len(text) <= length else text[: length - 3] + "..."


def escape_surrogates(text: str) -> str:
    """Spell out those bytes of a file name that are not UTF-8, which Python holds as lone surrogates."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", text)


def first_few(words: Sequence[str], most: int = 5) -> str:
    return ", ".join(words) if len(words) <= most else f"{', '.join(words[:most])} and {len(words) - most:,} more"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write "1 image" or "1,200 images"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"
