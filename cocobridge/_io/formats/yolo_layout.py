"""Where a YOLO data set keeps its images, labels and class names: by data.yaml, Darknet's .data or convention."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.errors import InputError, InputNotFoundError, counted, excerpt
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.files.folders import (
    SPLITS,
    VALIDATION,
    as_text,
    child,
    descend,
    files_in,
    is_file,
    is_folder,
    spellings,
)
from cocobridge._io.files.image_files import ImageFolder
from cocobridge._io.files.lists import given_names, names_in, read_names, read_sigmas
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import numbered
from cocobridge._io.formats.yolo_files import (
    Paths,
    Sample,
    images_for,
    pair_folders,
    read_split,
    replace_folder,
)
from cocobridge._io.shapes.yolo_lines import Skeleton

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NULLS = ("", "~", "null", "Null", "NULL")


class Layout(NamedTuple):
    samples: list[Sample]
    names: dict[int, str] | None
    skeleton: Skeleton | None = None
    sigmas: Floats | None = None
    findings: tuple[Finding, ...] = ()


def description(path: Path) -> Path | None:
    """Return the data.yaml or .data file that this path is or holds."""
    if not is_folder(path):
        return path if path.suffix.lower() in (*YAML_SUFFIXES, ".data") else None
    found = [file for file in files_in(path, (*YAML_SUFFIXES, ".data"), deep=False) if file.stem != "args"]
    return child(path, "data.yaml", "dataset.yaml") or (found[0] if len(found) == 1 else None)


def find_layout(path: Path, options: InputOptions) -> Layout:
    if file := description(path):
        return _from_darknet(file, options) if file.suffix.lower() == ".data" else _from_yaml(file, options)
    if not is_folder(path):
        image = ImageFolder(options.image_dir or replace_folder(path.parent, ("labels",), "images")).find(path.stem)
        return Layout([Sample(as_text(image.name if image else path.stem), image, path)], given_names(options))
    labels = label_folder(path, options.split)
    return Layout(_by_convention(labels, options), _names_near(path, labels, options))


def label_folder(path: Path, split: str | None) -> Path:
    """Go down into `labels` and the split, in either order, where the folder has them."""
    splits = spellings(split)
    for names in (splits, ("labels",), splits):
        path = descend(path, *names)
    if split and not {part.lower() for part in path.absolute().parts[-2:]} & {name.lower() for name in splits}:
        raise InputNotFoundError(
            f"{path} has no folder for the split {split!r}. Correct {flag('split')}, or leave it out.",
            fix={"split": ...},
        )
    return path


def _by_convention(labels: Path, options: InputOptions) -> list[Sample]:
    return pair_folders(Path(options.image_dir) if options.image_dir else images_for(labels), labels)


def _names_near(given: Path, labels: Path, options: InputOptions) -> dict[int, str] | None:
    """A file within the folder comes before --names, and one that only lies beside it after."""
    own = child(labels, *_NAME_FILES) or child(given, *_NAME_FILES)
    own = own or next(filter(is_file, files_in(given, {".names"})), None)
    if own is None and options.names is None:
        folder = Path(os.path.abspath(given))  # noqa: PTH100 (without `..`, but not through links)
        own = child(folder.parent, f"{folder.name}.names", *_NAME_FILES)
    return read_names(own) if own else given_names(options)


def _from_yaml(file: Path, options: InputOptions) -> Layout:
    from cocobridge._io.files.markup import load_yaml

    data = load_yaml(Source(file))
    if not isinstance(data, dict):
        raise InputError(
            f"{file} holds {excerpt(data)}, which does not describe a data set. It needs the keys `val` and `names`."
        )
    data = {key: value for key, value in data.items() if value and value not in _NULLS}
    names = names_in(data["names"], f"{file} 'names'") if "names" in data else given_names(options)
    if data.keys() & {*SPLITS, options.split} or not child(file.parent, "labels"):
        paths = Paths(file, data["path"] if isinstance(data.get("path"), str) else "")
        samples, findings = read_split(paths, data, options.split, options)
    else:  # supervision names no split.
        samples, findings = _by_convention(label_folder(file.parent, options.split), options), ()
    skeleton = _skeleton(file, data.get("kpt_shape"))
    return Layout(samples, names, skeleton, _sigmas(file, data.get("kpt_oks_sigmas"), skeleton, options), findings)


def _from_darknet(file: Path, options: InputOptions) -> Layout:
    settings = [line.partition("=") for _, line in numbered(Source(file).text) if not line.startswith("#")]
    data = {key.strip(): value.strip() for key, _, value in settings}
    paths = Paths(file)
    names = paths.find(data.get("names", ""), is_file)
    if names is None and data.get("names") and options.names is None:
        raise InputNotFoundError(
            f"{file}: the names file {data['names']!r} does not exist. Correct it, or pass {flag('names')}.",
            fix={"names": ...},
        )
    split = options.split or (None if data.keys() & VALIDATION else "train")  # CVAT exports all as `train`.
    samples, findings = read_split(paths, data, split, options)
    return Layout(samples, read_names(names) if names else given_names(options), findings=findings)


def _skeleton(file: Path, shape: Any) -> Skeleton | None:
    if not shape:
        return None
    if isinstance(shape, list) and len(shape) == 2 and shape[1] in ("2", "3"):
        points = str(shape[0])
        if points.isascii() and points.isdigit() and len(points) < 6 and int(points):
            return Skeleton(int(points), int(shape[1]))
    raise InputError(f"{file}: kpt_shape is {excerpt(shape)}. Give the number of keypoints and 2 or 3, as in [17, 3].")


def _sigmas(file: Path, given: Any, skeleton: Skeleton | None, options: InputOptions) -> Floats | None:
    if not given or options.sigmas is not None or not options.wants("keypoints"):
        return None
    try:
        sigmas = read_sigmas(given if isinstance(given, list) else [given])
    except InputError as error:
        raise InputError(f"{file} kpt_oks_sigmas: {error._text}") from error
    if skeleton and len(sigmas) != skeleton.points:
        raise InputError(
            f"{file}: kpt_oks_sigmas has {counted(len(sigmas), 'number')} for "
            f"{counted(skeleton.points, 'keypoint')}. Give one for each."
        )
    return sigmas
