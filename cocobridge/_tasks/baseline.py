"""A task's result set against a saved one."""

from collections.abc import Iterable, Iterator
from typing import Any

from cocobridge._detection.baseline import check_same_truth, check_settings, moved


def differences(name: str, saved: dict[str, Any], now: dict[str, Any], tolerance: float) -> Iterator[str]:
    """A setting that a later release adds is not in what was saved, and is passed over."""
    before, after = ({"rules": each["rules"], **each["settings"]} for each in (saved, now))
    check_settings(name, before, after, before)
    check_same_truth(name, saved, now)
    return moved(_groups(saved, now), tolerance)


def _groups(saved: dict[str, Any], now: dict[str, Any]) -> Iterator[tuple[str, Any, Any, Iterable[str]]]:
    """Yield what `moved` takes. Counts are left out: the rates say as much."""
    yield "overall", saved["metrics"], now["metrics"], saved["metrics"]
    before, after = ({row["name"]: row for row in each.get("per_class", ())} for each in (saved, now))
    for name, row in (after | before).items():
        keys = [key for key, value in row.items() if key != "kind" and isinstance(value, float | None)]
        yield f"class {name!r}", before.get(name, dict.fromkeys(keys)), after.get(name, {}), keys
