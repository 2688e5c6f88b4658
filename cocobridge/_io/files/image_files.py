"""Find image files, and read their sizes from their headers."""

import io
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError
from cocobridge._core.options import PathLike
from cocobridge._core.progress import track
from cocobridge._io.files.folders import PathIndex, as_text, files_in, is_folder, refuse_broken_link
from cocobridge._io.raw import ImageEntry

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = frozenset({".avif", ".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"})

_ORIENTATION_TAG = 274
_QUARTER_TURNS = (5, 6, 7, 8)
_PASS_IMAGE_DIR = f"Pass {flag('image_dir')} with the folder of the images."


def needs_images(problem: str) -> InputError:
    """Return the error for a size that only the image files can tell."""
    return InputError(f"{problem} {_PASS_IMAGE_DIR}", fix={"image_dir": ...})


def image_size(path: Path, content: bytes | None = None) -> tuple[int, int]:
    """Return width and height after any EXIF rotation, which OpenCV and Detectron2 apply when they load an image.

    With the file's `content`, the path only names it.
    """
    with image_header(path, content) as image:
        turned = "exif" in image.info and image.getexif().get(_ORIENTATION_TAG) in _QUARTER_TURNS
        return (image.height, image.width) if turned else image.size


@contextmanager
def image_header(path: Path, content: bytes | None = None) -> Iterator["Image"]:
    if not content:
        refuse_broken_link(path)
    try:
        with io.BytesIO(content) if content else path.open("rb") as file, _header(file) as image:
            yield image
    except Exception as error:  # Pillow's many decoders each fail in their own way.
        raise InputError(f"{path} cannot be read as an image, so its size is unknown. Replace or remove it.") from error


def _header(file: BinaryIO) -> "Image":
    """Open an image of any size. No pixel is decoded, and `Image.open`'s guard can only be lifted for all threads."""
    from PIL import Image

    start = file.read(16)
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for opener, accepts in list(Image.OPEN.values()):
            if accepts and accepts(start) is True:
                with suppress(SyntaxError):  # Pillow's word for "not my format".
                    file.seek(0)
                    return opener(file, "")
    return Image.open(file)


def has_image_suffix(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES


def without_suffix(name: str) -> str:
    """Drop an image's suffix, but not the end of a stem such as "a.rf.3f9c". Paths come out with forward slashes."""
    name = unicodedata.normalize("NFC", as_text(name).replace("\\", "/"))
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


class ImageFolder:
    """The images in and below a folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        if not is_folder(self.folder):
            raise InputNotFoundError(f"{self.folder}: no such folder. {_PASS_IMAGE_DIR}", fix={"image_dir": ...})
        self.paths = files_in(self.folder, SUFFIXES)
        self._index: PathIndex[Path] = PathIndex()
        for path in self.paths:
            self._index.add(without_suffix(path.name), path.parts[:-1], path)

    def name(self, path: Path) -> str:
        return as_text("/".join(path.parts[len(self.folder.parts) :]))

    def find(self, name: str) -> Path | None:
        """Return the image with this stem. Among several, the folders in `name` decide, and then its suffix."""
        *folders, stem = without_suffix(name).split("/")
        candidates = self._index.nearest([stem], folders)[0]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def likeness(path: Path) -> tuple[bool, bool]:
            return without_suffix(self.name(path)) == without_suffix(name), name.endswith(path.name)

        best, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise InputError(
                f"The image {name!r} could be {best} or {second}. Pass {flag('image_dir')} with a folder that holds "
                "only one.",
                fix={"image_dir": ...},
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
    if has_image_suffix(stem):
        return stem
    return stem + (PurePosixPath(like).suffix if has_image_suffix(like) else ".jpg")
