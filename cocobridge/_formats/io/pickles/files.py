"""Load a plain pickle or torch's zip file, and turn every fault into an `InputError`."""

import io
import zipfile
from typing import Any

from cocobridge._formats.io.pickles.tokens import Budget, RefusedError, Storage, written_out
from cocobridge._formats.io.pickles.unpickler import Unpickler, unpickle
from cocobridge._formats.io.source import ZIP_MAGIC, Source
from cocobridge._model.errors import InputError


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
            f"{source.name} {error}, and is refused. Nothing in it was run. Save the detections alone, as lists, "
            "dicts and arrays of numbers, or export them as JSON."
        ) from None
    except Exception as error:  # A damaged pickle can raise any exception, as Python's documentation warns.
        raise InputError(f"{source.name} is not a whole pickle: it is damaged or cut off. Export it again.") from error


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
