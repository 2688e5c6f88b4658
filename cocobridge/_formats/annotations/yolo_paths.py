"""Follow the paths that a data.yaml, a .data file or a list of images gives, perhaps written on another machine."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

from cocobridge._formats.io.folders import is_folder, refuse_broken_link
from cocobridge._model.errors import counted
from cocobridge._model.findings import Finding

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
            f"{self.file} leads to {written!r}, which does not exist, while {found} does "
            f"({counted(len(self._replaced), 'such path')}). If that is the same data, correct the path. Otherwise, "
            "restore what is missing."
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
