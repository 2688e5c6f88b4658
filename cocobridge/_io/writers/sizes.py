"""Hold the sizes that ground truth states against its image files."""

from collections.abc import Sequence
from contextlib import suppress
from math import isclose
from pathlib import Path

from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.progress import track
from cocobridge._io.files.image_files import image_size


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
            f"Width and height are swapped in {counted(len(turned), 'image')}: {turned[0]}. Loaders turn a photo as "
            "its EXIF tag says, so labels that were written by the stated size will not fit it. If they were drawn on "
            "the upright photo, swap the stated width and height; if not, remove the tag."
        )
        found.append(Finding("size-turned", message))
    if resized:
        message = (
            f"The stated size is wrong for {counted(len(resized), 'image')}: {resized[0]}. Labels were written in "
            "pixels as given. Correct the size, or pass --image-dir with the images that were labelled."
        )
        found.append(Finding("size-contradicted", message))
    return found
