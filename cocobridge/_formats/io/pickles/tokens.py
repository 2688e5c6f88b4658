"""The inert tokens that a pickle's names become, and the plain values that they stand for.

A name never resolves to real code. The few tokens that stand for an array, a tensor or bytes are built here, from sizes
that are checked against the bytes at hand.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._model import limits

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


class RefusedError(Exception):
    """The pickle is well formed, but holds what results do not."""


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
        raise RefusedError("holds a number of over 64 bits" if kind is int else "holds a type or a bare storage")
    if depth == limits.PICKLE_DEPTH:
        raise RefusedError(f"is nested past the limit of {limits.PICKLE_DEPTH} levels")
    return _copied(value, budget, depth)


def _copied(container: Any, budget: Budget, depth: int) -> Any:
    """A large container that recurs is copied once but paid for each time, so a bomb is refused without going off."""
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
