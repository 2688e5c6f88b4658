"""A path or a live object, and the views of it that readers share."""

import gzip
import io
import json
import os
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from cocobridge._core import limits
from cocobridge._core.errors import InputError, InputNotFoundError, excerpt
from cocobridge._core.options import is_path
from cocobridge._io.files.folders import refuse_broken_link
from cocobridge._io.files.inputs import note_inputs

ZIP_MAGIC = b"PK\x03\x04"
_HEAD_BYTES = 2**16
K = TypeVar("K")
V = TypeVar("V")


class Source:
    """`path` is None for a live object, which is then `value` and may be given a `name` for messages.

    A file is read once, however many readers look.
    """

    def __init__(self, value: Any, name: str = "") -> None:
        self.value = value
        self.path = Path(value) if is_path(value) else None
        self.name = str(self.path) if self.path else name or f"the given {type(value).__name__}"
        if self.path and not os.path.exists(self.path):  # noqa: PTH110 (Path.exists raises on a name too long)
            refuse_broken_link(self.path)
            raise InputNotFoundError(f"{self.name}: no such file or folder.")
        note_inputs([self.path])
        self.is_folder = self.path is not None and self.path.is_dir()
        self.is_file = self.path is not None and not self.is_folder

    @staticmethod
    def of(value: Any) -> "Source":
        """Take a path, a live object, a `COCO` object for its data set, or a `Source` as it is."""
        inner = getattr(value, "dataset", None)  # Not that of torch's `Subset`, which holds more than the subset.
        return value if isinstance(value, Source) else Source(inner if isinstance(inner, dict) else value)

    @cached_property
    def data(self) -> bytes:
        """The file's bytes, unpacked if it ends in `.gz`, without a byte order mark. Empty if it is not a file."""
        if self.path is None or self.is_folder:
            return b""
        with self._reading():
            packed = self.path.suffix.lower() == ".gz"
            data = self._unpack(self.path) if packed else self.path.read_bytes()
        return data.removeprefix(BOM_UTF8)

    @property
    def size(self) -> int:
        """The length of `data`, give or take a byte order mark."""
        return self._stored_size if self.streams else len(self.data)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Read `data` as a stream, without holding all of a plain file in memory."""
        if self.path is None or not self.streams:
            yield io.BytesIO(self.data)
            return
        with self._reading(), self.path.open("rb") as file:
            file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
            yield file

    @cached_property
    def head(self) -> bytes:
        """The start of the file, without leading white space."""
        with self.open() as file:
            return file.read(_HEAD_BYTES).lstrip()

    @cached_property
    def is_pickle(self) -> bool:
        """Whether the file is a pickle. The oldest protocols have no signature, so the extension decides for them."""
        if self.path is None or not self.is_file:
            return False
        if re.match(rb"\x80[\x02-\x05]", self.head):
            return True
        if self.head.startswith(ZIP_MAGIC):
            return b"/data.pkl" in self.head
        return self.path.suffix.lower() in (".pkl", ".pickle", ".pth", ".pt") and self.head[:1] not in b"[{"

    @cached_property
    def text(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise self._not_utf8(error) from error

    @cached_property
    def json(self) -> Any:
        """The whole file as JSON, where NaN and Infinity are numbers as Python writes them; or the live object."""
        if self.path is None:
            return self.value
        try:
            return json.loads(self.text)
        except json.JSONDecodeError as error:
            cut_off = error.pos >= len(self.text.rstrip()) or error.msg.startswith("Unterminated")
            problem = "it is cut off" if cut_off or (error.pos and self.text.rstrip()[-1] not in "]}") else error.msg
            raise InputError(
                f"{self.name} line {error.lineno} column {error.colno}: not valid JSON ({problem}). Export it again."
            ) from error
        except RecursionError as error:
            raise InputError(f"{self.name}: the JSON is nested too deeply to be annotations or results.") from error
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{self.name}: the JSON holds a number of thousands of digits.") from error

    @cached_property
    def first_item(self) -> Any:
        """The first element of a JSON list or a live one, found without reading the rest; else None."""
        if self.path is None:
            return self.value[0] if isinstance(self.value, list | tuple) and self.value else None
        if not self.head.startswith(b"["):
            return None
        try:
            return json.JSONDecoder().raw_decode(self.head[1:].decode(errors="replace").lstrip())[0]
        except (ValueError, RecursionError):
            return next(iter(self.json), None)

    def required_path(self, wanted: str) -> Path:
        """Return the path, for a format that has no form in memory. `wanted` says what to give."""
        if self.path is None:
            raise InputError(f"{self.name} is not a path. Give {wanted}.")
        return self.path

    def place(self, record: int) -> str:
        """Name a record of the list that this is."""
        return f"{self.name} record {record + 1}"

    def decode(self, shape: Any) -> Any:
        """Return the JSON, or the live object, as the msgspec type `shape`. Numbers may be written as text."""
        try:
            if self.path is not None:
                try:
                    return msgspec.json.decode(self.borrowed_data(), type=shape, strict=False)
                except msgspec.ValidationError:
                    raise
                except (ValueError, RecursionError):
                    pass  # Python's own parser takes NaN, and says where anything else is wrong.
            try:
                return msgspec.convert(self.json, shape, strict=False)
            except msgspec.ValidationError:
                return msgspec.convert(self._plain(), shape, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(self._describe(error)) from error
        except UnicodeError as error:
            raise InputError(f"{self.name} holds text that is not valid Unicode. Export it again.") from error

    @property
    def streams(self) -> bool:
        """Whether the file can be read again as it is, unlike a pipe or an archive, and is not in memory already."""
        plain = self.path is not None and self.path.is_file() and self.path.suffix.lower() != ".gz"
        return plain and "data" not in vars(self)

    @cached_property
    def _stored_size(self) -> int:
        return self.path.stat().st_size if self.path else 0

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            if self._stored_size > limits.FILE_BYTES:
                raise InputError(f"{self.name} is past the limit of {limits.FILE_BYTES:,} bytes. Split it into shards.")
            yield
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} cannot be read: {getattr(error, 'strerror', None) or error}.") from error

    def borrowed_data(self) -> bytes | memoryview:
        """Return `data` without keeping it. NumPy asks the system for large pages, which are quicker to fill."""
        if not self.streams:
            return self.data
        with self.open() as file:
            return np.fromfile(file, np.uint8).data

    def _plain(self) -> Any:
        """Replace NumPy values and tensors by Python's own."""
        try:
            return msgspec.to_builtins(self.json, builtin_types=(bytes,), enc_hook=lambda value: value.tolist())
        except (AttributeError, TypeError, RecursionError) as error:
            raise InputError(
                f"{self.name} holds something other than numbers, text, lists and dicts: {error}."
            ) from error

    def _describe(self, error: msgspec.ValidationError) -> str:
        """Turn "Expected `float`, got `null` - at `$[3].score`" into words, with the value."""
        problem, _, path = str(error).partition(" - at `$")
        steps = [int(index) if index else key for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path)]
        value = self.json
        try:
            for step in steps:
                value = value[step]
        except (LookupError, TypeError):
            value = "..."
        while steps and isinstance(steps[-1], int) and len(steps) > 2 and not isinstance(value, dict):
            steps.pop()  # An index into a box's numbers is not a record number.
        place = self.place(steps.pop(0)) if steps and isinstance(steps[0], int) else self.name
        place += "".join(f" record {step + 1}" if isinstance(step, int) else f" '{step}'" for step in steps[:4])
        return f"{place}: {problem.replace('`', '')}, in {excerpt(value)}. Correct it, or export again."

    def _unpack(self, path: Path) -> bytes:
        """Unpack a gzip file. The ratio is checked while reading, so a zip bomb cannot fill the memory."""
        data, packed = bytearray(), io.BytesIO(path.read_bytes())
        with gzip.open(packed) as file:
            while block := file.read(2**24):
                data += block
                limit = min(limits.FILE_BYTES, max(limits.UNPACK_FREELY_BYTES, packed.tell() * limits.UNPACK_RATIO))
                if len(data) > limit:
                    raise InputError(
                        f"{self.name} unpacks to over {limit:,} bytes from {packed.tell():,}, which is past the limit. "
                        "Unpack it first."
                    )
        return bytes(data)

    def _not_utf8(self, error: UnicodeDecodeError) -> InputError:
        line = self.data.count(b"\n", 0, error.start) + 1
        return InputError(f"{self.name} line {line} is not UTF-8 text. Save the file as UTF-8.")


def once_each(function: Callable[[K], V]) -> Callable[[K], V]:
    """Like `functools.cache`, but a result is freed with its argument."""
    results: WeakKeyDictionary[K, V] = WeakKeyDictionary()

    @wraps(function)
    def cached(argument: K) -> V:
        if argument not in results:
            results[argument] = function(argument)
        return results[argument]

    return cached
