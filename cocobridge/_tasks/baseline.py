"""A task's result set against a saved one."""

from collections.abc import Iterable, Iterator
from typing import Any

from cocobridge._detection.baseline import check_same_truth, check_settings, moved
from cocobridge._model.advice import as_arguments
from cocobridge._model.errors import InputError

_READINGS = {"binary-masks": "binary", "area-differs": "recompute_area", "class-spellings": None}
"""The notes that change the metrics, each with the setting that asks for the same."""


def differences(name: str, saved: dict[str, Any], now: dict[str, Any], tolerance: float) -> Iterator[str]:
    """A setting that a later release adds is not in what was saved, and is passed over."""
    _check_same_reading(name, saved, now)
    before, after = ({"rules": each["rules"], **each["settings"]} for each in (saved, now))
    check_settings(name, before, after, dict.fromkeys([*before, "binary"]))  # That is saved only where it is on.
    check_same_truth(name, saved, now)
    if after.get("without_hits") == "undefined" and saved["metrics"]["recall"] == 0:
        saved = saved | {"metrics": saved["metrics"] | {"MLE": None}}  # Earlier releases saved it as 0.
    return moved(_groups(saved, now), tolerance)


def _check_same_reading(name: str, saved: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse a baseline whose files were scored as they are, where the default now reads them otherwise."""
    warned = {each["code"] for each in saved["warnings"]}
    noted = _READINGS.keys() & {each["code"] for each in now["notes"]}
    # The releases that saved no notes chose no reading unasked.
    unasked = {code for code in noted if not saved["settings"].get(_READINGS[code])}
    allow = sorted(noted & warned if "notes" in saved else unasked)
    fix: dict[str, Any] = {"allow": allow} if allow else {}
    if "infinite-psnr" in warned and saved["metrics"]["PSNR"] is None and now["metrics"]["PSNR"] is not None:
        was_mixed = any(row["PSNR"] is not None for row in saved["per_image"])
        if was_mixed and any(row["PSNR"] is None for row in now["per_image"]):
            fix["rules"] = saved["rules"]
    if fix:
        raise InputError(
            f"{name} was scored in another reading of the files than the default one, so the metrics cannot be "
            f"compared. Save a new baseline, or pass {as_arguments(fix)} for the reading that it has.",
            fix=fix,
        )


def _groups(saved: dict[str, Any], now: dict[str, Any]) -> Iterator[tuple[str, Any, Any, Iterable[str]]]:
    """Yield what `moved` takes. Counts are left out: the rates say as much."""
    yield "overall", saved["metrics"], now["metrics"], saved["metrics"]
    before, after = ({row["name"]: row for row in each.get("per_class", ())} for each in (saved, now))
    for name, row in (after | before).items():
        keys = [key for key, value in row.items() if key != "kind" and isinstance(value, float | None)]
        yield f"class {name!r}", before.get(name, dict.fromkeys(keys)), after.get(name, {}), keys
