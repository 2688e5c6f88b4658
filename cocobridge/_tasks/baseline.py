"""A task's result set against a saved one."""

from collections.abc import Iterator
from typing import Any

from cocobridge._detection.baseline import check_same_truth, check_settings, moved


def differences(name: str, saved: dict[str, Any], now: dict[str, Any], tolerance: float) -> Iterator[str]:
    """A setting that a later release adds is not in what was saved, and is passed over."""
    before, after = ({"rules": each["rules"], **each["settings"]} for each in (saved, now))
    check_settings(name, before, after, before)
    check_same_truth(name, saved, now)
    return moved(((title, old, new, old) for title, old, new in _groups(saved, now)), tolerance)


def _groups(saved: dict[str, Any], now: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield a title and the figures before and after. Counts are left out: the rates say as much."""
    yield "overall", saved["metrics"], now["metrics"]
    before, after = ({row["name"]: row for row in each.get("per_class", ())} for each in (saved, now))
    for name, row in (after | before).items():
        keys = [key for key, value in row.items() if value is None or isinstance(value, float)]
        old, new = ({key: each.get(name, {}).get(key) for key in keys if key != "kind"} for each in (before, after))
        yield f"class {name!r}", old, new
