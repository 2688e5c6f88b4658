"""The `.meta.json` file beside a result file: what produced the results, and what they are to be scored against."""

import json
from pathlib import Path
from typing import Any

import msgspec

from cocobridge._core.errors import InputError, excerpt
from cocobridge._io.files.source import Source
from cocobridge._runs.hashes import file_hash
from cocobridge._runs.paths import sidecar_beside
from cocobridge._runs.references import Reference
from cocobridge._runs.settings import NAMES, Settings

VERSION = 1
"""Keys may be added without raising it. Each version has a frozen fixture that must go on loading."""


class Origin(msgspec.Struct):
    sha256: str | None = None
    """Of the result file."""
    source: str | None = None
    """The name of what it was converted from, without its folder."""
    format: str | None = None


class Sidecar(msgspec.Struct):
    sidecar_version: int = VERSION
    settings: dict[str, Any] = {}
    predictions: Origin = msgspec.field(default_factory=Origin)
    ground_truth: Reference = msgspec.field(default_factory=Reference)
    train_annotations: Reference | None = None
    versions: dict[str, str] = {}
    image_ids: list[int | str] | None = None
    """The images that the run covers. None for all of them."""


class _Typed(msgspec.Struct):
    settings: Settings = msgspec.field(default_factory=Settings)


def read_sidecar(path: Path) -> tuple[Sidecar, dict[str, Any]]:
    """Return the sidecar, with every setting present, and all its JSON, in which keys that we don't know remain."""
    source = Source(path)
    version = source.json.get("sidecar_version") if isinstance(source.json, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a sidecar: its sidecar_version is {excerpt(version)}. Correct it.")
    if version > VERSION:
        raise InputError(
            f"{path} is a sidecar of version {version}, and this release reads up to version {VERSION}. "
            "Upgrade cocobridge."
        )
    try:
        json.dumps(source.json, allow_nan=False)
    except ValueError as error:
        raise InputError(f"{path} holds NaN or an infinite number. Write null for what is unknown.") from error
    sidecar: Sidecar = source.decode(Sidecar)
    sidecar.settings |= msgspec.structs.asdict(source.decode(_Typed).settings)
    sidecar.settings = dict.fromkeys(NAMES) | sidecar.settings
    return sidecar, source.json


def sidecar_of(predictions: Any) -> Sidecar | None:
    """Return the sidecar of these predictions, or None if they are not a file or have no sidecar.

    Raises an `InputError` if the sidecar cannot be read, or (with the code "predictions-changed") if it describes other
    results.
    """
    if (path := sidecar_beside(predictions)) is None:
        return None
    sidecar = read_sidecar(path)[0]
    if sidecar.predictions.sha256 not in (None, file_hash(Path(predictions))):
        message = f"{predictions} has changed since its sidecar was written, so the sidecar may describe another run."
        raise InputError(f"{message} Save the run again, or delete {path}.", code="predictions-changed")
    return sidecar


def sidecar_text(sidecar: Sidecar, earlier: dict[str, Any]) -> str:
    """Return the sidecar as JSON text. Unknown keys in the `earlier` JSON of the same run are kept."""
    now = msgspec.to_builtins(sidecar, str_keys=True)
    for key, value in earlier.items():
        if isinstance(value, dict) and isinstance(now.get(key), dict):
            now[key] |= {inner: kept for inner, kept in value.items() if inner not in now[key]}
        now.setdefault(key, value)
    return json.dumps(now, indent=1, allow_nan=False) + "\n"
