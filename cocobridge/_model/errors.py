"""What cocobridge raises and warns with."""

from collections.abc import Mapping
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

    def to_dict(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "fix": self.fix}
