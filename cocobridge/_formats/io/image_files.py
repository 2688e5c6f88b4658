"""Find image files, and read their sizes from their headers."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from cocobridge._formats.io.folders import files_in, is_folder
from cocobridge._formats.raw import ImageEntry
from cocobridge._model.errors import InputError, InputNotFoundError
from cocobridge._model.options import PathLike
from cocobridge._model.progress import track

SUFFIXES = frozenset({".avif", ".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"})

_ORIENTATION_TAG = 274
_QUARTER_TURNS = (5, 6, 7, 8)


def image_size(path: Path) -> tuple[int, int]:
    """Return width and height after any EXIF rotation, which OpenCV and Detectron2 apply when they load an image."""
    from PIL import Image

    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # No pixel is decoded, so no size is too large.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path) as image:
                turned = "exif" in image.info and image.getexif().get(_ORIENTATION_TAG) in _QUARTER_TURNS
                return (image.height, image.width) if turned else image.size
    except Exception as error:  # Pillow's many decoders each fail in their own way.
        raise InputError(f"{path} cannot be read as an image, so its size is unknown. Replace or remove it.") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def without_suffix(name: str) -> str:
    """Drop an image's suffix, but not the end of a stem such as "a.rf.3f9c". Paths come out with forward slashes."""
    name = unicodedata.normalize("NFC", name.replace("\\", "/"))
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


class ImageFolder:
    """The images in and below a folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        if not is_folder(self.folder):
            raise InputNotFoundError(f"{self.folder}: no such folder. Pass --image-dir with the folder of the images.")
        self.paths = files_in(self.folder, SUFFIXES)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[without_suffix(path.name)].append(path)

    def name(self, path: Path) -> str:
        return "/".join(path.parts[len(self.folder.parts) :])

    def find(self, name: str) -> Path | None:
        """Return the image with this stem. Among several, the folders in `name` decide, and then its suffix."""
        wanted = PurePosixPath(without_suffix(name)).parts[::-1]
        candidates = self._by_stem.get(wanted[0], []) if wanted else []
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def likeness(path: Path) -> tuple[bool, int, bool]:
            folders = list(zip(path.parts[-2::-1], wanted[1:], strict=False))
            shared = next((count for count, (a, b) in enumerate(folders) if a != b), len(folders))
            return without_suffix(self.name(path)) == without_suffix(name), shared, name.endswith(path.name)

        best, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise InputError(
                f"The image {name!r} could be {best} or {second}. Pass --image-dir with a folder that holds only one."
            )
        return best


def fill_sizes(entries: Sequence[ImageEntry], folder: PathLike | None, *, rename: bool = False) -> list[ImageEntry]:
    """Complete the entries that lack a size and are in the folder. `rename` also gives them their file's name."""
    filled = list(entries)
    lacking = [row for row, entry in enumerate(entries) if not (entry.width and entry.height)]
    if folder is not None and lacking:
        images = ImageFolder(folder)
        for row in track(lacking, "Reading image sizes"):
            entry = entries[row]
            if path := images.find(entry.file_name or str(entry.id)):
                filled[row] = ImageEntry(entry.id, images.name(path) if rename else entry.file_name, *image_size(path))
    return filled


def with_suffix(stem: str, like: str = "") -> str:
    """Make up the file name of an image that is known by its stem: with the suffix of `like`, or else ".jpg"."""
    if PurePosixPath(stem).suffix.lower() in SUFFIXES:
        return stem
    suffix = PurePosixPath(like).suffix
    return stem + (suffix if suffix.lower() in SUFFIXES else ".jpg")
