"""Find the annotations and the images that a detector is run on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputNotFoundError, OptionError
from cocobridge._core.options import InputOptions, is_path
from cocobridge._io.annotations.pictures import find_pictures
from cocobridge._io.annotations.splits import coco_file, is_named_for
from cocobridge._io.files.folders import child, is_folder
from cocobridge._io.formats.yolo_layout import YAML_SUFFIXES


def with_coco_file(data: Any, options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """LibreYOLO's data.yaml may name a COCO file for each split, which then takes the place of the labels."""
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
    """A folder's COCO file comes before its YOLO labels. A split that cannot be had is refused before the run."""
    if not is_path(data):
        return data
    path = Path(data)
    if is_folder(path):
        return coco_file(path, options) or child(path, "data.yaml") or data
    if path.suffix.lower() == ".json" and options.split and not is_named_for(path, options.split):
        raise OptionError(
            f"{data} holds one split, so split={options.split} would change nothing. Give that split's file."
        )
    return data


def all_pictures(data: Any, gt: GroundTruth, options: InputOptions) -> list[Path]:
    pictures = find_pictures(data, gt, options)
    if None in pictures:
        raise InputNotFoundError(
            f"{pictures.count(None):,} of the {len(pictures):,} images of {gt.source} are not found, such as "
            f"{gt.images.called(pictures.index(None))!r}. Pass --image-dir with their folder."
        )
    return [picture for picture in pictures if picture]
