"""A table of each image's class or scores: which of its columns hold those, and which hold something else."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.findings import Finding
from cocobridge._io.files.image_files import SUFFIXES
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_key, is_number, numbered
from cocobridge._io.mapping.classes import fully_folded
from cocobridge._io.samples.pairing import CLASS_COLUMNS, IMAGE_COLUMNS, as_table, class_name
from cocobridge._io.tables.choice import Side, check_class_column, classes_in, columns_chosen, for_side, side_notes
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import Columns, Table

_CONFIDENCE = ("confidence", "conf", "score", "probability", "prob", "proba")
_BOOKKEEPING = re.compile(
    rf"(max|top1?|pred(icted|iction)?)?({'|'.join(_CONFIDENCE)})|.*(loss|entropy|latency|timestamp)|unnamed\d+|k?fold|"
    r"index|idx|row|split|subset|epoch|step|seed|batch|(is)?correct|error|margin|uncertainty|time(ms|s)?|ms|width|"
    r"height|weight|rank|(sample|row|patient|run|group|batch|fold)(id|idx|index)"
)
"""The `plain` names of columns that are no class, unless the truth has such a class."""
_SCORE_WORDS = re.compile(
    r"^(p|probs?|proba|probability|scores?|logits?|conf|confidence|pred|class)[ _:.-]+(?=.)|"
    r"(?<=.)[ _:.-]+(probs?|proba|probability|score|logit|conf|confidence)$",
    re.IGNORECASE,
)
_LISTED = re.compile(
    rf"""["']?(.+?(?:{"|".join(map(re.escape, SUFFIXES))})|[^\s,;|"]+(?=["\s,;|]+\d+"?$))["']?[\s,;|]+"?([^",;|]+)"?""",
    re.IGNORECASE,
)
"""A line of an image and its class."""


class ClassTable(NamedTuple):
    """Either `label` is given, or `classes` and `scores`."""

    columns: Columns
    image: int | None
    label: int | None
    findings: Sequence[Finding]
    classes: tuple[str, ...] = ()
    scores: Floats = np.empty((0, 0))


def class_table(source: Source) -> Table | None:
    """Open a table, or a list of `image class` lines without a header, as ImageNet's and Caffe's are."""
    table = as_table(source)
    if table is None or not source.is_file or table.find(IMAGE_COLUMNS) is not None:
        return table
    lines = [(number, line) for number, line in numbered(source.text) if line.strip(",;|") and line[:2] != "# "]
    matches = [(number, line, _LISTED.fullmatch(line.rstrip(",;"))) for number, line in lines]
    if not matches or 2 * sum(match is not None for _, _, match in matches) <= len(matches):
        return table
    while not matches[0][2] and not re.search(r"\d|\.\w", matches[0][1]):  # A title, or a header in other words.
        del matches[0]
    rows = []
    for number, line, match in matches:
        words = match[2].split() if match else []
        if not match or (words[1:] and is_number(words[-1]) and (is_number(words[0]) or "." in words[-1])):
            raise InputError(
                f"{source.name} line {number}: {excerpt(line)} is not an image and one class. Correct it, or add a "
                "header that names the columns, such as `image,label`."
            )
        rows.append((number, match.groups()))
    return Table.of_lines(source.name, ("image", "label"), rows)


def true_classes(table: Table) -> ClassTable:
    """Find the column of the class, or a column of 0 and 1 for each class."""
    table = _for_side(table, "truth")
    image, labels = table.require(IMAGE_COLUMNS), table.find_all(CLASS_COLUMNS)
    if labels:
        return _with_label(table, table.read(labels, image=image), image, labels)
    rest = _spare(table, image)
    columns = table.read(rest, image=image)
    marks = [at for at in rest if {*classes_in(columns.text(at))} <= {0, 1, "true", "false"}]
    if len(marks) < 2:
        return _sole_column(table, columns, image, rest, "label")
    if not (_marked(columns, marks).sum(axis=1) == 1).all():
        marks = [at for at in marks if not _BOOKKEEPING.fullmatch(table.names[at])] or marks
    scores = _marked(columns, marks)
    if (faulty := scores.sum(axis=1) != 1).any():
        row = int(faulty.argmax())
        raise InputError(
            f"{columns.where(row)} has a 1 in {scores[row].sum():.0f} of the columns {table.titles(marks)}. Give each "
            "image exactly one class, because multi-label classification is not supported."
        )
    return ClassTable(columns, image, None, [], tuple(class_name(table.header[at]) for at in marks), scores)


def predicted_classes(table: Table, known: Collection[Key], *, needs_names: bool) -> ClassTable:
    """Find a column of scores for each class, or else the column of the predicted class.

    A column with the name of a `known` class holds its scores, even if that name is "score" or "target".
    """
    spelt = {fully_folded(str(key)) for key in known}
    image = table.require(IMAGE_COLUMNS) if needs_names else table.find(IMAGE_COLUMNS)
    titles = {at: _class_in(table.header[at], spelt) for at in table.named if at != image}
    sure = [at for at, title in titles.items() if fully_folded(title) in spelt or isinstance(class_key(title), int)]
    table = _for_side(table, "predictions", sure if sure[1:] else ())
    labels = [at for at in table.find_all(CLASS_COLUMNS) if at not in sure or not sure[1:]]
    rest = [at for at in _spare(table, image) if at not in sure]
    columns = table.read([*labels, *rest], [at for at in sure if at not in labels], image=image)
    sure = [at for at in sure if at not in labels]
    numeric = [at for at in rest if _holds_numbers(columns, at)]
    scored, is_certain = _score_columns(table, columns, sure, numeric)
    is_marked = bool(labels) and labels[0] in table.renamed
    if len(scored) < 2 or (is_marked and len(sure) < 2 and not is_certain):
        if not labels:
            return _sole_column(table, columns, image, [at for at in rest if at not in scored], "prediction")
        if is_marked:
            return _with_label(table, columns, image, labels)
        _refuse_one_score(table, columns, labels[0], known)
        others = [at for at in rest if not _BOOKKEEPING.fullmatch(table.names[at])]
        labels += [at for at in others if _may_be_predicted(columns, at, labels[0])]
        read = _with_label(table, columns, image, labels)
        if read.findings or not others:
            return read
        return read._replace(findings=[columns_chosen(table, labels[:1], others)])
    classes = tuple(titles[at] for at in scored)
    if len(set(classes)) < len(classes):
        raise InputError(f"{table.source} has the columns {excerpt(classes)}. Give each class one column of scores.")
    scores, found = columns.numbers(scored), []
    if others := [at for at in (*labels, *numeric) if at not in scored]:
        found.append(columns_chosen(table, scored, others))
    if sure and not is_certain and (doubtful := [at for at in scored if at not in sure]):
        wins = int(np.isin(np.array(scored)[scores.argmax(axis=1)], doubtful).sum())
        message = (
            f"{table.source} has columns that are not named after a ground truth class, and they are read as extra "
            f"classes of the model: {table.titles(doubtful)}. They have the top score on {wins:,} of the "
            f"{len(scores):,} images. If such a column is not a class, drop it, as in "
            f"{flag(class_map={titles[doubtful[0]]: ''})}."
        )
        finding = Finding("columns-chosen", message)
        found.append(finding.as_warning() if wins >= max(3, len(scores) / 4) else finding)
    return ClassTable(columns, image, None, found, classes, scores)


def _for_side(table: Table, side: Side, classes: Collection[int] = ()) -> Table:
    """The columns of `classes` may be called "real" or "true"."""
    unnamed = replace(table, renamed=dict.fromkeys(classes, "?"))
    return for_side(unnamed, side, [CLASS_COLUMNS], dict.fromkeys(("", "y", "id", "idx", "index", "name"), "label"))


def _spare(table: Table, image: int | None) -> list[int]:
    """List the columns that have no role by their name."""
    taken = {image, *table.renamed, *table.find_all((*IMAGE_COLUMNS, *CLASS_COLUMNS))}
    return [at for at in table.named if at not in taken]


def _with_label(table: Table, columns: Columns, image: int | None, labels: Sequence[int]) -> ClassTable:
    found = check_class_column(table, columns, labels[0], labels)
    return ClassTable(columns, image, labels[0], [*side_notes(table, labels[:1]), *found])


def _sole_column(table: Table, columns: Columns, image: int | None, rest: Sequence[int], usual: str) -> ClassTable:
    """A column such as `breed` holds the class if no other could."""
    rest = [at for at in rest if not _BOOKKEEPING.fullmatch(table.names[at])]
    cells = list(classes_in(columns.text(rest[0]))) if len(rest) == 1 else []
    if not cells or any(isinstance(cell, str) and is_number(cell) for cell in cells):
        raise InputError(
            f"{table.place} has no column {usual!r}, only {excerpt(table.header, 160)}. Give that name to the column "
            "that holds the class, or give each class one column of scores."
        )
    message = (
        f"In {table.source}, the column {table.titles(rest)} is read as the class, because no other column could hold "
        "it."
    )
    return ClassTable(columns, image, rest[0], [Finding("columns-chosen", message)])


def _score_columns(table: Table, columns: Columns, sure: list[int], numeric: list[int]) -> tuple[list[int], bool]:
    """Return the columns of scores, and whether their sums of 1 show that these are all classes."""
    if not numeric:
        return sure, True
    every = sorted([*sure, *numeric])
    values = dict(zip(every, columns.numbers(every).T, strict=True))
    likely = [at for at in every if at in sure or not _BOOKKEEPING.fullmatch(table.names[at])]
    in_range = [at for at in likely if at in sure or ((values[at] >= 0) & (values[at] <= 1)).all()]
    tolerance = min(0.005 * len(every) + 1e-3, 0.05)  # Scores may be saved with two decimals.
    for chosen in (likely, every, in_range, sure):
        if chosen[1:] and (np.abs(sum(values[at] for at in chosen) - 1) <= tolerance).all():
            return chosen, True
    excess = sum((values[at] for at in in_range), np.float64(-1))
    for at in (at for at in in_range if at not in sure and in_range[2:]):
        if (np.abs(excess - values[at]) <= tolerance).all():
            return [other for other in in_range if other != at], True
    if sure[1:] and all(((values[at] >= 0) & (values[at] <= 1)).all() for at in sure):
        likely = in_range
    fractional = [at for at in likely if (values[at] != np.round(values[at])).any()]
    return [at for at in likely if at in sure or at in fractional or not fractional], False


def _may_be_predicted(columns: Columns, position: int, label: int) -> bool:
    """Say whether a column of any other name mostly holds the classes that `label` does."""
    other = columns.text(position)
    is_class = np.isin(classes_in(other).astype(str), classes_in(columns.text(label)).astype(str))[other.index]
    return bool(2 * is_class.sum() > len(is_class))


def _refuse_one_score(table: Table, columns: Columns, label: int, known: Collection[Key]) -> None:
    """Refuse a score of one of two classes. The predicted class would always have a probability of at least 0.5."""
    for position in table.find_all(_CONFIDENCE) if len(known) == 2 else ():
        if position in columns.cells and _holds_numbers(columns, position):
            scores, classes = columns.numbers([position])[:, 0], columns.text(label).index
            means = np.bincount(classes, scores) / np.bincount(classes)
            if len(means) == 2 and means.min() < 0.5 < means.max() <= 1:
                raise InputError(
                    f"{table.source}: {table.header[position]!r} looks like the score of one of the two classes, and "
                    f"{table.header[label]!r} looks like the true class. Give each class one column of scores. If the "
                    "second column really is the predicted class, rename it to `prediction`."
                )


def _holds_numbers(columns: Columns, position: int) -> bool:
    """Say whether most of the first rows hold numbers, so that one faulty cell does not hide a column of scores."""
    cells = [str(cell).strip() for cell in columns.cells[position][:20]]
    if _BOOKKEEPING.fullmatch(plain(columns.header[position])):
        with suppress(InputError):
            return bool(np.isfinite(columns.numbers([position])).all())
        return False
    return 2 * sum(map(is_number, cells)) > len(cells)


def _marked(columns: Columns, positions: Sequence[int]) -> Floats:
    keys = [columns.text(position) for position in positions]
    return np.column_stack([np.array([c in (1, "true") for c in classes_in(k)], float)[k.index] for k in keys])


def _class_in(title: str, spelt: Collection[str]) -> str:
    """Take `prob_cat` for the scores of the class "cat"."""
    bare = _SCORE_WORDS.sub("", title)
    is_class = fully_folded(bare) in spelt or isinstance(class_key(bare), int)
    has_word = (
        bare != title and not _BOOKKEEPING.fullmatch(plain(title)) and not plain(title).startswith(("pred", "class"))
    )
    return class_name(bare if fully_folded(title) not in spelt and (is_class or has_word) else title)
