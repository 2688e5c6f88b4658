"""Find the annotations and the images that a model is run on.

The model's framework may find a data set by its name, or download it. Download scripts run only with
`allow_download_scripts`.
"""

import hashlib
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, InputNotFoundError, OptionError
from cocobridge._core.options import InputOptions, is_path
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.models import reason
from cocobridge._io.annotations.pictures import find_pictures
from cocobridge._io.annotations.splits import coco_file, is_named_for
from cocobridge._io.files.folders import child, is_folder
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
        raise InputNotFoundError(
            f"The images of {data} are missing, and {adapter.name} cannot download them. Download them first."
        )
    print(f"{data} was not found, so {adapter.name} will look for it or download it.", file=sys.stderr)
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
    raise InputNotFoundError(
        f"{name}: no such file or folder, and {adapter.name} does not know a data set with that name."
    )


def _download(file: Path, adapter: Adapter, allow_scripts: bool) -> Path:
    source = str(_keys(file).get("download") or "").strip()
    if source and not _URL.fullmatch(source) and not allow_scripts:
        raise InputError(
            f"The images of {file} are missing, and its `download` is a script. Read the script, and if you trust it, "
            f"pass {flag(allow_download_scripts=True)}.",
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


def with_coco_file(data: Any, options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """Use the COCO file that LibreYOLO's data.yaml names for the split, if it names one, instead of its labels."""
    if not is_path(data) or Path(data).suffix.lower() not in YAML_SUFFIXES or "gt_format" in options:
        return data, options
    from cocobridge._io.samples.data_yaml import DataYaml

    described, split = DataYaml.of(data, options), options.get("split", "val")
    if described is None or not isinstance(files := described.keys.get("annotations"), dict) or split not in files:
        return data, options
    images = described.path(split)
    others = {key: value for key, value in options.items() if key != "split"}
    return described.path("annotations"), ({"image_dir": images} if is_folder(images) else {}) | others


def annotations(data: Any, options: InputOptions) -> Any:
    """Return the annotations to read, preferring a folder's COCO file to its YOLO labels, and check the split."""
    if not is_path(data):
        return data
    path = Path(data)
    if is_folder(path):
        return coco_file(path, options) or child(path, "data.yaml") or data
    if path.suffix.lower() == ".json" and options.split and not is_named_for(path, options.split):
        raise OptionError(
            f"{data} holds only one split, so split={options.split} would have no effect. Pass the file of that split "
            "instead."
        )
    return data


def all_pictures(data: Any, gt: GroundTruth, options: InputOptions) -> list[Path]:
    pictures = find_pictures(data, gt, options)
    if None in pictures:
        raise InputNotFoundError(
            f"{pictures.count(None):,} of the {len(pictures):,} images of {gt.source} are not found, such as "
            f"{gt.images.called(pictures.index(None))!r}. Pass {flag('image_dir')} with their folder."
        )
    return [picture for picture in pictures if picture]
