"""Lines of a name, which may hold spaces, and then a fixed count of numbers."""

from collections.abc import Callable, Collection, Sequence

from cocobridge._formats.io.lines import Lines, read_lines
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import class_keys, is_number
from cocobridge._formats.raw import Keys, Predictions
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


def read_class_files(source: Source, class_name: Callable[[str], str], width: int, expected: str) -> Predictions:
    """Read a file per class, whose stem gives the name, with lines of an image, a score and `width` numbers."""
    lines = read_lines(source)
    images, table = names_and_numbers(lines, lines.words, 1 + width, expected)
    classes = [class_name(path.stem) for path in lines.paths]
    return Predictions(
        source=source.name,
        where=lines.where,
        images=Keys.of(images),
        images_by="name",
        classes=class_keys([classes[file] for file in lines.file]),
        labels="index",
        scores=table[:, 0],
        boxes=table[:, 1:],
    )
