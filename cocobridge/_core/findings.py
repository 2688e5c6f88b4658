"""What the readers and checks find in the input, and what becomes of it: a note, a stop or a warning."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from cocobridge._core.advice import as_arguments, worded
from cocobridge._core.codes import CODES, Outcome
from cocobridge._core.errors import InputError, InputWarning, OptionError

Fix = Mapping[str, Any]
"""Options to change. None means that the option should be left out, and `...` stands for a value that only the user
knows.
"""
T = TypeVar("T")
_MOST_RETRIES = 3


class Note(NamedTuple):
    """Says how the input was read, in a case where the files themselves make their meaning clear."""

    code: str
    """A stable name for this kind of note."""
    message: str
    """What was found, and what was done about it."""


@dataclass(frozen=True)
class Finding:
    """Something that was noticed in the input. Its code decides what happens, by the table in `codes`."""

    code: str
    text: str
    """The evidence and the advice, which names options with `advice.flag`."""
    fix: Fix = field(default_factory=dict)
    overruled: bool = False
    """Whether it was reduced to a warning, because the user allowed it or the evidence is too weak for a stop."""

    @property
    def outcome(self) -> Outcome:
        return "warning" if self.overruled else CODES[self.code][0]

    @property
    def message(self) -> str:
        return worded(self.text)

    def as_warning(self) -> "Finding":
        return replace(self, overruled=True)

    def within(self, context: str, advice: str = "") -> "Finding":
        """Return the same finding, prefixed with the name of the input that it is about."""
        return replace(self, text=f"{context}: {self.text} {advice}".rstrip())

    def advising(self, options: Collection[str], where: str) -> "Finding":
        """If the fix needs other input options than the command takes, say `where` those can be given."""
        if self.fix.keys() <= {*options, "max_dets", "rules", "iou_type"}:
            return self
        return replace(self, text=f"{self.text} That is an option of {where}.")


def notes_among(findings: Iterable[Finding]) -> tuple[Note, ...]:
    return tuple(Note(each.code, each.message) for each in findings if each.outcome == "note")


def warnings_among(findings: Iterable[Finding]) -> tuple[InputWarning, ...]:
    return tuple(InputWarning(each.code, each.text, each.fix) for each in findings if each.outcome != "note")


def allowed_codes(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Read the option `allow`, and refuse a code that does not exist."""
    words = [given] if isinstance(given, str) else given or ()
    codes = tuple(code.strip() for word in words for code in str(word).split(","))
    if unknown := [code for code in codes if code not in CODES]:
        from difflib import get_close_matches

        nearest = get_close_matches(unknown[0], CODES, n=1, cutoff=0)[0]
        raise OptionError(
            f"{unknown[0]!r} cannot be allowed, because there is no such code. The nearest is {nearest!r}."
        )
    return codes


def settle(findings: Iterable[Finding], allow: Collection[str] = (), stated: Collection[str] = ()) -> list[Finding]:
    """Raise an `InputError` if any finding is a stop, and otherwise return them all.

    A stop becomes a warning if its code is in `allow`, or if its fix would change an option that the caller `stated`.
    """
    settled = [
        each.as_warning() if each.outcome == "stop" and (each.code in allow or each.fix.keys() & {*stated}) else each
        for each in findings
    ]
    if stops := [each for each in settled if each.outcome == "stop"]:
        raise stop_for(stops, allow)
    return settled


def stop_for(stops: Sequence[Finding], allow: Collection[str] = ()) -> InputError:
    """Combine all the stops into one error, whose `fix` has all the options to pass."""
    fix = {option: value for each in stops for option, value in each.fix.items()}
    codes = list(dict.fromkeys([*allow, *(each.code for each in stops)]))
    sentences = [f"[{each.code}] {each.text}" for each in stops]
    if sum(bool(each.fix) for each in stops) > 1:
        sentences.append(f"To fix all of these, pass {as_arguments(fix)}.")
    sentences.append(f"Nothing was scored. To score the files as they are, pass {as_arguments({'allow': codes})}.")
    return InputError(" ".join(sentences), code=stops[0].code, fix=fix, stops=stops)


def naming_every_fault(attempt: Callable[[Fix], T]) -> T:
    """Return `attempt({})`. If it fails with a fix, retry with that fix, so that the error also names later faults."""
    try:
        return attempt({})
    except InputError as first:
        errors, fix = [first], dict(first.fix)
    while fix and ... not in fix.values() and len(errors) <= _MOST_RETRIES:
        try:
            attempt(fix)
            break
        except InputError as further:
            if isinstance(further, OptionError) or further.fix.keys() & fix.keys():
                break
            if not any(_is_same_fault(further, each) for each in errors):
                errors.append(further)
            if not further.fix:
                break
            fix |= further.fix
    if len(errors) == 1:
        raise errors[0]
    stops = list({each.code: each for error in errors for each in error._stops}.values())
    refusals = [error._text for error in errors if not error._stops]
    if not refusals:
        raise stop_for(stops)
    sentences = [
        *refusals,
        *(f"[{each.code}] {each.text}" for each in stops),
        f"To fix all of these, pass {as_arguments(fix)}.",
    ]
    raise type(errors[0])(" ".join(sentences), code=errors[0].code, fix=fix)


def _is_same_fault(error: InputError, earlier: InputError) -> bool:
    if error._stops:
        return {each.code for each in error._stops} <= {each.code for each in earlier._stops}
    return bool(error.args == earlier.args)


class _HasWarnings(Protocol):
    @property
    def warnings(self) -> Sequence[InputWarning]: ...


_Warned = TypeVar("_Warned", bound=_HasWarnings)


def warn_and_return(result: _Warned) -> _Warned:
    """Issue a result's warnings in Python, and return it."""
    emit_warnings(result.warnings)
    return result


def emit_warnings(found: Iterable[InputWarning]) -> None:
    """Issue warnings at the line that called the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("cocobridge.", "contextlib")):
        frame, level = frame.f_back, level + 1
    for warning in found:
        warnings.warn(warning, stacklevel=level)
