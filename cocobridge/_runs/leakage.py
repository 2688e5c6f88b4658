"""Find the images of a test set that are also in a training set."""

import re
from collections import defaultdict

import numpy as np

from cocobridge._core.columns import Images
from cocobridge._io.files.image_files import without_suffix

_ROBOFLOW_COPY = re.compile(r"_(jpe?g|png|bmp|webp)\.rf\.[0-9a-z]+$")


def trained_on(test: Images, train: Images) -> list[str]:
    """Name the test images whose file stem and size, where both files give it, are those of a training image.

    Ids say nothing, since many exporters number each split from 1; they are used only for an image without a name.
    Roboflow's augmented copies of one photo count as that photo.
    """
    sizes = defaultdict(list)
    for key, size in zip(_keys(train), train.sizes_wh, strict=True):
        sizes[key].append(size)
    return [
        str(test.called(image))
        for image, (key, size) in enumerate(zip(_keys(test), test.sizes_wh, strict=True))
        if any(np.all((size == other) | (size == 0) | (other == 0)) for other in sizes.get(key, ()))
    ]


def _keys(images: Images) -> list[tuple[str, str]]:
    return [
        ("name", _ROBOFLOW_COPY.sub("", without_suffix(name).rpartition("/")[2].casefold()))
        if name
        else ("id", str(image_id))
        for image_id, name in zip(images.ids, images.file_names, strict=True)
    ]
