"""The modules in C beside pycocotools and NumPy, on seeded cases. `.ci/fuzz` runs more of them under a sanitiser."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from cocobridge._core import compiled, limits
from cocobridge._core.arrays import stable_order
from cocobridge._core.shapes import rle
from cocobridge._core.shapes.masks import Masks, PackedCounts
from cocobridge._io.shapes.masks import _outlines
from tests.formats.test_rle import compress, runs_in_loops

pytestmark = pytest.mark.skipif(not compiled.is_built, reason="the modules in C were not built")
CASES = int(os.environ.get("COCOBRIDGE_CASES", "250"))


def seeded(share=1.0):
    return (np.random.default_rng(seed) for seed in range(int(CASES * share)))


def without_compiled(function, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "is_built", False)
        return function(*arguments)


def random_runs(rng, pixels):
    """One mask in four has empty runs."""
    cuts = rng.integers(0, pixels + 1, rng.integers(12))
    cuts = np.repeat(np.sort(cuts), rng.integers(1, 3, len(cuts))) if rng.random() < 0.25 else np.unique(cuts % pixels)
    return np.diff(cuts, prepend=0, append=pixels).tolist()


def damaged(rng, text):
    characters = list(text)
    for _ in range(rng.integers(4)):
        at, new = rng.integers(len(characters) + 1), rng.choice([*"0O?@P_`op/\x7f", "\0", "é", "\ud800", "o" * 6])
        characters[at : at + rng.integers(3)] = [str(new)] * rng.integers(3)
    return "".join(characters)


def random_polygons(rng, height, width):
    """Points on whole, half and tenth pixels make the ties at which rounding decides."""
    polygons = []
    for _ in range(rng.choice([1, 1, 2, 5])):
        count, reach = rng.choice([3, 4, 7, 40]), rng.choice([0.05, 0.5, 1, 20])
        points = (rng.random(2) + rng.uniform(-reach, reach, (count, 2))) * (width, height)
        grid = rng.choice([1, 2, 5, 10, 100, 1e9])
        points = np.round(points * grid) / grid
        polygons.append(points.repeat(rng.integers(1, 3, count), axis=0).ravel().tolist())
    return polygons


def test_damaged_text_is_measured_or_refused():
    for rng in seeded():
        pixels = int(rng.choice([1, 40, 5000, limits.MASK_PIXELS]))
        texts = [damaged(rng, compress(random_runs(rng, pixels))) for _ in range(8)]
        decoded = list(map(runs_in_loops, texts))
        sizes = np.array([min(max(sum(runs or [pixels]), 1), limits.MASK_PIXELS) for runs in decoded])
        expected = [sum(runs[1::2]) if runs and sum(runs) == n else -1 for runs, n in zip(decoded, sizes, strict=True)]
        assert rle.measure(texts, sizes).tolist() == expected
        assert without_compiled(rle.measure, texts, sizes).tolist() == expected


def test_a_long_text_cannot_overflow():
    rising = "0" + "ooooo?" * 2**19
    assert rle.measure([rising, "0" * 2**20, "O" * 99], np.array([2**62, 1, -1])).tolist() == [-1, -1, -1]


def test_boxes():
    for rng in seeded():
        sizes_hw = rng.choice([1, 2, 9, 70], (6, 2))
        texts = [compress(random_runs(rng, int(size.prod()))) for size in sizes_hw]
        masks = Masks(np.array(texts, object), sizes_hw, np.zeros(6), np.zeros(6, bool))
        assert np.array_equal(masks.boxes_xywh, mask_api.toBbox(masks.rles(np.arange(6))))
        rows = rng.integers(0, 6, 4)
        packed = PackedCounts.joined([PackedCounts.of(texts[:2]), PackedCounts.of(texts[2:])])
        assert packed.take(rows).tolist() == [texts[row] for row in rows]
        assert np.array_equal(replace(masks, shapes=packed).boxes_of(rows), mask_api.toBbox(masks.rles(rows)))
        heights, boxes = rng.choice([-(2**63), -1, 0, 3, 2**32, 2**63 - 1], 6), np.empty((6, 4), np.int64)
        pieces = [np.frombuffer(damaged(rng, text).encode(errors="replace"), np.uint8).copy() for text in texts]
        places = np.array([[piece, 0, len(text)] for piece, text in enumerate(pieces)])
        places = np.where(rng.random((6, 3)) < 0.9, places, rng.choice([-(2**62), -1, 1, 7, 2**62], (6, 3)))
        compiled.rle.boxes(pieces, places, heights, boxes)
        assert ((boxes >= 0) & (boxes <= 2**29)).all()


def test_shared_pixels():
    for rng in seeded():
        pixels = int(rng.choice([1, 40, 5000]))
        ones, others = ([random_runs(rng, pixels) for _ in range(count)] for count in (6, 2))
        texts, packed, shared = (
            list(map(compress, others)),
            PackedCounts.of(list(map(compress, ones))),
            np.empty(6, int),
        )
        spare = np.where(rng.random((6, 2)) < 0.7, pixels, rng.integers(pixels, size=(6, 2)))
        arguments = packed.pieces, packed.places(slice(None)), [texts[n // 3] for n in range(6)], spare
        compiled.rle.count_shared(*arguments, shared)
        for n, count in enumerate(shared):
            one, other = (np.repeat(np.arange(len(runs)) % 2, runs) for runs in (ones[n], others[n // 3]))
            may_give_up = (np.array([one.sum(), other.sum()]) - one @ other > spare[n]).any()
            assert count == one @ other or (count == -1 and 0 in others[n // 3][1:]) or (count == 0 and may_give_up)


def test_shared_pixels_of_any_text_at_any_place():
    for rng in seeded():
        texts = [damaged(rng, compress(random_runs(rng, 5000))) for _ in range(12)]
        pieces = [np.frombuffer(text.encode(errors="replace"), np.uint8).copy() for text in texts[:4]]
        places = np.where(rng.random((12, 3)) < 0.9, rng.integers(-1, [5, 3, 25], (12, 3)), rng.choice([-1, 1]) * 2**62)
        spare = rng.choice([-(2**63), -1, 0, 99, 2**63 - 1], (12, 2), p=[0.05, 0.05, 0.05, 0.05, 0.8])
        compiled.rle.count_shared(pieces, places, texts, spare, shared := np.empty(12, np.int64))
        assert ((shared >= -1) & (shared <= 2**29)).all()


def test_dense_masks():
    for rng in seeded():
        height, width = rng.choice([1, 2, 7, 8, 9, 33, 70], 2).tolist()
        values = rng.integers(1, 256, (height, width), np.uint8) * (rng.random((height, width)) < rng.random() * 1.2)
        values = values[np.sort(rng.integers(height, size=height))]
        expected = mask_api.encode(np.asfortranarray(values > 0).view(np.uint8))["counts"].decode()
        for mask in (
            values,
            values > 0,
            values.astype(int) * 2 - 1,
            np.asfortranarray(values),
            values.repeat(2, 1)[:, ::2],
        ):
            assert rle.from_pixels(mask) == without_compiled(rle.from_pixels, mask) == expected
        edges = np.flatnonzero(np.diff(values.ravel("F") > 0, prepend=False))
        assert rle.from_edges(edges, values.size) == without_compiled(rle.from_edges, edges, values.size) == expected


def test_polygons_get_the_pixels_of_pycocotools():
    for rng in seeded(3):
        height, width = rng.choice([1, 3, 20, 130], 2).tolist()
        polygons = random_polygons(rng, height, width)
        expected = mask_api.merge(mask_api.frPyObjects(polygons, height, width))["counts"].decode()
        assert rle.from_polygons(polygons, height, width) == expected, polygons
        assert _outlines([polygons]) == pytest.approx(without_compiled(_outlines, [polygons]), rel=1e-12)


@pytest.mark.parametrize("size_hw", [(20_000, 25_000), (5, 99_999_000), (99_999_000, 5)])
def test_polygons_far_from_the_origin(size_hw):
    for rng in seeded(0.1):
        # None is empty, since pycocotools would write past its buffer for so large an empty mask.
        around = rng.uniform(4, 40, 6) * np.exp(1j * (np.arange(6) + rng.random()))
        points = (np.array(size_hw[::-1]) - 2.5 + np.column_stack([around.real, around.imag])).round(1)
        polygons = [points.ravel().tolist()]
        assert rle.from_polygons(polygons, *size_hw) == without_compiled(rle.from_polygons, polygons, *size_hw)


def test_polygons_of_any_numbers():
    numbers = [0, 1, -1.5, 7.3, 1e8, -1e8, 1e-300, np.float32(2.5), 1e9, np.inf, np.nan]
    for rng in seeded():
        polygons = [[numbers[n] for n in rng.integers(0, rng.choice([8, 11]), 2 * rng.integers(5))] for _ in range(2)]
        if all(abs(number) <= limits.COORDINATE for points in polygons for number in points):
            assert sum(runs_in_loops(compiled.rle.draw(polygons, 9, 11))) == 99
        else:
            assert compiled.rle.outline(polygons) == np.inf
            with pytest.raises(ValueError, match="near the image"):
                compiled.rle.draw(polygons, 9, 11)


def test_a_list_that_shrinks_while_it_is_read():
    class Shrinking:
        def __float__(self):
            polygons[0].clear()
            polygons.clear()
            return 1.0

    polygons = [[Shrinking(), 0, 5, 0, 5, 5], [0.0] * 6]
    with pytest.raises(IndexError):
        compiled.rle.draw(polygons, 9, 9)


ONE, TWO = np.ones(1, np.int64), np.ones(2, np.int64)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("measure", (["1", "1"], ONE, TWO)),
        ("measure", (["1", "1"], TWO, ONE)),
        ("measure", (["1"], np.zeros(9, np.uint8)[1:], ONE)),
        ("measure", ([b"1", None], TWO, TWO)),
        ("measure", (None, ONE, ONE)),
        ("boxes", ([b"1"], np.zeros(3, np.int64), ONE, TWO)),
        ("boxes", ([b"1"], TWO, ONE, np.zeros(4, np.int64))),
        ("boxes", ([b"1"], np.zeros(3, np.int64), b"123456789", np.zeros(4, np.int64))),
        ("count_shared", ([b"1"], TWO, ["1"], TWO, ONE)),
        ("count_shared", ([b"1"], np.zeros(3, np.int64), ["1"], TWO, TWO)),
        ("count_shared", ([b"1"], np.zeros(3, np.int64), ["1"], ONE, ONE)),
        ("encode", (b"123", 2, 2)),
        ("encode", (b"", 0, 0)),
        ("encode", (b"1234", -2, -2)),
        ("encode", (b"", 2**32, 2**32)),
        ("compress", (TWO, 5)),
        ("compress", (ONE, 1)),
        ("compress", (-ONE, 5)),
        ("compress", (b"123", 5)),
        ("compress", (ONE, 2**40)),
        ("draw", ([[1.0]], 5, 5)),
        ("draw", ([["a", "b"]], 5, 5)),
        ("draw", ([None], 5, 5)),
        ("draw", ([], 5, 0)),
        ("outline", (None,)),
        ("radix_sort", (TWO, 60, 5)),
        ("radix_sort", (TWO, -1, 5)),
        ("radix_sort", (bytearray(3), 0, 5)),
    ],
)
def test_arguments_that_do_not_fit(name, arguments):
    with pytest.raises((TypeError, ValueError)):
        getattr(compiled.sorting if name == "radix_sort" else compiled.rle, name)(*arguments)


def test_stable_order():
    for rng in seeded(0.25):
        keys = rng.integers(
            -int(rng.random() < 0.1), 2 ** int(rng.integers(1, 63)), rng.choice([0, 1, 900, 1025, 5000])
        )
        keys = rng.choice(keys, len(keys))
        expected = np.argsort(keys, kind="stable")
        assert np.array_equal(stable_order(keys), expected)
        assert np.array_equal(without_compiled(stable_order, keys), expected)


def test_threads_share_nothing():
    masks = [rng.random((90, 70)) < 0.5 for rng in seeded(0.02)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rle.from_pixels, masks)) == [without_compiled(rle.from_pixels, mask) for mask in masks]


@pytest.mark.parametrize(
    ("hidden", "said"), [("nothing", "compiled"), ("cocobridge._core.compiled.rle", "not compiled")]
)
def test_version_says_which_is_in_use(hidden, said):
    program = f"import sys; sys.modules[{hidden!r}] = None; from cocobridge._cli.main import main; main(['--version'])"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output == f"cocobridge {cb.__version__} ({said})\n"
