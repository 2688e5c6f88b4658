"""A LibreYOLO or Ultralytics data.yaml, where each image has its truth under the same name in a parallel folder."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cocobridge._core.errors import InputError, InputNotFoundError, excerpt
from cocobridge._core.options import InputOptions, is_path
from cocobridge._io.files.folders import files_in
from cocobridge._io.files.inputs import note_inputs
from cocobridge._io.files.markup import load_yaml
from cocobridge._io.files.source import Source
from cocobridge._io.formats.yolo_layout import YAML_SUFFIXES, Layout, description, find_layout
from cocobridge._io.samples.maps import MAP_SUFFIXES
from cocobridge._io.samples.pairing import Dataset, image_name


@dataclass(frozen=True)
class DataYaml:
    file: Path
    keys: dict[str, Any]
    """Every scalar is text."""
    split: str | None

    @staticmethod
    def of(given: Any, options: Mapping[str, Any]) -> "DataYaml | None":
        """Return the data.yaml that the ground truth is or holds, if any."""
        file = description(Path(given)) if is_path(given) else None
        if file is None or file.suffix.lower() not in YAML_SUFFIXES:
            return None
        keys = load_yaml(Source(file))
        if not isinstance(keys, dict):
            raise InputError(
                f"{file} holds {excerpt(keys)}, which does not describe a data set. It needs the keys `val` and "
                "`names`."
            )
        return DataYaml(file, keys, options.get("split"))

    @cached_property
    def layout(self) -> Layout:
        return find_layout(self.file, InputOptions(split=self.split))

    def number(self, key: str) -> float | None:
        if not (given := self.keys.get(key)):
            return None
        with suppress(TypeError, ValueError):
            if math.isfinite(float(given)):
                return float(given)
        raise InputError(f"{self.file}: {key} is {excerpt(given)}. Give a number.")

    def texts(self, key: str, *otherwise: str) -> list[str]:
        given = self.keys.get(key) or list(otherwise)
        return [str(each) for each in given] if isinstance(given, list) else [str(given)]

    def path(self, key: str) -> Path:
        """Find a path that is given once, or for each split."""
        given = self.keys.get(key)
        given = given.get(self.split or "val") if isinstance(given, dict) else given
        roots = [self.file.parent / self.texts("path", "")[0], Path(self.texts("path", "")[0]), self.file.parent]
        if not isinstance(given, str) or not (found := [root / given for root in roots if (root / given).exists()]):
            raise InputNotFoundError(f"{self.file}: {key} is {excerpt(given)}, which does not exist. Correct it.")
        return found[0]

    def beside(self, old: str, folders: Sequence[str], endings: Sequence[str] = ("",)) -> Dataset:
        """Find each image's truth: one of `folders` takes the place of `old`, and one of `endings` joins the stem."""

        @cache
        def listing(parent: Path) -> dict[str, Path]:
            parts = parent.absolute().parts
            at = max((position for position, part in enumerate(parts) if part == old), default=None)
            places = [] if at is None else [Path(*parts[:at], folder, *parts[at + 1 :]) for folder in folders]
            note_inputs(places)
            found = [path for place in places for path in files_in(place, MAP_SUFFIXES, deep=False)]
            return {path.stem: path for path in reversed(found)}

        photos = {image_name(sample.name): sample.image for sample in self.layout.samples if sample.image}
        truth = []
        for photo in photos.values():
            files = listing(photo.parent)
            if not (found := [files[photo.stem + ending] for ending in endings if photo.stem + ending in files]):
                raise InputNotFoundError(
                    f"{photo} has no ground truth file. It should have the same name, with `{folders[0]}` in place of "
                    f"`{old}` in the path. Add the file, or correct {self.file}."
                )
            truth.append(found[0])
        return Dataset(str(self.file), truth, list(photos), photos=photos)
