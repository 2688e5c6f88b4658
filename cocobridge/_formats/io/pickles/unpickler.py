"""Follow a pickle's instructions, making only plain values and tokens.

Python's pure unpickler is the base because its instructions can be replaced: the C one allocates whatever a file claims
and hashes any key.
"""

import io
import pickle
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cocobridge._formats.io.pickles.tokens import (
    BUILDERS,
    STORAGE_TYPES,
    Array,
    Budget,
    Dtype,
    Name,
    RefusedError,
    Storage,
    from_buffer,
    typed,
)

_LEGACY_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_REFUSED_INSTRUCTIONS = (
    *("EXT1", "EXT2", "EXT4", "NEWOBJ", "NEWOBJ_EX", "OBJ", "NEXT_BUFFER"),
    *("EMPTY_SET", "ADDITEMS", "FROZENSET"),
)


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
        """Hashing a tuple that nests or repeats itself would crash or hang the interpreter."""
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
    """The base would take what is left of a cut line for a whole name."""
    if not (line := file.readline()).endswith(b"\n"):
        raise EOFError
    return line
