"""Find a model's outputs, one per image, in whatever holds them: a list, a dict, a generator, a pickle or JSON."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

from cocobridge._formats.io.once import once_each
from cocobridge._formats.io.source import Source

IsOutput = Callable[[Any], bool]
"""Says whether a value is one image's output in a format."""


class _Stream(NamedTuple):
    """An iterator whose first item was taken to tell its format."""

    first: list[Any]
    rest: Iterator[Any]


@once_each
def content(source: Source) -> Any:
    """Return the live object, or what the pickle or JSON holds."""
    if isinstance(source.value, Iterator):
        return _Stream(list(islice(source.value, 1)), source.value)
    if source.is_pickle:
        from cocobridge._formats.io.pickles.files import load_pickle

        return load_pickle(source)
    return source.json


def preview(source: Source) -> Any:
    """Return enough of `content` to tell its format, or None if the source is of another kind."""
    if source.path is None or source.is_pickle or source.head.startswith(b"{"):
        value = content(source)
        return value.first if isinstance(value, _Stream) else value
    if source.first_item == []:
        return source.json
    return None if source.first_item is None else [source.first_item]


def holds(source: Source, is_output: IsOutput) -> bool:
    """Say whether the source is one such output, or several. Empty lists, which could be any format's, are skipped."""
    outputs = (output for _, output in _split(preview(source), is_output) if not _is_empty(output))
    return is_output(next(outputs, None))


def entries(source: Source, is_output: IsOutput) -> Iterable[tuple[Any, Any]]:
    """Return each image's output, after its key if the source is a dict of them, else after None."""
    value = content(source)
    if isinstance(value, _Stream):
        return ((None, output) for output in chain(*value))
    return _split(value, is_output)


def field(output: Any, name: str) -> Any:
    """Return a dict's entry or an object's attribute, or None."""
    return output.get(name) if isinstance(output, Mapping) else getattr(output, name, None)


def has(output: Any, *names: str) -> bool:
    return all(name in output if isinstance(output, Mapping) else hasattr(output, name) for name in names)


def first_of(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) and value else None


def _split(value: Any, is_output: IsOutput) -> Iterable[tuple[Any, Any]]:
    if not is_output(value):
        if isinstance(value, Mapping):
            return value.items()
        if isinstance(value, list | tuple):
            return ((None, output) for output in value)
    return [(None, value)]


def _is_empty(output: Any) -> bool:
    return isinstance(output, list) and not output
