"""The unpickler gives what Python's gives for results, runs nothing, and turns every fault into an `InputError`."""

import collections
import os
import pickle
import pickletools
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocobridge import InputError
from cocobridge._io.files.pickles import load_pickle
from cocobridge._io.files.source import Source
from tests.formats.reading import Read, rows_of
from tests.formats.structured_samples import write_torch_zip
from tests.support import FIXTURES, read_json

ARRAYS = [
    np.arange(10, dtype=np.float32).reshape(2, 5),
    np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
    np.arange(12)[::3],
    np.arange(4, dtype=">i4"),
    np.array([True, False]),
    np.array([1.5], dtype=np.float16),
    np.empty((0, 5), dtype=np.float32),
    np.array(7, dtype=np.uint8),
]


@pytest.fixture
def load(tmp_path):
    def run(data):
        (tmp_path / "results.pkl").write_bytes(data)
        return load_pickle(Source(tmp_path / "results.pkl"))

    return run


def opcodes(value):
    return pickle.dumps(value, 2)[2:-1]


def tensor_pickle(offset, shape, strides, storage="Float"):
    """What torch.save writes for a view of storage 0."""
    reference = (
        b"(" + opcodes("storage") + f"ctorch\n{storage}Storage\n".encode() + opcodes("0") + opcodes("cpu") + b"K\x06tQ"
    )
    layout = opcodes(offset) + opcodes(shape) + opcodes(strides)
    return (
        b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n(" + reference + layout + b"\x89ccollections\nOrderedDict\n)RtR."
    )


def load_tensor(folder, *layout, values=None, **options):
    stored = np.arange(6, dtype="<f4") if values is None else values
    return load_pickle(Source(write_torch_zip(folder / "a.pth", tensor_pickle(*layout, **options), [stored.tobytes()])))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_and_plain_values_come_back(load, protocol):
    plain = {
        "a": [1, 2.5, None, True, (b"", b"\xff", "é")],
        3: np.float32(0.5),
        "b": collections.OrderedDict(c=-(2**40)),
    }
    found, arrays = load(pickle.dumps((plain, ARRAYS), protocol))
    assert found == plain
    for array, expected in zip(arrays, ARRAYS, strict=True):
        assert array.shape == expected.shape
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("package", [b"numpy.core", b"numpy._core"])
def test_either_numpy_wrote_it(load, package):
    data = pickle.dumps([ARRAYS[0], np.int64(3)], 2).replace(b"numpy._core", b"numpy.core")
    array, number = load(data.replace(b"numpy.core", package))
    assert (array.tolist(), number) == (ARRAYS[0].tolist(), 3)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_code_is_refused_by_name_and_not_run(cli, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "results.pkl").write_bytes(pickle.dumps([MakesFolder()], protocol))
    outcome = cli("evaluate", FIXTURES / "shapes/gt.json", tmp_path / "results.pkl")
    assert outcome.code == 4
    assert f"{os.name}.mkdir" in outcome.err
    assert not (tmp_path / "made").exists()


def test_a_pickle_inside_a_tensor_is_held_to_the_same_list(load):
    with pytest.raises(InputError, match=r"builtins\.len"):
        load(b"\x80\x02ctorch.storage\n_load_from_bytes\n" + opcodes((pickle.dumps(len),)) + b"R.")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pickle.dumps(np.array([{}, None])), "array of objects"),
        (pickle.dumps(np.zeros(2, dtype="i4,f4")), "not numbers"),
        (pickle.dumps(collections.Counter("ab")), "collections.Counter"),
        (pickle.dumps({1, 2}), "set"),
        (pickle.dumps(np.ndarray), "a Python type"),
        (pickle.dumps([10**5000]), "64 bits"),
        (pickle.dumps({(1, 2): 3}), "dict key"),
        (b"\x80\x02cnumpy\ndtype\n}b.", "attributes"),
        (pickle.dumps({0.5: 1}, 2), "dict key"),
        (b"\x80\x02X\xff\xff\xff\x7f.", "cut off"),
        (b"\x80\x02\x82\x01.", "object"),
        (b"\x80\x02)" + b"\x85" * 100_000 + b".", "nested"),
        (b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.", "dict key"),
        (b"\x80\x02]q\x00h\x00a.", "nested"),
        (b"\x80\x02)" + b"2\x86" * 30 + b".", "repeats its content"),
        (b"\x80\x02c_codecs\nencode\nq\x64" + opcodes(("x" * 10**5, "latin1")) + b"q\x65" + b"hdheR0" * 999, "repeats"),
        (b"\x80\x05\x96" + struct.pack("<Q", 2**40), "cut off"),
        (b"\x80\x04\x8e" + struct.pack("<Q", 2**40), "cut off"),
        (b"\x80\x04\x95" + struct.pack("<Q", 2**40), "cut off"),
        (pickle.dumps(np.zeros(77), 2).replace(b"K\x4d\x85", b"J\xff\xff\xff\x7f\x85"), "claims an array"),
        (b"PK\x03\x04archive/data.pkl", "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(load, data, words):
    with pytest.raises(InputError, match=rf"results\.pkl .*{words}"):
        load(data)


def test_a_huge_memo_index_allocates_nothing(load):
    assert load(b"\x80\x02]r\xff\xff\xff\x7f.") == []


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ((0, (2, 3), (3, 1)), [[0, 1, 2], [3, 4, 5]]),
        ((1, (2, 2), (1, 3)), [[1, 4], [2, 5]]),
        ((5, (), ()), 5),
        ((2, (3,), (0,)), [2, 2, 2]),
        ((0, (0, 4), (4, 1)), []),
    ],
)
def test_tensors_are_views_of_their_storage(tmp_path, layout, expected):
    assert load_tensor(tmp_path, *layout).tolist() == expected


def test_bfloat16(tmp_path):
    values = np.array([0x3F80, 0xC020], dtype="<u2")
    assert load_tensor(tmp_path, 0, (2,), (1,), values=values, storage="BFloat16").tolist() == [1, -2.5]


@pytest.mark.parametrize(
    "layout",
    [
        (0, (7,), (1,)),
        (6, (1,), (1,)),
        (0, (2,), (6,)),
        (-1, (1,), (1,)),
        (5, (2,), (-1,)),
        (0, (2**40, 4), (0, 1)),
        (0, (2**40, 0), (0, 1)),
        (0, (3,), (2**63,)),
    ],
)
def test_claimed_tensor_sizes_are_checked(tmp_path, layout):
    with pytest.raises(InputError, match=r"claims|repeats"):
        load_tensor(tmp_path, *layout)


def test_a_zip_bomb_is_not_unpacked(tmp_path):
    path = write_torch_zip(tmp_path / "a.pth", tensor_pickle(0, (1,), (1,)), [bytes(2**24)], zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="unpacks to more"):
        load_pickle(Source(path))


@pytest.mark.parametrize("file", ["mmdet/results.pkl", "detectron2/instances_predictions.pth"])
@given(st.floats(0, 1))
def test_a_cut_file_is_refused(file, share):
    source = Source(FIXTURES / "shapes" / file)
    source.data = source.data[: int(share * (len(source.data) - 1))]
    with pytest.raises(InputError, match="cut off"):
        load_pickle(source)


@pytest.mark.parametrize(
    "data",
    [(FIXTURES / "shapes/mmdet/results.pkl").read_bytes(), *(pickle.dumps(ARRAYS[0], protocol) for protocol in (0, 2))],
    ids=["mmdet", "protocol 0", "protocol 2"],
)
def test_a_file_cut_anywhere_within_a_name_is_refused_as_cut(load, data):
    names = [(start, name) for opcode, name, start in pickletools.genops(data) if opcode.name == "GLOBAL"]
    assert names
    for start, name in names:
        for end in range(start + 1, start + len(f"c{name}\n") + 1):
            with pytest.raises(InputError, match="cut off"):
                load(data[:end])


def test_coco_records_in_a_pickle_or_a_generator(tmp_path):
    gt, records = (read_json(FIXTURES / "shapes" / name) for name in ("gt.json", "bbox.json"))
    (tmp_path / "results.pkl").write_bytes(pickle.dumps(records))
    assert Read(gt, tmp_path / "results.pkl").rows == Read(gt, iter(records)).rows == rows_of(records)


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(0, 9), inner),
    max_leaves=12,
)


@given(PLAIN)
def test_any_plain_value_comes_back(load, value):
    assert load(pickle.dumps([value], 2)) == [value]
