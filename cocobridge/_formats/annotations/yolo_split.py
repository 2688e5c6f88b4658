"""The images and labels of one split of a data.yaml or of Darknet's .data."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from cocobridge._formats.annotations.yolo_labels import (
    LabelFiles,
    Sample,
    labels_behind_link,
    labels_for,
    pair_folders,
    passed_over_for,
)
from cocobridge._formats.annotations.yolo_paths import IMAGE_FOLDERS, Paths
from cocobridge._formats.io.folders import VALIDATION, as_text, child, files_in, is_file, is_folder, spellings
from cocobridge._formats.io.image_files import SUFFIXES, ImageFolder, without_suffix
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import numbered
from cocobridge._model.errors import InputError, InputNotFoundError
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions

SPLITS = ("train", *VALIDATION, "test")


def read_split(
    paths: Paths, data: dict[str, Any], split: str | None, options: InputOptions
) -> tuple[list[Sample], tuple[Finding, ...]]:
    """A split is a folder of images, an image, a text file that lists images, or a list of any of these."""
    file, split = paths.file, split or "val"
    value = next((data[key] for key in spellings(split) if data.get(key)), None)
    entries: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) and entry.strip() for entry in entries):
        have = ", ".join(key for key in SPLITS if data.get(key)) or "none"
        raise InputError(
            f"{file} gives no path for the split {split!r} (its splits: {have}). Pass --split with one.",
            fix={"split": ...},
        )
    images = [entry for entry in entries if PurePosixPath(entry).suffix.lower() in SUFFIXES]
    samples, findings = _read_listing(images, None, paths, options), []
    whole_paths = len(entries) > 1 or bool(images)
    for entry in (entry for entry in entries if PurePosixPath(entry).suffix.lower() not in SUFFIXES):
        if (path := paths.find(entry, lambda path: is_file(path) or _is_image_folder(path))) is None:
            raise InputNotFoundError(
                f"{file}: {split} is {entry!r}, but neither that nor its labels are under {paths.roots[0]}. Correct "
                f"`path` or `{split}`; nothing is ever downloaded."
            )
        if is_file(path):
            whole_paths = True
            samples += _read_listing([line for _, line in numbered(Source(path).text)], path, paths, options)
            continue
        path = (child(path, "labels") and child(path, *IMAGE_FOLDERS)) or path
        found = pair_folders(Path(options.image_dir) if options.image_dir else path, labels_for(path))
        if len(entries) > 1 and not options.image_dir:
            found = [sample._replace(name=f"{path.absolute().as_posix()}/{sample.name}") for sample in found]
        samples += found
        findings += _other_labels(path)
    return _shorten(samples) if whole_paths else samples, (*paths.findings(), *findings)


def _is_image_folder(path: Path) -> bool:
    """The labels are enough, since --image-dir may say where the images went."""
    return is_folder(path) or is_folder(labels_for(path))


def _other_labels(images: Path) -> list[Finding]:
    ours, theirs = labels_for(images), labels_behind_link(images)
    if theirs is None or theirs.resolve() == ours.resolve():
        return []
    message = (
        f"{images} is a link. Its labels were read from {ours}, but Ultralytics follows the link and reads those in "
        f"{theirs}. To score against them, give that folder; for Ultralytics to read yours, link each image instead."
    )
    return [Finding("labels-unused", message)]


def _read_listing(lines: list[str], file: Path | None, paths: Paths, options: InputOptions) -> list[Sample]:
    """`file` holds the lines, unless the data set's description does itself."""
    elsewhere = ImageFolder(options.image_dir) if options.image_dir and lines else None
    by_folder: dict[str, list[PurePosixPath]] = defaultdict(list)
    for line in lines:
        listed = PurePosixPath(line.strip().replace("\\", "/"))
        by_folder[str(listed.parent)].append(listed)
    samples = []
    for written, listing in by_folder.items():
        folder = paths.find(written, _is_image_folder, file) or (file or paths.file).parent / written
        on_disk = list(filter(is_file, files_in(folder, SUFFIXES, deep=False)))
        exact = {_file_key(path): path for path in on_disk}
        alike = {key.casefold(): path for key, path in exact.items()}
        stems = [without_suffix(path.name) for path in (*on_disk, *listing)]
        labels, beside = LabelFiles(labels_for(folder), stems), LabelFiles(folder, stems)
        for listed in listing:
            key, name = _file_key(listed), as_text((folder.absolute() / listed.name).as_posix())
            image = (elsewhere and elsewhere.find(str(listed))) or exact.get(key) or alike.get(key.casefold())
            stem = without_suffix(listed.name)
            label = labels.of(stem) or (image and labels.of(without_suffix(image.name)))
            samples.append(Sample(name, image, label))
            samples += passed_over_for(samples[-1], beside.of(stem))
    return samples


def _file_key(path: Path | PurePosixPath) -> str:
    return without_suffix(path.name) + path.suffix.lower()


def _shorten(samples: list[Sample]) -> list[Sample]:
    """Drop repeats, and the folders that all names start with."""
    unique = {sample.name: sample for sample in samples if sample.label is None}
    unique |= {sample.name: sample for sample in samples if sample.label is not None}
    shared = len(os.path.commonprefix([name.split("/")[:-1] for name in unique]))  # noqa: RUF071
    return [sample._replace(name=as_text("/".join(name.split("/")[shared:]))) for name, sample in unique.items()]
