"""List and decode what has a value for every pixel: image files, `.npy` files, arrays and tensors."""

import io
import struct
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core import limits
from cocobridge._core.errors import InputError
from cocobridge._core.options import is_path
from cocobridge._io.files.folders import files_in
from cocobridge._io.files.image_files import SUFFIXES
from cocobridge._io.files.source import Source
from cocobridge._io.live.tensors import to_numpy
from cocobridge._io.samples.pairing import Dataset, Pair, given_name

MAP_SUFFIXES = SUFFIXES | {".npy"}

_HAS_KORNIA = find_spec("kornia_rs") is not None
_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_GREY, _RGB, _PALETTE = 0, 2, 3
"""PNG's colour types."""


def list_maps(given: Any, role: str, *, single: bool = False) -> Dataset:
    """Take a folder, one file, a dict by name, or a list or batch. `single` says that an array is one image."""
    if not is_path(given):
        return list_live([given] if single else given, role)
    source = Source(given)
    assert source.path is not None
    if source.is_file and source.path.suffix.lower() in MAP_SUFFIXES:
        return Dataset(source.name, [source.path])
    paths = files_in(source.path, MAP_SUFFIXES)
    if not paths:
        raise InputError(f"{source.name} holds no images or .npy files. Give a folder with one for each image.")
    return Dataset.of_files(source.path, paths)


def is_one_map(given: Any) -> bool:
    """Say whether an array is one image (height, width and optionally channels) and not a batch."""
    shape = tuple(getattr(given, "shape", ()))
    return len(shape) == 2 or (len(shape) == 3 and (shape[2] == 1 or (shape[2] in (3, 4) and min(shape[:2]) > 8)))


def list_live(given: Any, role: str) -> Dataset:
    source = given_name(role)
    if isinstance(given, Mapping):
        return Dataset.named(source, given.items())
    try:
        return Dataset(source, list(to_numpy(given) if hasattr(given, "detach") else given))
    except TypeError:
        raise InputError(f"The {role} must be a path, a list, a dict or a batch, not {type(given).__name__}.") from None


def read_array(item: Any, where: str, *, exact: bool = True) -> NDArray[Any]:
    """Where values are `exact`, as classes and depths are, a palette gives its indices and JPEG is refused."""
    try:
        return _decode(item if isinstance(item, Path) else Path(item), exact) if is_path(item) else to_numpy(item)
    except InputError:
        raise
    except Exception as error:  # The decoders each fail in their own way.
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(f"{where} cannot be read as an image or an array ({reason}). Save it again.") from error


def read_map(item: Any, where: str, *, exact: bool = True) -> NDArray[Any]:
    """Return an image's values, without axes of length 1 for the batch or the channel."""
    array = read_array(item, where, exact=exact)
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"{where} has the shape {array.shape} and the type {array.dtype}. Give a map of numbers.")
    if array.dtype.kind == "b":  # In a picture, True is white.
        return np.where(array, np.uint8(1 if exact else 255), np.uint8(0))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_one_channel(array: NDArray[Any]) -> NDArray[Any]:
    """Return a grey map that was saved in three equal channels as one, and any other array as it is."""
    has_channels = array.ndim == 3 and array.shape[2] in (3, 4)
    return array[..., 0] if has_channels and (array[..., 1:3] == array[..., :1]).all() else array


def _decode(path: Path, exact: bool) -> NDArray[Any]:
    if path.suffix.lower() == ".npy":
        return np.asarray(np.load(path, allow_pickle=False))
    data = path.read_bytes()
    if exact and data.startswith(_JPEG):
        raise InputError(f"{path} is a JPEG, whose compression changes the values. Save the original as PNG.")
    if data.startswith(_PNG) and (array := _decode_plain_png(data, path, exact)) is not None:
        return array
    from PIL import Image

    with Image.open(io.BytesIO(data)) as image:
        if image.mode == "LA":
            return np.asarray(image.getchannel("L"))
        as_it_is = image.mode in ("L", "RGB", "F") or image.mode.startswith("I") or (exact and image.mode in ("P", "1"))
        array = np.asarray(image if as_it_is else image.convert("RGB"))
    if exact and data.startswith(_PNG) and data[25] == _GREY and data[24] in (2, 4):
        array = array // np.uint8(255 // (2 ** data[24] - 1))  # Pillow stretches these to 8 bits, as for display.
    return array.astype(np.uint16) if data.startswith(_PNG) and array.dtype == np.int32 else array


def _decode_plain_png(data: bytes, path: Path, exact: bool) -> NDArray[Any] | None:
    """Decode a PNG whose stored values are wanted as they are, in a fifth to a third of Pillow's time."""
    width, height, bits, colours = struct.unpack_from(">IIBB", data, 16)
    if width * height > limits.MASK_PIXELS:
        raise InputError(f"{path} is past the limit of {limits.MASK_PIXELS:,} pixels. Cut it into tiles.")
    if bits == 16 and colours != _GREY:
        raise InputError(f"{path} has several channels of 16 bits, which would be cut to 8. Save it as .npy.")
    if not (_HAS_KORNIA and bits >= 8 and (colours in (_GREY, _RGB) or (exact and colours == _PALETTE))):
        return None
    from kornia_rs import io as kornia

    decode = kornia.decode_image_png_u16 if bits == 16 else kornia.decode_image_png_u8
    pixels = np.asarray(decode(data, (height, width), "rgb" if colours == _RGB else "mono"))
    return pixels if colours == _RGB else pixels[..., 0]


def size_of(array: NDArray[Any]) -> str:
    return f"{array.shape[1]} x {array.shape[0]}"


def check_same_size(pair: Pair, truth: NDArray[Any], prediction: NDArray[Any], where: str, advice: str) -> None:
    if truth.shape[:2] != prediction.shape[:2]:
        turned = "Width and height are swapped, so transpose it." if truth.shape[:2] == prediction.shape[1::-1] else ""
        raise InputError(
            f"{where} is {size_of(prediction)}, but the ground truth of {pair.place} is {size_of(truth)}. "
            f"{turned or advice}"
        )


def check_finite(array: NDArray[Any], where: str) -> None:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(
            f"{where} is NaN or infinite in {np.sum(~np.isfinite(array)):,} places. Check why the model predicts such "
            "values. A common cause is overflow at half precision."
        )
