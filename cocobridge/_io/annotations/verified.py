"""Open Images' two further files: the classes verified in each image, and the hierarchy of the classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, first_of_run
from cocobridge._core.attributes import Attributes, Objects
from cocobridge._core.columns import GroundTruth, Images, Key
from cocobridge._core.duplicates import repeated
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.files.image_files import with_suffix
from cocobridge._io.files.source import Source
from cocobridge._io.formats.concatenation import with_keys
from cocobridge._io.mapping.file_names import NameIndex
from cocobridge._io.raw import Predictions
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import Table

_COLUMNS = ("ImageID", "LabelName", "Confidence")


class _Node(msgspec.Struct, rename={"name": "LabelName", "children": "Subcategory"}):
    name: str
    children: "list[_Node]" = []


class _Label(NamedTuple):
    image: str
    name: str
    present: bool


def extend(gt: GroundTruth, options: InputOptions) -> GroundTruth:
    """Add the images and classes that only these files name, and copy each object to every class above its own."""
    above = {} if options.hierarchy is None else _ancestors(Source(options.hierarchy), gt)
    labels = [] if options.image_labels is None else _read_labels(Source(options.image_labels))
    gt = with_classes(gt, sorted({*above, *(label.name for label in labels)} - set(gt.classes.names)))
    label_of = {name: label for label, name in enumerate(gt.classes.names)}
    lineage = [[label_of[each] for each in (name, *sorted(above.get(name, ())))] for name in gt.classes.names]
    if options.image_labels is not None:
        gt = _with_labels(gt, labels, [lineage[label_of[label.name]] for label in labels], lineage)
    copies = [lineage[label] for label in gt.label.tolist()]
    rows = np.repeat(np.arange(len(gt)), [len(each) for each in copies])
    expanded = replace(gt.take(rows), label=np.array([label for each in copies for label in each], dtype=np.int64))
    return replace(expanded, findings=(*gt.findings, *_expanded_twice(expanded, first_of_run(rows))))


def on_known_images(predictions: Predictions, gt: GroundTruth) -> Predictions:
    """Leave out the detections on images of which nothing is known, unless that is all of them."""
    images = predictions.images
    known = np.array(_find(gt.images, images.values), dtype=np.int64) >= 0
    if predictions.images_by == "position" or known.all() or not known.any():
        return predictions
    unknown = [repr(key) for key in compress(images.values, ~known)]
    message = (
        f"{predictions.source} has detections on {counted(len(unknown), 'image')} that the ground truth does not list "
        f"({first_few(unknown)}). Those detections are ignored."
    )
    kept = with_keys(predictions, [key if keep else None for key, keep in zip(images.values, known, strict=True)])
    return replace(kept, findings=(*kept.findings, Finding("unknown-images", message)))


def _ancestors(source: Source, gt: GroundTruth) -> dict[str, set[str]]:
    """Return each class's ancestors, from every place where it appears in the hierarchy. The root is not a class."""
    found: dict[str, set[str]] = defaultdict(set)
    pending: list[tuple[_Node, set[str]]] = [(node, set()) for node in source.decode(_Node).children]
    while pending:
        node, above = pending.pop()
        found[node.name] |= above - {node.name}
        pending += [(child, above | {node.name}) for child in node.children]
    if found.keys().isdisjoint(gt.classes.names):
        raise InputError(
            f"{source.name} has none of the classes of {gt.source}, such as {gt.classes.names[0]!r}. Give a hierarchy "
            "whose LabelName values are the ground truth's class names."
        )
    return found


def _expanded_twice(gt: GroundTruth, own: Bools) -> list[Finding]:
    table = np.column_stack([gt.image, gt.label, gt.boxes_xywh])
    again = repeated(np.vstack([table[own], table[~own]]))[own.sum() :]
    if not len(again) or not again.all():
        return []
    message = (
        f"{gt.source} already lists each object under all its parent classes. {flag('hierarchy')} adds those objects "
        "again, and the copies count as missed. Leave it out."
    )
    return [Finding("expanded-twice", message, {"hierarchy": None})]


def _read_labels(source: Source) -> list[_Label]:
    names = list(map(plain, _COLUMNS))
    table = Table.of(source, names)
    if any(table.find([name]) is None for name in names):
        raise InputError(f"{source.name} is not a table of image labels. It needs the columns {', '.join(_COLUMNS)}.")
    *texts, number = (table.require([name]) for name in names)
    columns = table.read(texts, [number])
    confidence = columns.numbers([number])[:, 0]
    if (unverified := ~np.isin(confidence, (0, 1))).any():
        raise InputError(
            f"{columns.where(int(unverified.argmax()))}: the Confidence is neither 1 (present) nor 0 (absent). Give "
            "the human-verified labels, not the machine-generated ones."
        )
    image, name = (map(str, columns.text(position, required=True).rows()) for position in texts)
    return list(map(_Label, image, name, (confidence == 1).tolist()))


def _with_labels(
    gt: GroundTruth, labels: list[_Label], upward: list[list[int]], lineage: list[list[int]]
) -> GroundTruth:
    """Add the verified labels. A present class implies its ancestors, and an absent class rules out its descendants."""
    names = list(dict.fromkeys(label.image for label in labels))
    image_of = dict(zip(names, _find(gt.images, names), strict=True))
    new = sorted(name for name in names if image_of[name] < 0)
    image_of |= {name: image for image, name in enumerate(new, len(gt.images))}
    below = defaultdict(list)
    for line in lineage:
        for ancestor in line:
            below[ancestor].append(line[0])
    ids, count = gt.classes.ids, len(gt.images) + len(new)
    present, absent = (np.fromiter(([] for _ in range(count)), object, count) for _ in range(2))
    for label, line in zip(labels, upward, strict=True):
        lists, reached = (present, line) if label.present else (absent, below[line[0]])
        lists[image_of[label.image]].extend(ids[each] for each in reached)
    # If boxes are in fractions, every image has the size 1 x 1, including the new ones.
    size = float(gt.images.in_fractions)
    images = Images(
        (*gt.images.ids, *_new_ids(gt.images.ids, len(new))),
        (*gt.images.file_names, *map(with_suffix, new)),
        np.vstack([gt.images.sizes_wh, np.full((len(new), 2), size)]),
        Attributes(partial(_padded, gt.images.attributes, len(new), pos_category_ids=present, neg_category_ids=absent)),
    )
    return replace(gt, images=images)


def with_classes(gt: GroundTruth, names: list[str]) -> GroundTruth:
    old = gt.classes
    classes = replace(
        old,
        ids=(*old.ids, *_new_ids(old.ids, len(names))),
        names=(*old.names, *names),
        listed=(*old.listed, *range(len(old), len(old) + len(names))),
        attributes=Attributes(partial(_padded, old.attributes, len(names))),
    )
    return replace(gt, classes=classes)


def _find(images: Images, keys: Sequence[Key]) -> list[int]:
    """Return each image by file name or else by id, or -1."""
    index, by_id = NameIndex(images.file_names), {str(key): image for image, key in enumerate(images.ids)}
    return [next(iter(index.candidates(key)), by_id.get(str(key), -1)) for key in keys]


def _new_ids(ids: Sequence[Key], count: int) -> list[Key]:
    """Return new ids that sort after the existing ones."""
    last = ids[-1]
    return [last + step if isinstance(last, int) else f"{last}+{step:07}" for step in range(1, count + 1)]


def _padded(attributes: Attributes, count: int, **more: Objects) -> dict[str, Objects]:
    return {name: np.append(column, np.full(count, None)) for name, column in attributes.stored.items()} | more
