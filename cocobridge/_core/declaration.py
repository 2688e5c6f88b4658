"""Each option is declared once, as a field of a dataclass.

Its flag, its keyword, its validation, the commands that take it and its place in a sidecar are all derived from that.
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

from cocobridge._core.errors import OptionError, UnknownOptionError

OptionSide = Literal["truth", "predictions", "model", "both", "scoring"]
"""What an option applies to. "predictions" is how a file of predictions is written, and "model" is what its values
mean.
"""


class Range(NamedTuple):
    holds: Callable[[float], bool]
    advice: str


ABOVE_ZERO = Range(lambda value: 0 < value < math.inf, "a number above 0")
ZERO_OR_MORE = Range(lambda value: 0 <= value < math.inf, "0 or more")


class Option(NamedTuple):
    """What `option` declares."""

    help: str
    side: OptionSide
    default: Any = None
    choices: tuple[str, ...] = ()
    within: Range | None = None
    per_run: bool = False
    recorded: Literal["value", "path", "no"] = "value"
    only_for: Collection[str] | None = None
    not_for: Collection[str] = ()
    flag: Mapping[str, Any] | None = None

    @property
    def is_switch(self) -> bool:
        return self.flag == {} and not self.choices

    def is_for(self, command: str) -> bool:
        """Say whether a command takes this option. `val` writes the predictions itself, so it needs none about them."""
        command = "drift" if command == "assert_same_predictions" else command
        if command == "val" and self.side == "predictions":
            return False
        return command not in self.not_for and (self.only_for is None or command in self.only_for)

    def check(self, name: str, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise OptionError(f"{name} is {value!r}. Choose from {', '.join(self.choices)}.")
        if self.within and not (isinstance(value, Real) and self.within.holds(float(value))):
            raise OptionError(f"{name} is {value!r}; give {self.within.advice}.")


def option(
    help: str,
    side: OptionSide,
    *,
    default: Any = None,
    choices: Any = None,
    within: Range | None = None,
    per_run: bool | None = None,
    recorded: Literal["value", "path", "no"] = "value",
    only_for: Collection[str] | None = None,
    not_for: Collection[str] = (),
    has_flag: bool = True,
    **flag: Any,
) -> Any:
    """Declare a field as an option. Without `choices` or a `metavar`, it is a switch.

    Args:
        choices: A `Literal` of the values that it may have.
        per_run: Whether it may differ between the runs of a comparison. By default it may, unless it applies only to
            the ground truth or to the scoring.
        recorded: How a sidecar keeps it. A "path" is kept relative to the sidecar.
        only_for: The commands that take it, if not all do.
        not_for: The commands that do not.
        **flag: Further arguments of argparse's `add_argument`, such as `metavar` and `type`.
    """
    per_run = side not in ("truth", "scoring") if per_run is None else per_run
    about = (default, get_args(choices), within, per_run, recorded, only_for, not_for, flag if has_flag else None)
    return field(default=default, metadata={"option": Option(help, side, *about)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A set of options, which are validated on construction. None means that an option was not given."""

    def __post_init__(self) -> None:
        for name, each in self.declared().items():
            if (value := getattr(self, name)) is not None:
                each.check(name, value)

    @classmethod
    @cache
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls) if each.metadata}


def check_keywords(taker: Callable[..., Any] | str, given: Collection[str], known: Collection[str]) -> None:
    """Refuse an unknown keyword, and suggest the closest one. `taker` is a function or an argument's name."""
    if unknown := [name for name in given if name not in known]:
        from difflib import get_close_matches

        names = list(known)
        if not isinstance(taker, str):
            names += [name for name in inspect.signature(taker).parameters if name != "options"]
        called, nearest = getattr(taker, "__name__", taker), get_close_matches(str(unknown[0]), names, 1, 0)[0]
        raise UnknownOptionError(f"{called} has no option {unknown[0]!r}. The nearest is {nearest!r}.")
