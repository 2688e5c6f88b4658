"""Make copies of photos that any browser can show. They are rotated by their EXIF tag, and have no metadata."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from cocobridge._core.advice import flag
from cocobridge._core.columns import Images
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike
from cocobridge._core.progress import track
from cocobridge._io.annotations.pictures import Photos
from cocobridge._io.files.image_files import image_size

_ASPECT_SLACK = 0.02
"""How much a photo's aspect ratio may differ from the annotated one. The page's script uses the same value."""
_ENDINGS = {".jpg": b"\xff\xd9", ".jpeg": b"\xff\xd9", ".png": b"IEND\xaeB`\x82"}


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


def encoded(picture: Image.Image, kind: str, quality: int = 85) -> bytes:
    data = io.BytesIO()
    picture.save(data, kind, quality=quality)
    return data.getvalue()


class PhotoSet:
    """The photo of each image, and which of them are missing or damaged."""

    def __init__(self, found: Photos, images: Images, folder: PathLike | None) -> None:
        self.paths, self._outside, self._images, self._folder = found.paths, found.findings, images, folder
        self.are_expected = folder is not None or any(self.paths)
        """False if the data set has no photos here at all. The tiles then do not say that each photo is missing."""
        checked = track(self.paths, "Checking photos") if any(self.paths) else self.paths
        self.sizes = [_size_if_whole(path) if path else None for path in checked]

    def picture(self, image: int, side: int | None = None) -> Image.Image | None:
        """Decode a photo. If that fails, the photo is marked as damaged."""
        path = self.paths[image] if self.sizes[image] else None
        if (photo := opened(path, side) if path else None) is None:
            self.sizes[image] = None
        return photo

    def jpeg(self, image: int, side: int, quality: int = 85) -> bytes | None:
        photo = self.picture(image, side)
        return None if photo is None else encoded(photo, "JPEG", quality)

    def about(self, image: int) -> dict[str, Any]:
        """Return the photo's size, or else the note for its tile."""
        if size := self.sizes[image]:
            return {"size": size}
        return {"problem": "The photo cannot be read." if self.paths[image] else "The photo is missing."}

    def findings(self) -> list[Finding]:
        return [*self._outside, *self._lacking(), *self._other_shapes()]

    def _lacking(self) -> list[Finding]:
        lacking = [image for image, size in enumerate(self.sizes) if size is None]
        missing = [image for image in lacking if self.paths[image] is None]
        damaged = [image for image in lacking if self.paths[image] is not None]
        where = f"in {self._folder}" if self._folder else "beside the ground truth"
        advice = f"Pass {flag('image_dir')} with the folder that holds them." if missing else "Replace those files."
        causes = " ".join(
            f"{cause}: {len(images):,}, such as {self._images.called(images[0])!r}."
            for cause, images in ((f"Not found {where}", missing), ("Cannot be read", damaged))
            if images
        )
        message = f"No photo is shown for {len(lacking):,} of {counted(len(self.paths), 'image')}. {causes} {advice}"
        return [Finding("photos-missing", message)] if lacking else []

    def _other_shapes(self) -> list[Finding]:
        differing = [
            "{!r}, which is {}x{} and annotated as {:g}x{:g}".format(self._images.called(image), *size, *annotated)
            for image, (size, annotated) in enumerate(zip(self.sizes, self._images.sizes_wh.tolist(), strict=True))
            if size
            and min(annotated) > 1
            and abs(size[0] * annotated[1] / (size[1] * annotated[0]) - 1) > _ASPECT_SLACK
        ]
        if not differing:
            return []
        message = (
            f"{len(differing):,} of {counted(len(self.paths), 'photo')} have a different aspect ratio than the "
            f"annotations say, such as {differing[0]}. They are not stretched to fit. Check that they were not rotated "
            "or cropped after labelling."
        )
        return [Finding("photo-shape", message)]


def _size_if_whole(path: Path) -> tuple[int, int] | None:
    """Return a photo's size, or None if it is damaged.

    Decoding every photo would be slow, so only a file that lacks its format's closing bytes is decoded.
    """
    try:
        size = image_size(path)
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 8, 0))
            is_closed = file.read().endswith(_ENDINGS.get(path.suffix.lower(), b""))
    except (InputError, OSError):
        return None
    return size if is_closed or opened(path, 64) else None
