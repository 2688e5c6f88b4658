"""Lines of a name, which may hold spaces, and then a fixed count of numbers."""

from collections.abc import Collection, Sequence

from cocobridge._formats.io.lines import Lines, is_number
from cocobridge._model.arrays import Floats


def names_and_numbers(lines: Lines, rows: Sequence[list[str]], count: int, expected: str) -> tuple[list[str], Floats]:
    """Split `rows`, which hold the words of each of `lines`. `expected` says in words what a line should be."""
    for row, words in enumerate(rows):
        if len(words) <= count:
            raise lines.refuse(row, f"expected {expected}.")
    table = lines.numbers([words[-count:] for words in rows])[0].reshape(-1, count)
    return [" ".join(words[:-count]).strip('"') for words in rows], table


def first_ending_in_number(names: Sequence[str], known: Collection[str] = ()) -> int | None:
    """Find a row whose name, such as "cat 0.9", may have swallowed a column too many."""
    doubtful = {name for name in set(names).difference(known) if " " in name and is_number(name.rpartition(" ")[2])}
    return next(row for row, name in enumerate(names) if name in doubtful) if doubtful else None
