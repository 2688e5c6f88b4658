"""Read `.pkl` and `.pth` files as plain values and NumPy arrays, without running anything that they name.

A name becomes an inert token, and never resolves to real code. The few tokens that stand for an array, a tensor or
bytes are built here, from sizes that are checked against the bytes at hand. Python's pure unpickler is the base because
its instructions can be replaced: the C one allocates whatever a file claims and hashes any key.
"""

import io
import math
import pickle
import re
import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cocobridge._core import limits
from cocobridge._core.errors import InputError
from cocobridge._io.files.source import ZIP_MAGIC, Source

_LARGE_VALUES = 64
STORAGE_TYPES = {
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
_LEGACY_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_REFUSED_INSTRUCTIONS = (
    *("EXT1", "EXT2", "EXT4", "NEWOBJ", "NEWOBJ_EX", "OBJ", "NEXT_BUFFER"),
    *("EMPTY_SET", "ADDITEMS", "FROZENSET"),
)


class RefusedError(Exception):
    """The pickle is well formed, but holds something that predictions do not need."""


@dataclass(frozen=True)
class Name:
    text: str


@dataclass
class Dtype:
    code: str


@dataclass
class Storage:
    """Torch's flat buffer. In the older file layout its bytes come after the tensors that use it."""

    type_name: str
    values: NDArray[Any] | None = None

    def fill(self, data: bytes) -> None:
        self.values = np.frombuffer(data, STORAGE_TYPES[self.type_name])
        if self.type_name == "torch.BFloat16Storage":  # The upper half of a float32.
            self.values = (self.values.astype(np.uint32) << 16).view(np.float32)


@dataclass
class Array:
    """An array that can only be made once the whole file is read."""

    make: Callable[[], NDArray[Any]] | None = None


class Budget:
    def __init__(self, file_bytes: int) -> None:
        self.left = limits.PICKLE_VALUES_FREELY + limits.PICKLE_GROWTH * file_bytes
        self.large: dict[tuple[int, int], tuple[Any, int]] = {}
        """The copy and the cost of each large container, by its id and depth."""

    def spend(self, values: int) -> None:
        self.left -= values
        if self.left < 0:
            raise RefusedError(f"repeats its content past the limit of {limits.PICKLE_GROWTH} values per byte")


def written_out(value: Any, budget: Budget, depth: int) -> Any:
    """Copy the value with its arrays made, so that nothing later meets a cycle, a token or a bomb."""
    kind = type(value)
    if kind is float or kind is bool or value is None or (kind is int and value.bit_length() <= 64):
        return value
    if kind is str or kind is bytes:
        budget.spend(len(value) // 16)
        return value
    if kind is Array:
        array = value.make()
        budget.spend(max((array.size, *array.shape[:1])))
        return array
    if kind is not dict and kind is not list and kind is not tuple:
        raise RefusedError(
            "holds a number of over 64 bits"
            if kind is int
            else "holds a Python type or a torch storage without a tensor"
        )
    if depth == limits.PICKLE_DEPTH:
        raise RefusedError(f"is nested past the limit of {limits.PICKLE_DEPTH} levels")
    return _copied(value, budget, depth)


def _copied(container: Any, budget: Budget, depth: int) -> Any:
    """Copy a container.

    A large one that repeats is copied once but charged each time, so a pickle bomb is refused early.
    """
    if known := budget.large.get((id(container), depth)):
        budget.spend(known[1])
        return known[0]
    before = budget.left
    budget.spend(len(container))
    items = container.values() if type(container) is dict else container
    items = [item if type(item) is float else written_out(item, budget, depth + 1) for item in items]
    copy = dict(zip(container, items, strict=True)) if type(container) is dict else type(container)(items)
    if before - budget.left > _LARGE_VALUES:
        budget.large[id(container), depth] = (copy, before - budget.left)
    return copy


def typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}")
    return value


def _sizes(values: Any) -> tuple[int, ...]:
    if len(typed(values, tuple)) > 8 or not all(0 <= typed(value, int) < 2**48 for value in values):
        raise RefusedError("claims an array of impossible size")
    return tuple(values)


def _dtype(code: Any, *_flags: Any) -> Dtype:
    if not re.fullmatch(r"b1|[iu][1248]|f[248]", typed(code, str)):
        raise RefusedError(f"holds an array of {'objects' if code.startswith('O') else repr(code[:20])}, not numbers")
    return Dtype(code)


def from_buffer(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
    """From NumPy 2.3 on, an array that is contiguous in neither order says how to turn its axes back."""
    values, shape = np.frombuffer(typed(data, bytes), typed(dtype, Dtype).code), _sizes(shape)
    if math.prod(shape) != values.size:
        raise RefusedError(f"claims an array of shape {shape} but holds {values.size} values for it")
    array = values.reshape(shape, order="F" if order == "F" else "C")
    return Array(lambda: array if axes is None else array.transpose(_sizes(axes)))


def _tensor(storage: Any, offset: Any, shape: Any, strides: Any, *_autograd: Any) -> Array:
    (offset,), shape, strides = _sizes((offset,)), _sizes(shape), _sizes(strides)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))

    def make() -> NDArray[Any]:
        values = typed(storage, Storage).values
        if 0 in shape:
            return np.empty(shape, values.dtype)
        if last >= len(values):
            raise RefusedError(f"claims a tensor of shape {shape} that reaches past the {len(values)} values stored")
        steps = [stride * values.itemsize for stride in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)

    return Array(make)


BUILDERS: dict[str, Callable[..., Any]] = {
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, _latin1: typed(text, str).encode("latin-1"),
    "collections.OrderedDict": lambda: {},
    "numpy.dtype": _dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: Array(),
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, typed(dtype, Dtype).code).item(),
    "numpy.core.numeric._frombuffer": from_buffer,
    "torch.Size": _sizes,
    "torch._utils._rebuild_tensor_v2": _tensor,
}


def unpickle(data: bytes, budget: Budget) -> Any:
    """Read a plain pickle, or torch's older layout: five pickles in a row, and then the storages."""
    file = io.BytesIO(data)
    storages: dict[str, Storage] = {}
    value = Unpickler(file, budget, storages).load()
    if type(value) is not int or value != _LEGACY_TORCH_MAGIC:
        return value
    _version, _machine, value, keys = (Unpickler(file, budget, storages).load() for _ in range(4))
    for key in keys:
        storage = storages[typed(key, str)]
        size = struct.unpack("<Q", file.read(8))[0] * np.dtype(STORAGE_TYPES[storage.type_name]).itemsize
        storage.fill(_read_exactly(file.read, size))
    return value


class Unpickler(pickle._Unpickler):
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: io.BytesIO, budget: Budget, storages: dict[str, Storage]) -> None:
        super().__init__(file)
        self._budget, self._storages = budget, storages
        self._builders = BUILDERS.copy()
        self._builders["torch.storage._load_from_bytes"] = lambda data: unpickle(typed(data, bytes), budget)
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

    def find_class(self, module: str, name: str) -> Name:
        text = f"{module}.{name}"
        known = text.replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if known not in self._builders and known not in STORAGE_TYPES and known != "numpy.ndarray":
            raise RefusedError(f"refers to {text[:200]!r}, which is not on the list of safe names")
        return Name(known)

    def persistent_load(self, pid: Any) -> Storage:
        _, storage_type, key, *_ = typed(pid, tuple)
        return self._storages.setdefault(typed(key, str), Storage(typed(storage_type, Name).text))

    def _call(self) -> None:
        arguments = typed(self.stack.pop(), tuple)
        build = self._builders[typed(self.stack.pop(), Name).text]
        self._budget.spend(len(arguments) + sum(len(each) for each in arguments if isinstance(each, str | bytes)) // 2)
        self.stack.append(build(*arguments))

    def _set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, Dtype):
            target.code = (">" if typed(state, tuple)[1] == ">" else "<") + target.code.lstrip("<>")
        elif isinstance(target, Array):
            _, shape, dtype, fortran, data = typed(state, tuple)
            target.make = from_buffer(data, dtype, shape, "F" if fortran else "C").make
        else:
            raise RefusedError("sets the attributes of an object")

    def _fill(self, items: list[Any]) -> None:
        """Fill a dict with text or integer keys. Hashing a self-referring tuple would crash or hang Python."""
        keys = items[::2]
        for key in keys:
            if type(key) is not str and not (type(key) is int and key.bit_length() <= 64):
                raise RefusedError("has a dict key that is neither text nor a whole number")
        typed(self.stack[-1], dict).update(zip(keys, items[1::2], strict=True))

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
        raise RefusedError("holds a set or an object")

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


def _read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    if len(data := read(size)) < size:
        raise EOFError
    return data


def _read_line(file: io.BytesIO) -> bytes:
    """Read a line, and raise if it is cut off. The base class would treat the remainder as a complete name."""
    if not (line := file.readline()).endswith(b"\n"):
        raise EOFError
    return line


def load_pickle(source: Source) -> Any:
    """Return the file's content as dicts, lists, tuples, text, bytes, numbers and arrays of numbers."""
    data = source.data
    budget = Budget(len(data))
    try:
        if data.startswith(ZIP_MAGIC):
            return _load_zip(data, budget)
        return written_out(unpickle(data, budget), budget, 0)
    except RefusedError as error:
        raise InputError(
            f"{source.name} {error}, so it is refused. Nothing in it was run. Save only the detections, as lists, "
            "dicts and arrays of numbers, or export them as JSON."
        ) from None
    except Exception as error:  # A damaged pickle can raise any exception, as Python's documentation warns.
        raise InputError(
            f"{source.name} is not a complete pickle: it is damaged or cut off. Export it again."
        ) from error


def _load_zip(data: bytes, budget: Budget) -> Any:
    """Read what `torch.save` writes: `data.pkl` beside one uncompressed member per storage."""
    storages: dict[str, Storage] = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        packed = any(member.compress_type != zipfile.ZIP_STORED for member in members.values())
        if packed or sum(max(member.file_size, member.compress_size) for member in members.values()) > len(data):
            raise RefusedError("is a zip file that unpacks to more than its size, which torch.save never writes")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise RefusedError("holds big-endian tensors")
        value = Unpickler(io.BytesIO(archive.read(members["data.pkl"])), budget, storages).load()
        for key, storage in storages.items():
            storage.fill(archive.read(members[f"data/{key}"]))
    return written_out(value, budget, 0)
