"""Have the model's framework find a data set by its name, or download it. No script runs without leave."""

import hashlib
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from cocobridge._core.errors import InputError, InputNotFoundError
from cocobridge._core.options import InputOptions, is_path
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.models import reason
from cocobridge._io.files.inputs import protecting_inputs
from cocobridge._io.files.markup import load_yaml
from cocobridge._io.files.output import write_text
from cocobridge._io.files.source import Source
from cocobridge._io.formats.yolo_layout import YAML_SUFFIXES, find_layout

_NAME = re.compile(r"[\w-]+(\.ya?ml)?")
_URL = re.compile(r"https?://\S+")


def check_data(data: Any) -> None:
    """Refuse a mistyped path before the model is loaded."""
    if is_path(data) and not _NAME.fullmatch(str(data)):
        Source(data)


def locate(data: Any, split: str | None, adapter: Adapter, folder: Path, *, allow_scripts: bool) -> Any:
    """Return data that cocobridge can read. A YAML file whose images lie elsewhere is copied into `folder`."""
    adapter = getattr(adapter, "inner", None) or adapter
    if not is_path(data):
        return data
    file = Path(data)
    if by_name := not file.exists():
        file = _by_name(str(data), adapter)
    elif file.suffix.lower() not in YAML_SUFFIXES or not _keys(file).get("download") or _is_there(file, split):
        return data
    elif not adapter.fetches:
        raise InputNotFoundError(f"The images of {data} are not there, and {adapter.name} downloads none. Fetch them.")
    print(f"{data} is not here, so {adapter.name} is left to find or download it.", file=sys.stderr)
    try:
        copy = _rooted(file, adapter.fetch_data(file, download=False), folder)
    except FileNotFoundError:
        copy = None
    if copy is None or not _is_there(copy, split):
        copy = _rooted(file, _download(file, adapter, allow_scripts), folder)
    return data if not by_name and _is_there(file, split) else copy


def _by_name(name: str, adapter: Adapter) -> Path:
    if adapter.fetches:
        with suppress(FileNotFoundError):
            return adapter.find_data(name if name.endswith(YAML_SUFFIXES) else f"{name}.yaml")
    raise InputNotFoundError(f"{name}: no such file or folder, nor a data set that {adapter.name} knows by name.")


def _download(file: Path, adapter: Adapter, allow_scripts: bool) -> Path:
    source = str(_keys(file).get("download") or "").strip()
    if source and not _URL.fullmatch(source) and not allow_scripts:
        raise InputError(
            f"The images of {file} are not there, and its `download` is a script. Read it, and if you trust it, pass "
            "--allow-download-scripts.",
            fix={"allow_download_scripts": True},
        )
    try:
        return adapter.fetch_data(file, download=True)
    except Exception as error:  # The network, the archive and the script each fail in their own way.
        raise InputNotFoundError(f"{adapter.name} could not fetch {file}: {reason(error)}.") from error


def _keys(file: Path) -> dict[str, Any]:
    keys = load_yaml(Source(file))
    return keys if isinstance(keys, dict) else {}


def _is_there(file: Path, split: str | None) -> bool:
    try:
        with protecting_inputs(apart=True):
            return any(sample.image for sample in find_layout(file, InputOptions(split=split)).samples)
    except InputNotFoundError:
        return False


def _rooted(file: Path, root: Path, folder: Path) -> Path:
    """Copy the file with the `path` that the framework found, for the sidecar to point to."""
    import yaml

    keys = {key: value for key, value in _keys(file).items() if key != "download"} | {"path": str(root.resolve())}
    text = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
    copy = folder / f"{file.stem}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.yaml"
    if not copy.exists():
        write_text(copy, text)
    return copy
