"""What the formats with a file per image share: safe file names, image sizes, and copies of the images."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isclose
from pathlib import Path, PurePosixPath

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Ints, offsets, stable_order
from cocobridge._core.columns import GroundTruth, Images
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import Shape
from cocobridge._core.progress import track
from cocobridge._core.shapes.corners import tilted
from cocobridge._io.files.image_files import image_size, needs_images, with_suffix, without_suffix

_UNSAFE = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff<>:"/\\|?*]|^\.|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)


@dataclass(frozen=True, eq=False)
class Export:
    """What a writer is given."""

    gt: GroundTruth
    shape: Shape | None
    split: str
    pictures: Sequence[Path | None]
    """Per image: its file, where one was found."""


def safe_name(name: str) -> str:
    """Make text one visible file name that every system allows."""
    return _UNSAFE.sub("_", name) or "_"


def file_names(export: Export, *, spaces: bool = True) -> tuple[list[PurePosixPath], list[Finding]]:
    """Name each image by its base name, with its folders in front where stems would otherwise clash.

    A format whose lines are split at white space allows no `spaces` in a name.
    """
    images = export.gt.images
    paths = [PurePosixPath(str(images.called(image)).replace("\\", "/")) for image in range(len(images))]
    own = [without_suffix(path.name) for path in paths]
    uses = Counter(safe_name(stem).casefold() for stem in own)
    stems = [
        safe_name(stem if uses[safe_name(stem).casefold()] == 1 else "_".join([*_folders(path), stem]))
        for path, stem in zip(paths, own, strict=True)
    ]
    if not spaces:
        stems = [re.sub(r"\s", "_", stem) for stem in stems]
    _check_distinct(stems, images)
    names = [
        PurePosixPath(stem + PurePosixPath(with_suffix("image", (picture or path).name)).suffix)
        for stem, path, picture in zip(stems, paths, export.pictures, strict=True)
    ]
    if not (renamed := [index for index, stem in enumerate(stems) if stem != own[index]]):
        return names, []
    message = (
        f"{counted(len(renamed), 'image')} got a new name, because the old one was not unique or is not allowed in "
        f"this format. For example, {str(paths[renamed[0]])!r} is now {names[renamed[0]].name!r}. Score predictions "
        "against the new folder."
    )
    return names, [Finding("images-renamed", message)]


def check_sizes(gt: GroundTruth, format_name: str) -> None:
    if (unknown := (gt.images.sizes_wh <= 0).any(axis=1)).any():
        name = gt.images.called(int(unknown.argmax()))
        raise needs_images(f"{gt.source} does not give the size of image {name!r}, which {format_name} needs.")


def rows_by_image(gt: GroundTruth) -> Iterator[tuple[int, Ints]]:
    """Yield every image with its objects, in their order."""
    order, bounds = stable_order(gt.image), offsets(np.bincount(gt.image, minlength=len(gt.images)))
    for image in track(range(len(gt.images)), "Writing annotations"):
        yield image, order[bounds[image] : bounds[image + 1]]


def copy_pictures(export: Export, names: Sequence[PurePosixPath], root: Path, folder: str) -> list[Finding]:
    """Copy rather than link: Ultralytics rewrites a damaged JPEG in place, which must not reach the original."""
    (root / folder).mkdir(parents=True, exist_ok=True)
    for image in track(range(len(names)), "Copying images"):
        if picture := export.pictures[image]:
            shutil.copyfile(picture, root / folder / names[image])
    if not (missing := [name for name, picture in zip(names, export.pictures, strict=True) if picture is None]):
        return []
    message = (
        f"{len(missing):,} of {counted(len(names), 'image file')} were not found, such as {missing[0].name!r}. Put "
        f"them in {folder}/ of the output, or pass {flag('image_dir')} to have them copied."
    )
    return [Finding("images-not-copied", message)]


def lost(rows: Bools, code: str, message: str) -> list[Finding]:
    """Warn if any row is marked. `message` has a place for their number."""
    return [Finding(code, message.format(f"{np.count_nonzero(rows):,}"))] if rows.any() else []


def rotation_lost(gt: GroundTruth, advice: str) -> list[Finding]:
    rows = np.zeros(0, dtype=bool) if gt.corners is None else tilted(gt.corners)
    return lost(rows, "rotation-lost", f"{{}} rotated boxes were written as the upright boxes around them. {advice}")


def with_masks(gt: GroundTruth) -> Bools:
    return np.zeros(len(gt), dtype=bool) if gt.masks is None else ~gt.masks.missing


def with_keypoints(gt: GroundTruth) -> Bools:
    return np.zeros(len(gt), dtype=bool) if gt.keypoints is None else np.any(gt.keypoints[..., 2] > 0, axis=1)


def as_words(numbers: Iterable[float]) -> str:
    """Write numbers so that they read back exactly, and whole ones as integers."""
    return " ".join(repr(number).removesuffix(".0") for number in numbers)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _folders(path: PurePosixPath) -> list[str]:
    return [part for part in path.parent.parts if part.strip("./")]


def _check_distinct(stems: list[str], images: Images) -> None:
    """Letter case is ignored, as it is by the usual file systems of Windows and macOS."""
    first: dict[str, int] = {}
    for image, stem in enumerate(stems):
        if (other := first.setdefault(stem.casefold(), image)) != image:
            raise InputError(
                f"The images {images.ids[other]!r} ({images.file_names[other]!r}) and {images.ids[image]!r} "
                f"({images.file_names[image]!r}) would share one annotation file, {stem!r}. Rename one of them."
            )


def contradicted_sizes(gt: GroundTruth, pictures: Sequence[Path | None], *, in_fractions: bool) -> list[Finding]:
    """Warn of images that load at another size. Labels `in_fractions` still fit an image that was only resized."""
    turned, resized = [], []
    for image in track(range(len(pictures)), "Checking image sizes"):
        width, height = gt.images.sizes_wh[image].tolist()
        with suppress(InputError):  # A file that is no image contradicts nothing.
            if (path := pictures[image]) and width and height and (real := image_size(path)) != (width, height):
                words = f"{path} loads as {real[0]} x {real[1]}, where {gt.source} states {width:g} x {height:g}"
                if isclose(real[1] / real[0], width / height, rel_tol=0.01) and real[0] != real[1]:
                    turned.append(words)
                elif not in_fractions:
                    resized.append(words)
    found = []
    if turned:
        message = (
            f"Width and height are swapped in {counted(len(turned), 'image')}: {turned[0]}. Data loaders rotate a "
            "photo by its EXIF tag, so labels that were written for the stated size will not fit it. If the labels "
            "were drawn on the upright photo, swap the stated width and height. If not, remove the tag."
        )
        found.append(Finding("size-turned", message))
    if resized:
        message = (
            f"The stated size is wrong for {counted(len(resized), 'image')}: {resized[0]}. Labels were written in "
            f"pixels as given. Correct the size, or pass {flag('image_dir')} with the images that were labelled."
        )
        found.append(Finding("size-contradicted", message))
    return found
