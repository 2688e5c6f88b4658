"""Find images by file name, the end of a path, or stem, however the system that wrote the name spells it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cocobridge._model.columns import Key

_ANY_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}$")
_KNOWN_EXTENSION = re.compile(
    r"\.(jpe?g|jfif|png|bmp|tiff?|webp|gif|p[bgpnf]m|jp2|heic|heif|avif|dng|mpo|exr|dcm|npy|txt|xml|json)$"
)
"""Only these are taken off a prediction's name, which may be a stem with dots in it, such as `frame.left`."""


class Name(NamedTuple):
    """A path without regard to letter case, Unicode form or the kind of slash."""

    folders: tuple[str, ...]
    file: str
    stem: str

    @staticmethod
    def of(text: Key, extension: re.Pattern[str] = _KNOWN_EXTENSION) -> "Name":
        *folders, file = _spelled(text).casefold().split("/")
        return Name(tuple(each for each in folders if each not in ("", ".", "..")), file, extension.sub("", file))

    @property
    def number(self) -> int | None:
        """The stem as a number. Unlike for `int()`, `2007_000027` is none."""
        return int(self.stem) if self.stem.isascii() and self.stem.isdigit() and len(self.stem) < 40 else None

    def shared_folders(self, other: "Name") -> int:
        """Count the folders that are the same, going up from the file."""
        pairs = list(zip(reversed(self.folders), reversed(other.folders), strict=False))
        return next((count for count, (mine, theirs) in enumerate(pairs) if mine != theirs), len(pairs))

    def could_be(self, other: "Name") -> bool:
        """Say whether two names with the same stem may be of one file."""
        same_type = self.file == other.file or self.stem == self.file or other.stem == other.file
        return same_type and self.shared_folders(other) == min(len(self.folders), len(other.folders))


class NameIndex:
    """The file names of a ground truth. Images are known by their position among them."""

    def __init__(self, file_names: Sequence[str]) -> None:
        self._file_names = file_names
        self.names = [Name.of(text, _ANY_EXTENSION) for text in file_names]
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._by_number: dict[int | None, list[int]] = defaultdict(list)
        self._by_joined: dict[str, list[int]] = defaultdict(list)
        for image, name in enumerate(self.names):
            for text in {name.file, name.stem} - {""}:
                self._by_text[text].append(image)
            if name.number is not None:
                self._by_number[name.number].append(image)
            for start in range(len(name.folders))[-8:]:  # Ultralytics saves sub/a.jpg as sub_a.
                self._by_joined["_".join((*name.folders[start:], name.stem))].append(image)

    def candidates(self, key: Key) -> list[int]:
        """Return the images that fit the name best: none, one, or several that it does not tell apart."""
        name = Name.of(key)
        found = sorted({*self._by_text.get(name.file, ()), *self._by_text.get(name.stem, ())})
        if isinstance(key, int) or (not found and name.file == name.stem):  # A number has lost its leading zeros.
            found = self._by_number.get(name.number, found)
        found = found or self._by_joined.get(name.stem, [])
        if len(found) < 2:
            return found
        found = _best(found, lambda image: name.shared_folders(self.names[image]))
        found = _best(found, lambda image: name.file == self.names[image].file)
        file = _spelled(key).rpartition("/")[2]
        return _best(found, lambda image: _spelled(self._file_names[image]).rpartition("/")[2].startswith(file))

    def whole_matches(self, key: Key, images: list[int]) -> list[int]:
        """Keep the images whose every folder the name has too."""
        name = Name.of(key)
        return [image for image in images if name.shared_folders(self.names[image]) == len(self.names[image].folders)]


def _spelled(text: Key) -> str:
    return unicodedata.normalize("NFC", str(text)).strip().replace("\\", "/")


def _best(images: list[int], merit: Callable[[int], int]) -> list[int]:
    merits = [merit(image) for image in images]
    most = max(merits)
    return [image for image, value in zip(images, merits, strict=True) if value == most]
