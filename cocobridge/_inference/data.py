"""Find a split's annotations in a data set's folder."""

from pathlib import Path
from typing import Any

from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import is_path

_LAYOUTS = ("annotations/instances_{}*.json", "annotations/{}.json", "{}.json", "{}/_annotations.coco.json")
_SPELLINGS = {"val": ("val", "valid", "validation")}


def find_split(data: Any, split: str | None) -> Any:
    """Return the COCO file of the split, or else what the readers of ground truth should be given."""
    if not is_path(data):
        return data
    path = Path(data)
    if path.is_file() and path.suffix.lower() == ".json" and split and split not in "/".join(path.parts[-2:]):
        raise OptionError(f"{data} holds one split, so split={split} would change nothing. Give that split's file.")
    if not path.is_dir():
        return data
    names = _SPELLINGS.get(split or "val", (split,))
    found = sorted(file for layout in _LAYOUTS for name in names for file in path.glob(layout.format(name)))
    if len(found) > 1:
        raise InputError(f"{data} has several files for that split, such as {found[0]} and {found[1]}. Name one.")
    return found[0] if found else path / "data.yaml" if (path / "data.yaml").is_file() else data
