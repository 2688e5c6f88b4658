"""Pair the images of a YOLO data set with their label files, and account for the label files that are left over."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cocobridge._formats.annotations.yolo_paths import IMAGE_FOLDERS
from cocobridge._formats.io.folders import child, files_in, is_file, is_folder, refuse_broken_link, stem_under
from cocobridge._formats.io.image_files import ImageFolder, without_suffix
from cocobridge._formats.io.source import Source


class Sample(NamedTuple):
    """An image and its label file. Either may be absent."""

    name: str
    image: Path | None
    label: Path | None


class LabelFiles:
    """The label files of one folder, by the stems of its images.

    `a.jpg.txt` belongs to `a.jpg.png` if there is such an image, and else to `a.jpg`. Letter case counts only where it
    tells files apart.
    """

    def __init__(self, folder: Path, image_stems: Iterable[str]) -> None:
        stems = set(image_stems)
        self._found: dict[str, Path] = {}
        self._alike: dict[str, list[Path]] = defaultdict(list)
        for path in files_in(folder, {".txt"}, deep=False):
            own = without_suffix(f"{path.stem}.jpg")
            if own in stems:
                self._found[own] = path
            elif (stem := without_suffix(own)) in stems:
                self._found.setdefault(stem, path)
            else:
                self._alike[stem.casefold()].append(path)

    def of(self, stem: str) -> Path | None:
        return self._found.get(stem) or next(iter(self._alike.get(stem.casefold(), ())), None)


def pair_folders(images: Path, labels: Path) -> list[Sample]:
    """Every image is a sample, with or without labels, and so is every label file that is left over.

    `labels` mirrors `images`, except below a further folder called `images`, whose labels lie beside that.
    """
    samples, passed_over = [], []
    if is_folder(images):
        pictures = ImageFolder(images)
        by_folder: dict[Path, list[Path]] = defaultdict(list)
        for image in pictures.paths:
            by_folder[image.parent].append(image)
        for folder, paths in by_folder.items():
            inner = Path(*folder.parts[len(images.parts) :])
            place = labels / inner
            if replace_folder(inner, IMAGE_FOLDERS, "labels") != inner and (nested := labels_for(folder)) != folder:
                place = nested
            stems = [without_suffix(path.name) for path in paths]
            files, beside = LabelFiles(place, stems), LabelFiles(folder, stems)
            for path, stem in zip(paths, stems, strict=True):
                samples.append(Sample(pictures.name(path), path if is_file(path) else None, files.of(stem)))
                passed_over += passed_over_for(samples[-1], beside.of(stem))
    paired = {sample.label for sample in (*samples, *passed_over)}
    samples.sort(key=lambda sample: sample.name)
    others = [Sample(stem_under(labels, path), None, path) for path in files_in(labels, {".txt"}) if path not in paired]
    return [*samples, *passed_over, *others]


def passed_over_for(sample: Sample, beside: Path | None) -> list[Sample]:
    """Return the label file beside an image as a sample of its own, unless it says what the one in use says."""
    if beside is None or beside == sample.label:
        return []
    if sample.label and Source(beside).data == Source(sample.label).data:
        return []
    return [Sample(without_suffix(sample.name), None, beside)]


def labels_for(images: Path) -> Path:
    """The last `images` in the path becomes `labels`, failing that in the path that a link leads to.

    Where there is no such folder, labels lie beside the images.
    """
    labels = replace_folder(images, IMAGE_FOLDERS, "labels")
    if labels != images and is_folder(labels):
        return labels
    refuse_broken_link(labels)
    return labels_behind_link(images) or images


def labels_behind_link(images: Path) -> Path | None:
    """Return the labels that Ultralytics takes, which follows links first."""
    if not is_folder(images):
        return None
    real = images.resolve()
    labels = replace_folder(real, IMAGE_FOLDERS, "labels")
    return labels if labels != real and is_folder(labels) else None


def images_for(labels: Path) -> Path:
    found = (replace_folder(labels.absolute(), ("labels",), name) for name in ("images", "JPEGImages"))
    return next((folder for folder in found if is_folder(folder)), labels)


def replace_folder(path: Path, old: Sequence[str], new: str) -> Path:
    """Rename the last folder of the path that has one of the `old` names."""
    for position in reversed(range(len(path.parts))):
        if path.parts[position].lower() in old:
            above = Path(*path.parts[:position])
            return (child(above, new) or above / new).joinpath(*path.parts[position + 1 :])
    return path
