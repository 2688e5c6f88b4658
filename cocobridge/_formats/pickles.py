"""Read `.pkl` and `.pth` files as plain values and NumPy arrays, without running anything that they name.

A name in a pickle never resolves to real code. It becomes an inert token, and the few tokens that stand for an array, a
tensor or bytes are built here, from sizes that are checked against the bytes at hand. Python's pure unpickler is the
base because its instructions can be replaced: the C one allocates whatever a file claims and hashes any key.
"""

import io
import math
import pickle
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cocobridge._formats.source import Source
from cocobridge._model.errors import InputError

DEPTH = 32
"""Lists and dicts inside one another."""

GROWTH = 4
"""A pickle can refer to one value many times. Written out, it may hold this many values per byte of the file."""

_FREE_VALUES = 2**20
_LARGE_VALUES = 64
_ZIP_MAGIC = b"PK\x03\x04"
_LEGACY_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": "<u2",
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
}
_REFUSED_INSTRUCTIONS = (
    *("EXT1", "EXT2", "EXT4", "NEWOBJ", "NEWOBJ_EX", "OBJ", "NEXT_BUFFER"),
    *("EMPTY_SET", "ADDITEMS", "FROZENSET"),
)


class _RefusedError(Exception):
    """The pickle is well formed, but holds what results do not."""


@dataclass(frozen=True)
class _Name:
    text: str


@dataclass
class _Dtype:
    code: str


@dataclass
class _Storage:
    """Torch's flat buffer. In the older file layout its bytes come after the tensors that use it."""

    type_name: str
    values: NDArray[Any] | None = None

    def fill(self, data: bytes) -> None:
        self.values = np.frombuffer(data, _STORAGE_TYPES[self.type_name])
        if self.type_name == "torch.BFloat16Storage":  # The upper half of a float32.
            self.values = (self.values.astype(np.uint32) << 16).view(np.float32)


@dataclass
class _Array:
    """An array that can only be made once the whole file is read."""

    make: Callable[[], NDArray[Any]] | None = None


class _Budget:
    def __init__(self, file_bytes: int) -> None:
        self.left = _FREE_VALUES + GROWTH * file_bytes
        self.large: dict[tuple[int, int], tuple[Any, int]] = {}
        """The copy and the cost of each large container, by its id and depth."""

    def spend(self, values: int) -> None:
        self.left -= values
        if self.left < 0:
            raise _RefusedError(f"repeats its content past the limit of {GROWTH} values per byte")


def is_pickle(source: Source) -> bool:
    """The oldest protocols have no signature, and are known by the file's extension."""
    if source.path is None or not source.is_file:
        return False
    if re.match(rb"\x80[\x02-\x05]", source.head):
        return True
    if source.head.startswith(_ZIP_MAGIC):
        return b"/data.pkl" in source.head
    return source.path.suffix.lower() in (".pkl", ".pickle", ".pth", ".pt") and source.head[:1] not in b"[{"


def load(source: Source) -> Any:
    """Return the file's content as dicts, lists, tuples, text, bytes, numbers and arrays of numbers."""
    data = source.data
    budget = _Budget(len(data))
    try:
        return _written_out(_load_zip(data, budget) if data.startswith(_ZIP_MAGIC) else _load(data, budget), budget, 0)
    except _RefusedError as error:
        raise InputError(
            f"{source.name} {error}, and is refused. Nothing in it was run. Save the detections alone, as lists, "
            "dicts and arrays of numbers, or export them as JSON."
        ) from None
    except Exception as error:  # A damaged pickle can raise any exception, as Python's documentation warns.
        raise InputError(f"{source.name} is not a whole pickle: it is damaged or cut off. Export it again.") from error


def _load(data: bytes, budget: _Budget) -> Any:
    """Read a plain pickle, or torch's older layout: five pickles in a row, and then the storages."""
    file = io.BytesIO(data)
    storages: dict[str, _Storage] = {}
    value = _Unpickler(file, budget, storages).load()
    if type(value) is not int or value != _LEGACY_TORCH_MAGIC:
        return value
    _version, _machine, value, keys = (_Unpickler(file, budget, storages).load() for _ in range(4))
    for key in keys:
        storage = storages[_typed(key, str)]
        size = struct.unpack("<Q", file.read(8))[0] * np.dtype(_STORAGE_TYPES[storage.type_name]).itemsize
        storage.fill(_read_exactly(file.read, size))
    return value


def _load_zip(data: bytes, budget: _Budget) -> Any:
    """Read what `torch.save` writes: `data.pkl` beside one uncompressed member per storage."""
    storages: dict[str, _Storage] = {}
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        packed = any(member.compress_type != zipfile.ZIP_STORED for member in members.values())
        if packed or sum(max(member.file_size, member.compress_size) for member in members.values()) > len(data):
            raise _RefusedError("is a zip file that unpacks to more than its size, which torch.save never writes")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise _RefusedError("holds big-endian tensors")
        value = _Unpickler(io.BytesIO(archive.read(members["data.pkl"])), budget, storages).load()
        for key, storage in storages.items():
            storage.fill(archive.read(members[f"data/{key}"]))
    return value


def _written_out(value: Any, budget: _Budget, depth: int) -> Any:
    """Copy the value with its arrays made, so that nothing later meets a cycle, a token or a bomb."""
    kind = type(value)
    if kind is float or kind is bool or value is None or (kind is int and value.bit_length() <= 64):
        return value
    if kind is str or kind is bytes:
        budget.spend(len(value) // 16)
        return value
    if kind is _Array:
        array = value.make()
        budget.spend(max((array.size, *array.shape[:1])))
        return array
    if kind is not dict and kind is not list and kind is not tuple:
        raise _RefusedError("holds a number of over 64 bits" if kind is int else "holds a type or a bare storage")
    if depth == DEPTH:
        raise _RefusedError(f"is nested past the limit of {DEPTH} levels")
    return _copied(value, budget, depth)


def _copied(container: Any, budget: _Budget, depth: int) -> Any:
    """A large container that recurs is copied once but paid for each time, so a bomb is refused without going off."""
    if known := budget.large.get((id(container), depth)):
        budget.spend(known[1])
        return known[0]
    before = budget.left
    budget.spend(len(container))
    items = container.values() if type(container) is dict else container
    items = [item if type(item) is float else _written_out(item, budget, depth + 1) for item in items]
    copy = dict(zip(container, items, strict=True)) if type(container) is dict else type(container)(items)
    if before - budget.left > _LARGE_VALUES:
        budget.large[id(container), depth] = (copy, before - budget.left)
    return copy


class _Unpickler(pickle._Unpickler):
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: io.BytesIO, budget: _Budget, storages: dict[str, _Storage]) -> None:
        super().__init__(file)
        self._budget, self._storages = budget, storages
        self.read, self.readline = file.read, partial(_read_line, file)
        self.stack: list[Any] = []
        self.metastack: list[list[Any]] = []
        self.append = self.stack.append

    def load(self) -> Any:
        """Follow the instructions straight from memory, without the base's slower buffering."""
        read, dispatch, stop = self.read, self.dispatch, pickle.STOP[0]
        while (instruction := read(1)[0]) != stop:
            dispatch[instruction](self)
        return self.stack.pop()

    def find_class(self, module: str, name: str) -> _Name:
        text = f"{module}.{name}"
        known = text.replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if known not in _BUILDERS and known not in _STORAGE_TYPES and known != "numpy.ndarray":
            raise _RefusedError(f"refers to {text[:200]!r}, which is not on the list of safe names")
        return _Name(known)

    def persistent_load(self, pid: Any) -> _Storage:
        _, storage_type, key, *_ = _typed(pid, tuple)
        return self._storages.setdefault(_typed(key, str), _Storage(_typed(storage_type, _Name).text))

    def _call(self) -> None:
        arguments = _typed(self.stack.pop(), tuple)
        build = _BUILDERS[_typed(self.stack.pop(), _Name).text]
        self._budget.spend(len(arguments) + sum(len(each) for each in arguments if isinstance(each, str | bytes)) // 2)
        self.stack.append(build(self._budget, *arguments))

    def _set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, _Dtype):
            target.code = (">" if _typed(state, tuple)[1] == ">" else "<") + target.code.lstrip("<>")
        elif isinstance(target, _Array):
            _, shape, dtype, fortran, data = _typed(state, tuple)
            target.make = _from_buffer(self._budget, data, dtype, shape, "F" if fortran else "C").make
        else:
            raise _RefusedError("sets the attributes of an object")

    def _fill(self, items: list[Any]) -> None:
        """Hashing a tuple that nests or repeats itself would crash or hang the interpreter."""
        keys = items[::2]
        for key in keys:
            if type(key) is not str and not (type(key) is int and key.bit_length() <= 64):
                raise _RefusedError("has a dict key that is neither text nor a whole number")
        _typed(self.stack[-1], dict).update(zip(keys, items[1::2], strict=True))

    def _set_item(self) -> None:
        self._fill([self.stack.pop(-2), self.stack.pop()])

    def _set_items(self) -> None:
        self._fill(self.pop_mark())

    def _new_dict(self) -> None:
        items = self.pop_mark()
        self.stack.append({})
        self._fill(items)

    def _byte_array(self) -> None:
        self.stack.append(_read_exactly(self.read, struct.unpack("<Q", self.read(8))[0]))

    def _refuse(self) -> None:
        raise _RefusedError("holds a set or an object")

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **pickle._Unpickler.dispatch,
        **dict.fromkeys((getattr(pickle, name)[0] for name in _REFUSED_INSTRUCTIONS), _refuse),
        pickle.FRAME[0]: lambda self: self.read(8),
        pickle.REDUCE[0]: _call,
        pickle.BUILD[0]: _set_state,
        pickle.SETITEM[0]: _set_item,
        pickle.SETITEMS[0]: _set_items,
        pickle.DICT[0]: _new_dict,
        pickle.BYTEARRAY8[0]: _byte_array,
    }


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}")
    return value


def _read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    if len(data := read(size)) < size:
        raise EOFError
    return data


def _read_line(file: io.BytesIO) -> bytes:
    """The base would take what is left of a cut line for a whole name."""
    if not (line := file.readline()).endswith(b"\n"):
        raise EOFError
    return line


def _sizes(values: Any) -> tuple[int, ...]:
    if len(_typed(values, tuple)) > 8 or not all(0 <= _typed(value, int) < 2**48 for value in values):
        raise _RefusedError("claims an array of impossible size")
    return tuple(values)


def _dtype(_: _Budget, code: Any, *_flags: Any) -> _Dtype:
    if not re.fullmatch(r"b1|[iu][1248]|f[248]", _typed(code, str)):
        raise _RefusedError(f"holds an array of {'objects' if code.startswith('O') else repr(code[:20])}, not numbers")
    return _Dtype(code)


def _from_buffer(_: _Budget, data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> _Array:
    """From NumPy 2.3 on, an array that is contiguous in neither order says how to turn its axes back."""
    values, shape = np.frombuffer(_typed(data, bytes), _typed(dtype, _Dtype).code), _sizes(shape)
    if math.prod(shape) != values.size:
        raise _RefusedError(f"claims an array of shape {shape} but holds {values.size} values for it")
    array = values.reshape(shape, order="F" if order == "F" else "C")
    return _Array(lambda: array if axes is None else array.transpose(_sizes(axes)))


def _tensor(_: _Budget, storage: Any, offset: Any, shape: Any, strides: Any, *_autograd: Any) -> _Array:
    (offset,), shape, strides = _sizes((offset,)), _sizes(shape), _sizes(strides)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))

    def make() -> NDArray[Any]:
        values = _typed(storage, _Storage).values
        if 0 in shape:
            return np.empty(shape, values.dtype)
        if last >= len(values):
            raise _RefusedError(f"claims a tensor of shape {shape} that reaches past the {len(values)} values stored")
        steps = [stride * values.itemsize for stride in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)

    return _Array(make)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "builtins.bytes": lambda _: b"",
    "_codecs.encode": lambda _, text, _latin1: _typed(text, str).encode("latin-1"),
    "collections.OrderedDict": lambda _: {},
    "numpy.dtype": _dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": lambda _, dtype, data: np.frombuffer(data, _typed(dtype, _Dtype).code).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "torch.Size": lambda _, sizes: _sizes(sizes),
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.storage._load_from_bytes": lambda budget, data: _load(_typed(data, bytes), budget),
}
