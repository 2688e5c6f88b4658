"""Where a run's sidecar is. Every command needs this, so it avoids importing the code that reads a sidecar."""

from pathlib import Path

from cocobridge._core.options import is_path
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.output import SIDECAR_SUFFIX


def sidecar_path(results: Path) -> Path:
    return results.with_name(results.stem + SIDECAR_SUFFIX)


def results_path(sidecar: Path) -> Path:
    return sidecar.with_name(sidecar.name.removesuffix(SIDECAR_SUFFIX) + ".json")


def sidecar_beside(given: object) -> Path | None:
    """Return the sidecar of an input, if that is a `.json` file and has one."""
    if not is_path(given) or Path(given).suffix != ".json":
        return None
    return path if is_file(path := sidecar_path(Path(given))) else None
