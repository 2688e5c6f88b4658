"""`@FILE`: arguments that are kept in a file, written as in a shell."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from cocobridge._core.errors import OptionError
from cocobridge._io.files.source import Source

_COMMENT_OR_JOINED_LINE = re.compile(r"""\\\n|('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)#[^\n]*""", re.DOTALL)
"""Matches a joined line, quoted text (the group, which is kept) or a comment. `shlex` would see a comment in `cam#1`.
"""


def expanded(words: Sequence[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """Put each file's arguments in its place. `within` are the files that are being read."""
    for before, word in zip(["", *words], words, strict=False):
        may_be_value = before.startswith("-") and "=" not in before and not os.path.lexists(word[1:])
        if not word.startswith("@") or word == "@" or os.path.lexists(word) or may_be_value:
            yield word
        elif (path := Path(word[1:]).resolve()) in within:
            raise OptionError(f"{word} includes itself. Remove that line.")
        else:
            yield from expanded(words_in(word), (*within, path))


def words_in(word: str) -> list[str]:
    if (source := Source(word[1:])).is_folder:
        raise OptionError(f"{word} is a folder. Give a file of flags.")
    text = _COMMENT_OR_JOINED_LINE.sub(r"\1", "\n".join(source.text.splitlines()))
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":  # There, a backslash is part of a path.
        words.escape = ""
    try:
        return list(words)
    except ValueError as error:
        raise OptionError(f"{word} cannot be split as a shell would: {str(error).lower()}.") from None
