"""Choose among the columns that could play one role, for every task. Every choice is reported.

A name such as `pred_label` or `x_true` says whose a column is. If several columns remain, the usual order of names
decides, with a note. It is an error if one of them could be the truth and another the prediction.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from cocobridge._core.attributes import Objects
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._io.files.words import class_key
from cocobridge._io.raw import Keys
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import BLANK, Columns, Table

Side = Literal["truth", "predictions"]

_WORDS: dict[Side, str] = {
    "truth": "groundtruth|truth|true|gt|actual|real|gold|expected|correct|reference|ref|annotated|target(?!s?$)",
    "predictions": "predictions?|predicted|predict|preds?|output|estimated|est|detected|det|inferred|top1|hat",
}
_MARKS = {side: re.compile(f"(?:{words})(.*)|(.+?)(?:{words})") for side, words in _WORDS.items()}
_ORDINARY_WORDS = ("west", "rest", "what", "href", "xref", "detr")
"""These only look like a column such as `w` or `r` with the mark of a side."""
_LIKE_A_CLASS = re.compile("label|class|categor|pred|guess")


def for_side(
    table: Table, side: Side, roles: Sequence[Collection[str]], bare: Mapping[str, str] | None = None
) -> Table:
    """Return the table as one side reads it.

    Args:
        table: It may hold the columns of both sides.
        side: Its columns lose the word that marks them, and those of the other side lose their names.
        roles: For each role, the `plain` names of its columns. Those of this side hide the unmarked ones.
        bare: What else a marked name stands for, such as the "y" of `y_true`, or "" for the word alone.
    """
    known = {name for names in roles for name in names}
    renamed: dict[int, str] = {}
    for position, name in enumerate(table.names):
        for whose, mark in _MARKS.items():
            if name not in known and name not in _ORDINARY_WORDS and (parts := mark.fullmatch(name)):
                rest = plain(parts[1] or parts[2] or "")
                if (rest := (bare or {}).get(rest, rest)) in known:
                    renamed[position] = rest if whose == side else ""
    hidden = {name for names in roles if not {*renamed.values()}.isdisjoint(names) for name in names}
    return replace(table, renamed={at: "" for at, name in enumerate(table.names) if name in hidden} | renamed)


def side_notes(table: Table, used: Sequence[int]) -> list[Finding]:
    """Say which columns were read, if the table has those of both sides."""
    own = [position for position in used if table.renamed.get(position)]
    others = [position for position, name in table.renamed.items() if not name]
    return [columns_chosen(table, own or used, others)] if others else []


def columns_chosen(table: Table, used: Sequence[int], others: Sequence[int]) -> Finding:
    return Finding(
        "columns-chosen",
        f"In {table.source}, cocobridge reads {table.titles(used)} and ignores {table.titles(others)}.",
    )


def choose_numbers(table: Table, names: Sequence[str]) -> tuple[int | None, list[Finding]]:
    """Take the first of these names. Two columns of that one name cannot be told apart."""
    if not (found := table.find_all(names)):
        return None, []
    if table.names.count(table.names[found[0]]) > 1:
        raise InputError(f"{table.source} has several columns called {table.header[found[0]]!r}. Keep one of them.")
    return found[0], [columns_chosen(table, found[:1], found[1:])] if found[1:] else []


def called_like_classes(table: Table) -> list[int]:
    """List the columns such as `model_label` or `pred_resnet`, which may hold the predicted class."""
    return [at for at, name in enumerate(table.names) if at not in table.renamed and _LIKE_A_CLASS.search(name)]


def sharing_names(columns: Columns, chosen: int, others: Sequence[int]) -> list[int]:
    """Keep the columns that have any of the class names in the chosen one."""
    if not (others := [position for position in others if position != chosen]):
        return []
    names = {each for each in classes_in(columns.text(chosen)) if isinstance(each, str)} - {""}
    return [position for position in others if not names.isdisjoint(classes_in(columns.text(position)))]


def check_class_column(table: Table, columns: Columns, chosen: int, rivals: Sequence[int]) -> list[Finding]:
    """Refuse another column that has the same classes but disagrees in some rows. A mere renumbering is accepted."""
    if not (rivals := [position for position in rivals if position != chosen]):
        return []
    own, unrelated = columns.text(chosen), []
    for position in rivals:
        other = columns.text(position)
        pairs = np.unique(own.index * len(other.values) + other.index)
        is_one_to_one = len(pairs) == len(own.values) == len(other.values)
        mine, theirs = classes_in(own), classes_in(other)
        rows = (mine[own.index] != theirs[other.index]) & (mine != "")[own.index] & (theirs != "")[other.index]
        shared = ({*mine} & {*theirs}) - {""}
        if rows.any() and shared and not (is_one_to_one and all(isinstance(each, int) for each in shared)):
            row = int(rows.argmax())
            raise InputError(
                f"{columns.where(row)}: the columns {table.header[chosen]!r} and {table.header[position]!r} both hold "
                f"classes, here {own.values[own.index[row]]!r} and {other.values[other.index[row]]!r}, so it is "
                "unclear which to score. Rename them to `true_label` and `pred_label`, or remove one."
            )
        if rows.any() and not is_one_to_one:
            unrelated.append(position)
    return [columns_chosen(table, [chosen], unrelated)] if unrelated else []


def classes_in(column: Keys) -> Objects:
    """Return a column's distinct values as they are compared: numbers, names without letter case, and "" for none."""
    return np.array(["" if cell in BLANK else class_key(str(cell).casefold()) for cell in column.values], dtype=object)
