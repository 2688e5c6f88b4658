"""Find images by file name, the end of a path, or stem, however the system that wrote the name spells it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from cocobridge._core.columns import Key
from cocobridge._io.files.folders import PathIndex, as_text

_ANY_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}$")
_KNOWN_EXTENSION = re.compile(
    r"\.(jpe?g|jfif|png|bmp|tiff?|webp|gif|p[bgpnf]m|jp2|heic|heif|avif|dng|mpo|exr|dcm|npy|txt|xml|json)$"
)
"""Only these are taken off a prediction's name, which may be a stem with dots in it, such as `frame.left`."""
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-(?=.)")
_TILE = re.compile(r"(_+[\d.]+){2,5}|[_-]+(tile|patch|slice|crop)([_-]*\d+)+")
"""What DOTA's devkit, MMRotate, Ultralytics and SAHI add to the name of an image that they cut up."""


class Name(NamedTuple):
    """A path without regard to letter case, Unicode form or the kind of slash."""

    folders: tuple[str, ...]
    file: str
    stem: str

    @staticmethod
    def of(text: Key, extension: re.Pattern[str] = _KNOWN_EXTENSION) -> "Name":
        *folders, file = _normalised(text).casefold().split("/")
        return Name(tuple(each for each in folders if each not in ("", ".", "..")), file, extension.sub("", file))

    @property
    def number(self) -> int | None:
        """The stem as a number. `2007_000027` is not a number here, although `int()` accepts it."""
        return int(self.stem) if self.stem.isascii() and self.stem.isdigit() and len(self.stem) < 40 else None

    def shared_folders(self, other: "Name") -> int:
        """Count the folders that are the same, going up from the file."""
        pairs = list(zip(reversed(self.folders), reversed(other.folders), strict=False))
        return next((count for count, (mine, theirs) in enumerate(pairs) if mine != theirs), len(pairs))

    def could_be(self, other: "Name") -> bool:
        """Say whether two names with the same stem may be of one file."""
        same_type = self.file == other.file or self.stem == self.file or other.stem == other.file
        return same_type and self.shares_all_folders(other)

    def shares_all_folders(self, other: "Name") -> bool:
        return self.shared_folders(other) == min(len(self.folders), len(other.folders))


class NameIndex:
    """The file names of a ground truth. Images are known by their position among them."""

    def __init__(self, file_names: Sequence[str]) -> None:
        self._file_names = file_names
        self.names = [Name.of(text, _ANY_EXTENSION) for text in file_names]
        self._by_text: PathIndex[int] = PathIndex()
        self._by_number: PathIndex[int] = PathIndex()
        self._by_joined: PathIndex[int] = PathIndex()
        self._settled: dict[tuple[str, bool, tuple[str, ...]], list[int]] = {}
        for image, name in enumerate(self.names):
            for text in {name.file, name.stem} - {""}:
                self._by_text.add(text, name.folders, image)
            if name.number is not None:
                self._by_number.add(str(name.number), name.folders, image)
            for start in range(len(name.folders))[-8:]:  # Ultralytics saves sub/a.jpg as sub_a.
                self._by_joined.add("_".join((*name.folders[start:], name.stem)), name.folders, image)

    def candidates(self, key: Key) -> list[int]:
        """Return the images that fit the name best: none, one, or several that it does not tell apart."""
        name = Name.of(key)
        found, shared = self._by_text.nearest({name.file, name.stem}, name.folders)
        if name.number is not None and (isinstance(key, int) or (not found and name.file == name.stem)):
            found, shared = self._by_number.nearest([str(name.number)], name.folders)  # It has lost its leading zeros.
        if not found:
            found, shared = self._by_joined.nearest([name.stem], name.folders)
        if len(found) < 2:
            return found
        file = _normalised(key).rpartition("/")[2]
        question = (file, isinstance(key, int), name.folders[len(name.folders) - shared :])
        if question not in self._settled:
            found = _best(sorted(set(found)), lambda image: name.file == self.names[image].file)
            self._settled[question] = _best(
                found, lambda image: _normalised(self._file_names[image]).rpartition("/")[2].startswith(file)
            )
        return self._settled[question]

    def uploaded_as(self, key: Key) -> list[int]:
        """Return the images that had this name before they were uploaded to Label Studio."""
        name = Name.of(key)
        return self._by_original.nearest([name.stem.replace(" ", "_")], name.folders)[0]

    @cached_property
    def _by_original(self) -> PathIndex[int]:
        """Label Studio puts eight hex digits before the name of an upload, and underscores in place of its spaces."""
        index: PathIndex[int] = PathIndex()
        for image, name in enumerate(self.names):
            if prefix := _UPLOAD_PREFIX.match(name.stem):
                index.add(name.stem[prefix.end() :].replace(" ", "_"), name.folders, image)
        return index

    def tiled(self, key: Key) -> tuple[str, str] | None:
        """Return the name of a tile and of its whole image, if the key is one and an image here is the other."""
        stem = Name.of(key).stem
        for image, name in enumerate(self.names):
            if name.stem and _is_tile_of(stem, name.stem):
                return str(key), self._file_names[image]
            if _is_tile_of(name.stem, stem):
                return self._file_names[image], str(key)
        return None

    def whole_matches(self, key: Key, images: list[int]) -> list[int]:
        """Of the name's candidates, keep those whose every folder it has too."""
        shared = Name.of(key).shared_folders(self.names[images[0]])
        return [image for image in images if len(self.names[image].folders) == shared]

    def in_same_folders(self, key: Key) -> list[int]:
        """Return the candidates whose path differs from the name only by further folders in front of one of them."""
        name = Name.of(key)
        found = [image for image in self.candidates(key) if name.shares_all_folders(self.names[image])]
        return found and (self.whole_matches(key, found) or found)

    def containing(self, key: Key) -> str | None:
        """Find a file name that is this one with something added, such as a labelling tool's hash."""
        stem = Name.of(key).stem
        if len(stem) < 3:
            return None
        within = re.compile(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])")
        pairs = zip(self._file_names, self.names, strict=True)
        return next((text for text, name in pairs if name.stem != stem and within.search(name.stem)), None)


def _is_tile_of(tile: str, whole: str) -> bool:
    return tile.startswith(whole) and _TILE.fullmatch(tile, len(whole)) is not None


def _normalised(text: Key) -> str:
    return unicodedata.normalize("NFC", as_text(str(text))).strip().replace("\\", "/")


def _best(images: list[int], merit: Callable[[int], int]) -> list[int]:
    merits = [merit(image) for image in images]
    most = max(merits)
    return [image for image, value in zip(images, merits, strict=True) if value == most]
