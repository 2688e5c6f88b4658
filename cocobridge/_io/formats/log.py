"""Recognise a log. Every file is shown to this module first, so the reader is imported only for a log."""

import re

from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.raw import Predictions

_JSON_RECORDS = re.compile(rb'\[\s*\{\s*"')
_SEARCH_BYTES = 4 * 2**20


def recognises(source: Source) -> bool:
    if not source.is_file or _JSON_RECORDS.match(source.head):
        return False
    with source.open() as file:
        start = file.read(_SEARCH_BYTES)
    return source.name.lower().endswith(".log") or b"detect out" in start.lower() or b"(left_x:" in start


def read(source: Source, options: InputOptions) -> Predictions:
    from cocobridge._io.formats import log_lines

    return log_lines.read(source, options)
