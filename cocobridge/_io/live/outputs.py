"""Find a model's outputs, one per image, in a list, a dict, a generator, a pickle or JSON; and join them."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby, islice
from typing import Any, Literal, NamedTuple

from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, LabelRule
from cocobridge._core.places import SmallNamer, Where
from cocobridge._io.files.source import Source, once_each
from cocobridge._io.formats.concatenation import concatenate, repeats
from cocobridge._io.live.per_image import Columns, Output, as_predictions, read_output, to_key
from cocobridge._io.raw import Keys, Predictions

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
        from cocobridge._io.files.pickles import load_pickle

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
    is_mapping = isinstance(output, dict | Mapping)
    return all(name in output if is_mapping else hasattr(output, name) for name in names)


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


def read_outputs(
    source: str,
    keyed: Iterable[tuple[Any, Any]],
    unpack: Callable[[Any], Output],
    options: InputOptions,
    labels: LabelRule,
    noun: str = "detection",
    format: str = "",
) -> Predictions:
    """Unpack each value. Its key, unless None, names its image in place of what the value says."""
    images: list[Columns] = []
    file_names, ids, given_keys = [], [], []
    for position, (key, value) in enumerate(keyed):
        given_keys.append(key)
        try:
            output = Output() if isinstance(value, list) and not value else unpack(value)
            file_names.append(to_key(output.image_name) if key is None else None)
            ids.append(to_key(output.image_id if key is None else key))
            images.append(read_output(output, options))
        except InputError as error:
            raise error._within(_place(source, position, key)) from error
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{_place(source, position, key)}: {excerpt(value)} is not one image's detections in this format "
                f"({type(error).__name__}: {error}). Give every image's output as the framework returned it."
            ) from error
    keys, images_by, image_ids = _identify(file_names, ids)
    named = [None] * len(keys) if images_by == "position" else keys
    where = places_by_image(source, named, [len(image.scores) for image in images], noun)
    about: dict[str, Any] = {"images_by": images_by, "image_ids": image_ids, "labels": labels, "format": format}
    alike = [list(each) for _, each in groupby(images or [read_output(Output(), options)], lambda image: image.layout)]
    if len(alike) == 1 and len(alike[0][0].scores):
        whole = as_predictions(images, source, keys, where=where, **about)
    else:
        starts = accumulate(map(len, alike), initial=0)
        places = [_place(source, start, given_keys[start]) for start in starts if start < len(images)] or [source]
        parts = [
            as_predictions(each, place, [0] * len(each), where=str) for each, place in zip(alike, places, strict=True)
        ]
        whole = concatenate(parts, source)
        whole = replace(whole, images=Keys(keys, whole.images.index), where=where, **about)
    return whole if len(set(keys)) == len(keys) else replace(whole, findings=_repeated(keys, whole))


def places_by_image(source: str, keys: Sequence[Key | None], counts: Sequence[int], noun: str = "detection") -> Where:
    """Name each row after its image, as in "the given list image 2 ('b.jpg') detection 1"."""
    return _ImageNamer(source, keys, list(accumulate(counts, initial=0)), noun)


@dataclass(eq=False, slots=True)
class _ImageNamer(SmallNamer):
    source: str
    keys: Sequence[Key | None]
    starts: list[int]
    noun: str

    def __call__(self, row: int) -> str:
        position = bisect_right(self.starts, row) - 1
        return f"{_place(self.source, position, self.keys[position])} {self.noun} {row - self.starts[position] + 1}"


def _place(source: str, position: int, key: Any) -> str:
    return f"{source} image {position + 1}" + ("" if key is None else f" ({excerpt(key)})")


def _identify(
    file_names: list[Key | None], given_ids: list[Key | None]
) -> tuple[list[Key], Literal["id", "name", "position"], list[Key] | None]:
    """Prefer file names, which mean the same in every ground truth. Ids that are all equal are placeholders."""
    names, ids = ([key for key in keys if key is not None] for keys in (file_names, given_ids))
    has_ids = len(ids) == len(given_ids) and (len(ids) < 2 or len(set(ids)) > 1)
    if names and len(names) == len(file_names):
        return names, "name", ids if has_ids else None
    return (ids, "id", None) if has_ids else (list(range(len(given_ids))), "position", None)


def _repeated(keys: list[Key], whole: Predictions) -> tuple[Finding, ...]:
    """Exact copies are a sampler's, which the checks report. Others may be frames or arrays that share a name."""
    if not (changed := [keys[slot] for slot, _, exact in repeats(keys, whole) if not exact]):
        return ()
    message = (
        f"{whole.source} has {changed.count(changed[0]) + 1} different outputs for image {changed[0]!r}, and all "
        "would be scored on it. If they are of different images, give a dict from each image's id or file name to "
        "its output."
    )
    return (Finding("image-repeated", message),)
