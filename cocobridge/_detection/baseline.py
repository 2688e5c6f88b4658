"""A result set against a saved one."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from cocobridge._detection.defaults import OF_THE_TRUTH
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.given import Given
from cocobridge._detection.result import COUNTS
from cocobridge._formats.io.source import Source
from cocobridge._geometry import geometry_named
from cocobridge._model.advice import as_arguments
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import SHAPES, PathLike
from cocobridge._model.output import SCHEMA_VERSION, Output

_SETTINGS = (
    "iou_type",
    "rules",
    "where",
    "max_dets",
    "iou_thresholds",
    "sigmas",
    "score_threshold",
    "iou_threshold",
    "max_dets_per_image",
    "max_dets_per_class",
)
_OF_A_CLASS = ("AP", "AP50", "AP75", "AR", "tp", "fp", "fn")
_ABSENT = dict.fromkeys(_OF_A_CLASS) | dict.fromkeys(COUNTS, 0)
"""A class that the targets lack, and that only the other model predicted."""


Lister = Callable[[str, dict[str, Any], dict[str, Any], float], Iterator[str]]
"""From the baseline's name, the saved and the present JSON, and the tolerance, to a line for each group that moved."""


def differences_from(baseline: PathLike, result: Output, tolerance: float, lister: Lister | None = None) -> str:
    """List, class by class, what has moved by more than the tolerance. Empty if nothing has."""
    if not 0 <= tolerance <= 1:
        raise OptionError(f"The tolerance is {tolerance}; give a fraction from 0 to 1, such as 0.001.")
    now = result.to_dict()
    lines = list((lister or _differences)(str(baseline), read_baseline(baseline, now, lister), now, tolerance))
    return "\n  ".join([f"The result differs from {baseline} by more than {tolerance:g}:", *lines]) if lines else ""


def read_baseline(baseline: PathLike, now: dict[str, Any], lister: Lister | None = None) -> dict[str, Any]:
    """Read a saved result, and refuse one that cannot fairly be set against the JSON in `now`."""
    source = Source(baseline)
    saved: dict[str, Any] = source.json
    try:
        if saved["schema_version"] > SCHEMA_VERSION:
            raise InputError(f"{source.name} was saved by a newer cocobridge. Upgrade to read it.")
        if (task := saved.get("task", "detect")) != now.get("task", "detect"):
            raise InputError(f"{source.name} is a result of another task, {task}. Save a new baseline.")
        list((lister or _differences)(source.name, saved, now, 0))  # This checks the settings, and reads every figure.
    except InputError as error:
        if lister or "fixed" not in saved or (fix := _reading_of(saved)) in ({}, _reading_of(now)):
            raise
        raise InputError(f"{error.args[0]} It was read as with {as_arguments(fix)}.", fix=fix) from error
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{source.name} is not a saved result. Make one with result.to_json().") from error
    return saved


def read_as_then(given: Given, baseline: PathLike) -> Given:
    """Keep the cap that a baseline was made with, and read the files as they were read for it."""
    try:
        fix = _reading_of(Source(baseline).json)
    except (AttributeError, KeyError, TypeError, OptionError):  # `read_baseline` says what is wrong with it.
        return given
    if given.scoring.max_dets is not None or given.scoring.rules is not None:
        fix.pop("max_dets", None)
    allow = (*given.options.allow, *fix.pop("allow", ()))
    return given._replace(options=replace(given.options, allow=allow), scoring=replace(given.scoring, **fix))


def outputs_of(baseline: PathLike) -> Collection[str]:
    """Name the outputs that a baseline has metrics for beside its own."""
    saved = Source(baseline).json
    return list(saved.get("other_outputs", ())) if isinstance(saved, dict) else ()


def _reading_of(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the options under which no default reads the files otherwise than they were read for a saved result."""
    kept = (*OF_THE_TRUTH, "percent-scores", "rotated-boxes", "other-benchmark")
    allow = [each["code"] for each in saved["warnings"] if each["code"] in kept]
    if saved["rules"] != "coco" or (cap := saved["max_dets"]) is None:
        return {"allow": allow} if allow else {}
    usual = Scoring().benchmark.rules(geometry_named(saved["iou_type"])).max_dets
    return {"allow": [*allow, "dense-scenes"]} | ({} if cap == usual else {"max_dets": cap})


def check_settings(name: str, before: dict[str, Any], after: dict[str, Any], keys: Iterable[str]) -> None:
    other = [f"{key} {before.get(key)}, now {after.get(key)}" for key in keys if before.get(key) != after.get(key)]
    if other:
        listed = "; ".join(other)
        raise InputError(f"{name} was made with other settings ({listed}). Use those, or save a new baseline.")


def check_same_truth(name: str, saved: dict[str, Any], now: dict[str, Any]) -> None:
    if now["ground_truth_hash"] is None:
        raise InputError(
            "This result comes from overridden COCOeval methods, so what it was scored against is unknown."
        )
    key = "objects_hash" if "objects_hash" in saved and "objects_hash" in now else "ground_truth_hash"
    if saved[key] != now[key]:
        raise InputError(f"{name} was made from other ground truth. Use the same, or save a new baseline.")


def _differences(name: str, saved: dict[str, Any], now: dict[str, Any], tolerance: float) -> Iterator[str]:
    check_settings(name, saved | saved["fixed"], now | now["fixed"], _SETTINGS)
    check_same_truth(name, saved, now)
    _check_same_slice(name, saved, now)
    rates = ("precision", "recall", "f1")
    before, after = ({row["id"]: row for row in each["per_class"]} for each in (saved, now))
    groups = [
        ("overall", saved["metrics"], now["metrics"], tuple(saved["metrics"])),
        ("micro", saved["fixed"]["micro"], now["fixed"]["micro"], (*rates, "tp", "fp", "fn")),
        ("macro", saved["fixed"]["macro"], now["fixed"]["macro"], rates),
        *(
            (f"class {row['name']!r}", before.get(key, _ABSENT), after.get(key, _ABSENT), _OF_A_CLASS)
            for key, row in (after | before).items()
        ),
    ]
    yield from moved(groups, tolerance)
    for output, old in saved.get("other_outputs", {}).items():
        if new := now.get("other_outputs", {}).get(output):
            yield from (f"{SHAPES[output]}, {line}" for line in _differences(name, old, new, tolerance))
        else:
            yield f"{SHAPES[output]}: the baseline has them, and this result does not"


def _check_same_slice(name: str, saved: dict[str, Any], now: dict[str, Any]) -> None:
    """The hash of the ground truth leaves out the attributes by which `--where` picks objects."""
    if "where" not in saved:
        return
    before, after = ([row["objects"] for row in each["per_class"]] for each in (saved, now))
    if before != after or saved.get("where_hash", now.get("where_hash")) != now.get("where_hash"):
        raise InputError(
            f"{name} was made when {' and '.join(saved['where'])} picked other objects, so their attributes have "
            "changed. Restore them, or save a new baseline."
        )


def moved(groups: Iterable[tuple[str, Any, Any, Iterable[str]]], tolerance: float) -> Iterator[str]:
    """Each group is a title, the figures before and after, and the keys to look at."""
    for title, old, new, keys in groups:
        changes = [
            f"{key} {shown(old[key])} -> {shown(new.get(key))}"
            for key in keys
            if _differs(old[key], new.get(key), tolerance * (old["objects"] if key in COUNTS else 1))
        ]
        if changes:
            yield f"{title}: {', '.join(changes)}"


def _differs(old: float | None, new: float | None, allowed: float) -> bool:
    return old != new if old is None or new is None else abs(new - old) > allowed


def shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
