"""Where a YOLO data set keeps its images, labels and class names: by data.yaml, by Darknet's .data, or by custom."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from cocobridge._formats.io.folders import child, files_in, is_file, is_folder, stem_under
from cocobridge._formats.io.image_files import SUFFIXES, ImageFolder, without_suffix
from cocobridge._formats.io.lines import numbered
from cocobridge._formats.io.lists import given_names, names_in, read_names
from cocobridge._formats.io.source import Source
from cocobridge._formats.shapes.yolo_lines import Skeleton
from cocobridge._model.errors import InputError, InputNotFoundError, excerpt
from cocobridge._model.options import InputOptions

YAML_SUFFIXES = (".yaml", ".yml")
_VALIDATION = ("val", "valid", "validation")
_IMAGE_FOLDERS = ("images", "jpegimages")


class Sample(NamedTuple):
    """An image and its label file. Either may be absent."""

    name: str
    image: Path | None
    label: Path | None


class Layout(NamedTuple):
    samples: list[Sample]
    names: dict[int, str] | None
    skeleton: Skeleton | None = None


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
        image = ImageFolder(options.image_dir or _swap(path.parent, ("labels",), "images")).find(path.stem)
        return Layout([Sample(image.name if image else path.stem, image, path)], given_names(options))
    labels = label_folder(path, options.split)
    images = Path(options.image_dir) if options.image_dir else _images_for(labels)
    own = child(labels, "classes.txt") or child(path, "classes.txt") or next(iter(files_in(path, {".names"})), None)
    return Layout(pair_folders(images, labels), read_names(own) if own else given_names(options))


def label_folder(path: Path, split: str | None) -> Path:
    """Go down into `labels` and the split, in either order, where the folder has them."""
    splits = _VALIDATION if split in (None, *_VALIDATION) else (str(split),)
    for names in (splits, ("labels",), splits):
        if (inner := child(path, *names)) and is_folder(inner):
            path = inner
    if split and not {part.lower() for part in path.absolute().parts[-2:]} & {name.lower() for name in splits}:
        raise InputNotFoundError(f"{path} has no folder for the split {split!r}. Correct --split, or leave it out.")
    return path


def pair_folders(images: Path, labels: Path) -> list[Sample]:
    """Every image is a sample, with or without labels, and so is every label file that is left over."""
    files = {stem_under(labels, path): path for path in files_in(labels, {".txt"})}
    if not is_folder(images):
        return [Sample(stem, None, path) for stem, path in files.items()]
    folder = ImageFolder(images)
    names = [folder.name(image) for image in folder.paths]
    stems = [without_suffix(name) for name in names]
    by_stem = _by_image_stem(files, set(stems))
    samples = list(map(Sample, names, folder.paths, map(by_stem.get, stems)))
    paired = {sample.label for sample in samples}
    return samples + [Sample(stem, None, path) for stem, path in files.items() if path not in paired]


def _by_image_stem(labels: dict[str, Path], stems: set[str]) -> dict[str, Path]:
    """`a.jpg.txt` belongs to `a.jpg.png` if there is such an image, and else to `a.jpg`."""
    exact = {stem: path for stem, path in labels.items() if stem in stems}
    return {without_suffix(stem): path for stem, path in labels.items() if stem not in exact} | exact


def _from_yaml(file: Path, options: InputOptions) -> Layout:
    from cocobridge._formats.io.markup import load_yaml

    data = load_yaml(Source(file))
    if not isinstance(data, dict):
        raise InputError(f"{file} holds {excerpt(data)}, not a data set. Give it `val` and `names`.")
    base = data.get("path") if isinstance(data.get("path"), str) else ""
    roots = [file.parent / _posix(base), *[Path(_posix(base))] * bool(base), file.parent]
    names = names_in(data["names"], f"{file} 'names'") if data.get("names") else given_names(options)
    samples = _read_split(file, data, roots, options.split, options)
    return Layout(samples, names, _skeleton(file, data.get("kpt_shape")))


def _from_darknet(file: Path, options: InputOptions) -> Layout:
    settings = [line.partition("=") for _, line in numbered(Source(file).text) if not line.startswith("#")]
    data = {key.strip(): value.strip() for key, _, value in settings}
    roots = [file.parent, file.absolute().parent.parent]
    names = _locate(data.get("names", ""), roots, is_file)
    if names is None and data.get("names") and options.names is None:
        raise InputNotFoundError(
            f"{file}: the names file {data['names']!r} does not exist. Correct it, or pass --names."
        )
    split = options.split or (None if data.keys() & _VALIDATION else "train")  # CVAT exports all as `train`.
    return Layout(_read_split(file, data, roots, split, options), read_names(names) if names else given_names(options))


def _read_split(
    file: Path, data: dict[str, Any], roots: Sequence[Path], split: str | None, options: InputOptions
) -> list[Sample]:
    """A split is a folder of images, a text file that lists them, or a list of either."""
    split = split or "val"
    value = next((data[key] for key in (split, *_VALIDATION * (split in _VALIDATION)) if data.get(key)), None)
    entries: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) and entry.strip() for entry in entries):
        have = ", ".join(key for key in ("train", *_VALIDATION, "test") if data.get(key)) or "none"
        raise InputError(f"{file} gives no path for the split {split!r} (its splits: {have}). Pass --split with one.")
    samples: list[Sample] = []
    for entry in entries:
        listed = entry.lower().endswith(".txt")
        exists = is_file if listed else lambda path: is_folder(path) or is_folder(_labels_for(path))
        if (path := _locate(entry, roots, exists)) is None:
            raise InputNotFoundError(
                f"{file}: {split} is {entry!r}, but neither that nor its labels are under {roots[0]}. Correct `path` "
                f"or `{split}`; nothing is ever downloaded."
            )
        if listed:
            found = _read_listing(path, roots, options)
        else:
            path = (child(path, "labels") and child(path, *_IMAGE_FOLDERS)) or path
            found = pair_folders(Path(options.image_dir) if options.image_dir else path, _labels_for(path))
            if len(entries) > 1 and not options.image_dir:
                found = [sample._replace(name=f"{path.absolute().as_posix()}/{sample.name}") for sample in found]
        samples += found
    if len(entries) > 1 or listed:
        samples = _shorten(samples)
    return samples


def _read_listing(file: Path, roots: Sequence[Path], options: InputOptions) -> list[Sample]:
    elsewhere = ImageFolder(options.image_dir) if options.image_dir else None
    listing = [(line, PurePosixPath(_posix(line))) for _, line in numbered(Source(file).text)]
    stems = {without_suffix(listed.name) for _, listed in listing}

    @cache
    def folders(parent: str) -> tuple[dict[str, Path], dict[str, Path], Path]:
        places = [file.parent, *roots]
        path = _locate(parent, places, lambda p: is_folder(p) or is_folder(_labels_for(p))) or file.parent / parent
        images = {without_suffix(p.name) + p.suffix.lower(): p for p in files_in(path, SUFFIXES, deep=False)}
        labels = {p.stem: p for p in files_in(_labels_for(path), {".txt"}, deep=False)}
        return images, _by_image_stem(labels, stems), path

    samples = []
    for line, listed in listing:
        images, labels, folder = folders(str(listed.parent))
        stem = without_suffix(listed.name)
        image = (elsewhere and elsewhere.find(line)) or images.get(stem + listed.suffix.lower())
        samples.append(Sample((folder.absolute() / listed.name).as_posix(), image, labels.get(stem)))
    return samples


def _shorten(samples: list[Sample]) -> list[Sample]:
    """Drop repeats, and the folders that all names start with."""
    unique = {sample.name: sample for sample in samples if sample.label is None}
    unique |= {sample.name: sample for sample in samples if sample.label is not None}
    shared = len(os.path.commonprefix([name.split("/")[:-1] for name in unique]))  # noqa: RUF071
    return [sample._replace(name="/".join(name.split("/")[shared:])) for name, sample in unique.items()]


def _locate(written: str, roots: Sequence[Path], exists: Callable[[Path], bool]) -> Path | None:
    """Find a path that may have been written on another machine, by dropping folders from its start.

    A last folder called `images` is not enough to go by, since it could be that of any split.
    """
    parts = PurePosixPath(_posix(written)).parts
    shortest = 2 if len(parts) > 1 and parts[-1].lower() in _IMAGE_FOLDERS else min(len(parts), 1)
    tails = [parts[-length:] for length in range(len(parts), shortest - 1, -1)]
    return next((path for tail in tails for root in roots if exists(path := root.joinpath(*tail))), None)


def _labels_for(images: Path) -> Path:
    """The last `images` in the path becomes `labels`. Where there is no such folder, labels lie beside the images."""
    labels = _swap(images, _IMAGE_FOLDERS, "labels")
    return labels if is_folder(labels) else images


def _images_for(labels: Path) -> Path:
    found = (_swap(labels.absolute(), ("labels",), name) for name in ("images", "JPEGImages"))
    return next((folder for folder in found if is_folder(folder)), labels)


def _swap(path: Path, old: Sequence[str], new: str) -> Path:
    for position in reversed(range(len(path.parts))):
        if path.parts[position].lower() in old:
            above = Path(*path.parts[:position])
            return (child(above, new) or above / new).joinpath(*path.parts[position + 1 :])
    return path


def _posix(text: Any) -> str:
    return str(text).strip().replace("\\", "/")


def _skeleton(file: Path, shape: Any) -> Skeleton | None:
    if not shape:
        return None
    if isinstance(shape, list) and len(shape) == 2 and shape[1] in ("2", "3"):
        points = str(shape[0])
        if points.isascii() and points.isdigit() and len(points) < 6 and int(points):
            return Skeleton(int(points), int(shape[1]))
    raise InputError(f"{file}: kpt_shape is {excerpt(shape)}. Give the number of keypoints and 2 or 3, as in [17, 3].")
