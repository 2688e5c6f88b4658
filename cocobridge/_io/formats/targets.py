"""Live targets, one per image: supervision's `Detections`, an image processor's labels, or torchvision's dicts.

They come as a list, as a dict by file name or id, or as supervision's `DetectionDataset`.
"""

from dataclasses import replace
from pathlib import Path

from cocobridge._core.options import InputOptions, is_path
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.image_files import image_size
from cocobridge._io.files.source import Source
from cocobridge._io.live.outputs import entries, has, holds
from cocobridge._io.live.targets import Target, is_target, read_data_set, to_target
from cocobridge._io.raw import Annotations


def recognises(source: Source) -> bool:
    return _is_data_set(source) or holds(source, is_target)


def read(source: Source, options: InputOptions) -> Annotations:
    if not _is_data_set(source):
        return read_data_set(source.name, entries(source, is_target), _named, options)
    data = source.value  # Iterating over the data set would decode every image.
    pairs = ((path, data.annotations[path]) for path in data.image_paths)
    return read_data_set(source.name, pairs, _named, options, data.classes)


def _is_data_set(source: Source) -> bool:
    return not isinstance(source.value, dict) and has(source.value, "classes", "image_paths", "annotations")


def _named(pair: tuple[object, object]) -> Target:
    key, target = pair[0], to_target(pair[1])
    if not is_path(key):
        return target if key is None else replace(target, objects=replace(target.objects, image_id=key))
    size_wh = image_size(Path(key)) if is_file(key) else target.size_wh
    return replace(target, objects=replace(target.objects, image_name=key), size_wh=size_wh)
