"""Copies of a data set's photos that any browser shows: turned as the frameworks turn them, and without metadata."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._io.files.image_files import image_size


def opened(path: Path, side: int | None = None) -> Image.Image | None:
    """Return a photo in RGB, at most `side` pixels each way. None if it cannot be read."""
    try:
        with Image.open(path) as file:
            if side:
                file.draft(None, (side, side))
            photo = ImageOps.exif_transpose(file) or file
            if photo.mode[0] in "IF":  # Thermal and medical images have more than 8 bits, which Pillow would clip.
                values = np.asarray(photo, dtype=np.float32)
                photo = Image.fromarray(np.uint8((values - values.min()) * 255 / (np.ptp(values) or 1)))
            photo = photo.convert("RGB")
    except Exception:  # Pillow's many decoders each fail in their own way.
        return None
    if side:
        photo.thumbnail((side, side))
    photo.info.clear()
    return photo


def as_jpeg(path: Path, side: int, quality: int = 85) -> bytes | None:
    if (photo := opened(path, side)) is None:
        return None
    data = io.BytesIO()
    photo.save(data, "JPEG", quality=quality)
    return data.getvalue()


def size_of(path: Path | None) -> tuple[int, int] | None:
    try:
        return image_size(path) if path else None
    except InputError:
        return None


def missing_photos(missing: Sequence[str], images: int, folder: object) -> list[Finding]:
    if not missing:
        return []
    where = f"in {folder}, or cannot be read" if folder else "beside the ground truth"
    message = (
        f"The photos of {len(missing):,} of {counted(images, 'image')}, such as {missing[0]!r}, are not {where}. Their "
        f"shapes are drawn on a blank. Pass {flag('image_dir')} with the folder that holds them."
    )
    return [Finding("photos-missing", message)]
