"""Find the images of a split of a YOLO data set, and pair them with their label files.

The paths of a data.yaml, a .data file or a list of images may have been written on another machine.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.files.folders import (
    SPLITS,
    as_text,
    child,
    files_in,
    is_file,
    is_folder,
    refuse_broken_link,
    spellings,
    stem_under,
)
from cocobridge._io.files.image_files import SUFFIXES, ImageFolder, has_image_suffix, without_suffix
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import numbered

IMAGE_FOLDERS = ("images", "jpegimages")


class Paths:
    """A path that leads nowhere is looked for beside the file, less the folders at its start.

    That is silent where the data set has only been moved. Where it could also be another one, it is reported.
    """

    def __init__(self, file: Path, base: str = "") -> None:
        """`base` is the `path` of a data.yaml."""
        self.file, self.base = file, _parsed(base)
        self.roots = [file.parent / self.base]
        self._replaced: dict[str, Path] = {}
        if base:
            stores = [folder / "datasets" for folder in (Path(), file.parent, file.absolute().parent.parent)]
            self.roots += [place / self.base for place in (Path(), *stores)]
        self._own_names = {"..", *file.absolute().parent.parts}
        if file.suffix.lower() == ".data":  # Darknet's paths start in its own folder, which holds `data`.
            self.roots.append(file.absolute().parent.parent)
            self._own_names.add("data")

    def find(self, written: str, exists: Callable[[Path], bool], listed_in: Path | None = None) -> Path | None:
        path = _parsed(written)
        roots = [listed_in.parent, *self.roots, Path()] if listed_in else self.roots
        for root in roots:
            if exists(root / path):
                return root / path
            refuse_broken_link(root / path)
        for found, moved in self._elsewhere(path, roots):
            if exists(found):
                if not moved:
                    self._replaced[str(self.base / path)] = found
                return found
        return None

    def findings(self) -> list[Finding]:
        if not self._replaced:
            return []
        written, found = next(iter(self._replaced.items()))
        message = (
            f"{self.file} refers to {written!r}, which does not exist, but {found} does "
            f"({counted(len(self._replaced), 'such path')}). If that is the same data, correct the path. Otherwise, "
            "restore the missing data."
        )
        return [Finding("path-replaced", message)]

    def _elsewhere(self, path: PurePosixPath, roots: list[Path]) -> Iterator[tuple[Path, bool]]:
        """Yield each further place, and whether a move of the whole data set explains it."""
        home, base = self.file.parent, self.base.parts
        for cut in range(1, len(base) + 1):
            yield home.joinpath(*base[cut:], path), self._moved(base[:cut], is_base=True)
        # A last folder called `images` is not enough to go by, since it could be that of any split.
        shortest = 2 if path.name.lower() in IMAGE_FOLDERS else 1
        for cut in range(1, len(path.parts) - shortest + 1):
            moved = self._moved(path.parts[:cut], is_base=PureWindowsPath(path).anchor != "")
            for root in (*roots, home):
                yield root.joinpath(*path.parts[cut:]), moved

    def _moved(self, dropped: tuple[str, ...], *, is_base: bool) -> bool:
        """The dropped folders are the file's own, or else the root of a data set on another machine."""
        if dropped[-1] in self._own_names and (is_base or self._own_names.issuperset(dropped)):
            return True
        above = Path(os.path.normpath(self.file.absolute().parent.joinpath(*dropped))).parent
        return is_base and (not is_folder(above) or above == above.parent)


def _parsed(text: str) -> PurePosixPath:
    return PurePosixPath(os.path.expanduser(text.strip().replace("\\", "/").replace("\0", "")))  # noqa: PTH111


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
    samples, unused = [], []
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
                unused += unused_label_file(samples[-1], beside.of(stem))
    paired = {sample.label for sample in (*samples, *unused)}
    samples.sort(key=lambda sample: sample.name)
    others = [Sample(stem_under(labels, path), None, path) for path in files_in(labels, {".txt"}) if path not in paired]
    return [*samples, *unused, *others]


def unused_label_file(sample: Sample, beside: Path | None) -> list[Sample]:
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
            f"{file} gives no path for the split {split!r} (its splits: {have}). Pass {flag('split')} with a split "
            "that it has.",
            fix={"split": ...},
        )
    images = list(filter(has_image_suffix, entries))
    samples, findings = _read_listing(images, None, paths, options), []
    whole_paths = len(entries) > 1 or bool(images)
    for entry in (entry for entry in entries if not has_image_suffix(entry)):
        if (path := paths.find(entry, lambda path: is_file(path) or _is_image_folder(path))) is None:
            raise InputNotFoundError(
                f"{file}: {split} is {entry!r}, but neither those images nor their labels are under {paths.roots[0]}. "
                f"Correct `path` or `{split}`. Missing data is not downloaded."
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
    """Accept a folder that has only labels too, since --image-dir may say where the images are."""
    return is_folder(path) or is_folder(labels_for(path))


def _other_labels(images: Path) -> list[Finding]:
    ours, theirs = labels_for(images), labels_behind_link(images)
    if theirs is None or theirs.resolve() == ours.resolve():
        return []
    message = (
        f"{images} is a link. Its labels were read from {ours}, but Ultralytics follows the link and reads the labels "
        f"in {theirs}. To score against those, give that folder. To make Ultralytics read the same labels as here, "
        "link each image instead of the folder."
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
            samples += unused_label_file(samples[-1], beside.of(stem))
    return samples


def _file_key(path: Path | PurePosixPath) -> str:
    return without_suffix(path.name) + path.suffix.lower()


def _shorten(samples: list[Sample]) -> list[Sample]:
    """Drop repeats, and the folders that all names start with."""
    unique = {sample.name: sample for sample in samples if sample.label is None}
    unique |= {sample.name: sample for sample in samples if sample.label is not None}
    shared = len(os.path.commonprefix([name.split("/")[:-1] for name in unique]))  # noqa: RUF071
    return [sample._replace(name=as_text("/".join(name.split("/")[shared:]))) for name, sample in unique.items()]
