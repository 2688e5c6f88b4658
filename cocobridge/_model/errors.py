"""What cocobridge raises and warns with, and how those messages quote the input."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any


class InputError(ValueError):
    """Input that cannot be scored. The message names the file, the record, the value and the fix."""


class InputNotFoundError(InputError, FileNotFoundError):
    """A path that does not exist."""


class OptionError(InputError):
    """An option with a value that it cannot take."""


class UnsoundValueError(InputError):
    """A value that makes no sense but that pycocotools scores anyway, such as a negative width."""


class InputWarning(UserWarning):
    """Input that was scored as given, but looks wrong.

    `code` is stable. `fix` holds the keyword arguments that correct the fault, and is empty if no option does.
    """

    def __init__(self, code: str, message: str, fix: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, message, fix)
        self.code = code
        self.message = message
        self.fix = dict(fix or {})

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"

    def _advising(self, options: Collection[str], where: str) -> "InputWarning":
        """Say `where` the fix can be given, if a command takes only these input options."""
        if self.fix.keys() <= {*options, "max_dets"}:
            return self
        return InputWarning(self.code, f"{self.message} That is an option of {where}.", self.fix)

    def to_dict(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "fix": self.fix}


def excerpt(value: object, length: int = 80) -> str:
    """Quote a user's value in a message, on one line and not at length."""
    text = " ".join(repr(value).split())
    return text if len(text) <= length else text[: length - 3] + "..."


def first_few(words: Sequence[str], most: int = 5) -> str:
    return ", ".join(words[:most]) + ", ..." * (len(words) > most)


def first_few_and_count(words: Sequence[str]) -> str:
    return ", ".join(words[:5]) + f" and {len(words) - 5:,} more" * (len(words) > 5)
