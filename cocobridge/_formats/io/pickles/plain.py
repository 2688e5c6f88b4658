"""A quick way through pickles of dicts, lists, text and numbers alone, such as Detectron2's results.

Python's C unpickler is safe for those: with no name it can call nothing, with no tuple it hashes no nested key, and the
lengths and memo indices by which it allocates are checked first. Any other pickle, and any doubt, is left to
`unpickler`, which also says what is wrong.
"""

import gc
import io
import pickle
import re
from itertools import chain
from typing import Any, NoReturn

from cocobridge._model import limits
from cocobridge._model.collector import collector_paused

_INSTRUCTIONS = (
    rb"G.{8}",  # A float.
    rb"[hKq].",  # A short memo index, or a small number.
    rb"[(\]}aesuN\x88\x89]",  # A mark; making and filling a list or a dict; None, True and False.
    rb"M..",
    rb"[jJ].{4}",
    *(rb"\x8a\x%02x.{%d}" % (size, size) for size in range(9)),  # A number of up to 64 bits.
)
_SLICE = 2048
"""So many values stay in the processor's cache while they are checked."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError


def load_plain(data: bytes) -> Any:
    """Return what the pickle holds, or None if it is not of this kind."""
    if not _has_plain_instructions(data):
        return None
    with collector_paused():
        try:
            value = _Unpickler(io.BufferedReader(io.BytesIO(data))).load()
        except Exception:  # A damaged pickle can raise any exception.
            return None
        return value if _is_within(value, len(data)) else None


def _has_plain_instructions(data: bytes) -> bool:
    """Protocol 2, which `torch.save` writes, has no frames by which two readers could differ on an instruction."""
    if not data.startswith(b"\x80\x02"):
        return False
    top = len(data) >> 18  # A memo index stays below about a quarter of the size.
    store = rb"r..[\0-\x%02x]\0" % top if top < 256 else rb"r...[\0-\x%02x]" % min(top >> 8, 255)
    # The usual record is a row of these same instructions, which is quicker to match as one.
    record = rb"\}%b\(h.(?:M..|J....|K.)h.K.h.\]%b\(G.{8}G.{8}G.{8}G.{8}eh.G.{8}u" % (store, store)
    run = re.compile(rb"(?:%b){1,512}|X(.{4})" % b"|".join((record, *_INSTRUCTIONS, store)), re.DOTALL)
    position = 2
    while found := run.match(data, position):
        position = found.end() + int.from_bytes(found[1] or b"", "little")  # Text follows its length.
    return data[position : position + 1] == pickle.STOP


def _is_within(value: Any, most: int) -> bool:
    """Say whether the value, written out, has keys of text or whole numbers, few levels and at `most` so many parts."""
    waiting: list[tuple[list[Any], int]] = [([value], 0)]
    while waiting:
        values, depth = waiting.pop()
        kinds = set(map(type, values))
        dicts, lists, texts = (_of_type(values, kind, kinds) for kind in (dict, list, str))
        most -= sum(map(len, dicts + lists)) + sum(map(len, texts)) // 16
        if most < 0 or depth == limits.PICKLE_DEPTH or not set(map(type, chain.from_iterable(dicts))) <= {str, int}:
            return False
        inner = gc.get_referents(*dicts, *lists)  # What they hold, much faster than by a loop.
        waiting += [(inner[start : start + _SLICE], depth + 1) for start in range(0, len(inner), _SLICE)]
    return True


def _of_type(values: list[Any], kind: type, kinds: set[type]) -> list[Any]:
    if kind not in kinds:
        return []
    return values if len(kinds) == 1 else [each for each in values if type(each) is kind]
