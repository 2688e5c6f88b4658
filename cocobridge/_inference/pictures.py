"""Read the images that a model is shown."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps
from PIL.ExifTags import Base
from PIL.Image import open as open_image  # Ultralytics puts one in its place that installs packages when it fails.

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._io.files.image_files import image_size

Pixels = NDArray[np.uint8]
"""Height by width by RGB."""


class Picture(NamedTuple):
    path: Path
    size_wh: tuple[int, int] = (0, 0)
    """The annotated size, with 0 for unknown."""

    def likely_size(self) -> tuple[int, int]:
        """Return the size without raising. An unreadable image fails later, so that the images before it are saved."""
        try:
            return image_size(self.path) if 0 in self.size_wh else self.size_wh
        except InputError:
            return 1, 1

    def read(self) -> Pixels:
        """Read the image and apply its EXIF rotation, unless only the unrotated image has the annotated size."""
        try:
            with open_image(self.path) as image:
                image.load()
                sideways = image.getexif().get(Base.Orientation, 1) > 4 and image.width != image.height
                if not (sideways and image.size == self.size_wh):
                    ImageOps.exif_transpose(image, in_place=True)
                if image.mode.startswith("I;16"):
                    pixels = np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
                else:
                    pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
        except Exception as error:  # Pillow's many decoders each fail in their own way.
            raise InputError(f"{self.path} cannot be read as an image. Replace the file.") from error
        if 0 not in self.size_wh and pixels.shape[1::-1] != self.size_wh:
            raise InputError(
                f"{self.path} is {pixels.shape[1]} x {pixels.shape[0]} pixels, but the ground truth says "
                f"{self.size_wh[0]} x {self.size_wh[1]}, so the predictions would not line up with the labels. Pass "
                f"{flag('image_dir')} with the images that were annotated."
            )
        return pixels
