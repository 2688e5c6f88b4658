"""How a page's numbers came about: the files, the options, and what the runs' sidecars record."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from platform import python_version
from typing import Any

from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.version import __version__
from cocobridge._report.runs import setting_text
from cocobridge._runs.settings import known
from cocobridge._runs.sidecar import sidecar_of

_OPERATING_POINT = ("iou_type", "score_threshold", "score_threshold_origin", "iou_threshold")
"""These settings of a sidecar are not shown, because the page may use other values."""


def provenance_rows(described: Sequence[Mapping[str, Any]], recorded: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return a row for each setting that is known for any run, with a cell for each run."""
    columns = [
        {name.replace("_", " "): setting_text(value) for name, value in {**own, **settings}.items()}
        for own, settings in zip(described, recorded, strict=True)
    ]
    names = dict.fromkeys(name for column in columns for name, text in column.items() if text)
    return {name: [column.get(name) or "-" for column in columns] for name in names}


def software() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pycocotools", "matplotlib"))
    today = datetime.now().astimezone()
    return f"cocobridge {__version__} on {today:%Y-%m-%d}, with Python {python_version()}, {libraries}"


def recorded_settings(sources: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[Finding]]:
    """Return what each run's sidecar says, and a warning for each sidecar that cannot be relied on."""
    recorded, found = [], []
    for name, source in sources.items():
        try:
            recorded.append(_settings(source))
        except InputError as error:
            recorded.append({})
            found.append(
                Finding("sidecar-unused", f"{name}: {error} The report leaves out the settings of this sidecar.")
            )
    return recorded, found


def _settings(source: Any) -> dict[str, Any]:
    if (sidecar := sidecar_of(source)) is None:
        return {}
    return {name: value for name, value in known(sidecar.settings).items() if name not in _OPERATING_POINT}
