"""Every kind of PNG gives the values that were saved, whichever library decodes it."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from cocobridge import InputError
from cocobridge._io.samples import maps

GREY = np.random.default_rng(0).integers(0, 200, (11, 13), dtype=np.uint8)
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), dtype=np.uint8)
RGB = PALETTE[GREY]
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


@pytest.fixture(autouse=True, params=["kornia_rs", "PIL"])
def decoder(request, monkeypatch):
    pytest.importorskip(request.param)
    monkeypatch.setattr(maps, "_HAS_KORNIA", request.param == "kornia_rs")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (GREY, {}),
        (GREY, {"transparency": 3}),
        (GREY[:1], {}),
        (GREY[:, :1], {}),
        (GREY.astype(np.uint16) * 300, {}),
        (RGB, {}),
        (RGB, {"transparency": tuple(RGB[0, 0].tolist())}),
    ],
)
def test_plain_values(tmp_path, values, options):
    Image.fromarray(values).save(tmp_path / "a.png", **options)
    np.testing.assert_array_equal(maps.read_array(tmp_path / "a.png", "a"), values, strict=True)


@pytest.mark.parametrize(("indices", "options"), [(GREY, {}), (GREY, {"transparency": 3}), (GREY % 4, {"bits": 2})])
def test_a_palette_gives_indices_for_classes_and_colours_for_photos(tmp_path, indices, options):
    image = Image.fromarray(indices)
    image.putpalette(PALETTE.tobytes())
    image.save(tmp_path / "a.png", **options)
    np.testing.assert_array_equal(maps.read_array(tmp_path / "a.png", "a"), indices, strict=True)
    np.testing.assert_array_equal(maps.read_array(tmp_path / "a.png", "a", exact=False), PALETTE[indices], strict=True)


def test_an_interlaced_file(tmp_path):
    rows = b"".join(b"\0" + row.tobytes() for y, x, down, across in ADAM7 for row in RGB[y::down, x::across])
    chunks = [b"IHDR" + struct.pack(">II5B", 13, 11, 8, 2, 0, 0, 1), b"IDAT" + zlib.compress(rows), b"IEND"]
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    np.testing.assert_array_equal(maps.read_array(tmp_path / "a.png", "a"), RGB)


@pytest.mark.parametrize("kept", [10, 30, 200])
def test_a_file_that_is_cut_off_is_refused(tmp_path, kept):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:kept])
    with pytest.raises(InputError, match="a cannot be read as an image"):
        maps.read_array(tmp_path / "a.png", "a")
