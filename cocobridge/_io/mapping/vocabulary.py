"""Compare a model's class names with the ground truth's, and propose one class map for all that differ."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.columns import Classes, Key
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding, settle
from cocobridge._io.mapping.classes import DROPPED, UNKNOWN, ClassIndex, class_map_pairs
from cocobridge._io.mapping.similar_names import similar_names

_NO_CLASS = re.compile(r"n/?a|_*background_*|no[ _]object|unlabell?ed|void|((class|label)[_ ]?)?\d*", re.IGNORECASE)
"""Matches the placeholders that fill the gaps in a model's list of names, which are never predicted."""
_MOST_LISTED = 100


def check_vocabulary(
    model_names: Sequence[str] | Mapping[int, str],
    classes: Classes,
    labelled: Iterable[int] | None = None,
    class_map: Any = None,
    *,
    allow: Collection[str] = (),
    source: str = "the model",
    spelling: Callable[[str], str] | None = None,
) -> list[Finding]:
    """Check all the classes that a model can predict against the ground truth's, which needs no predictions.

    Args:
        model_names: The model's class names, in order or by number. Fillers such as "N/A" are passed over. If either
            side has only stand-ins such as "LABEL_3", classes go by number and nothing is checked.
        classes: The ground truth's classes.
        labelled: The places in `classes` of those that have objects, such as `np.unique(gt.label)`. By default, all.
        class_map: The option, as it was given.
        allow: The option. With `classes-unmatched` in it, that stop is returned as a warning.
        source: What to call the model in a message.
        spelling: As for `ClassIndex`.

    Returns:
        Warnings, such as that the model cannot predict a labelled class.

    Raises:
        InputError: The model has names that neither the ground truth nor the map has, or it cannot predict a labelled
            class while some of its own are dropped. The message lists the unmatched names of both sides. `fix` holds
            the whole class map for one rerun, or `...` if a labelled class would still be left without a partner.
    """
    names = dict(model_names) if isinstance(model_names, Mapping) else dict(enumerate(model_names))
    index = ClassIndex(classes, class_map, spelling=spelling)
    if not names or not index.are_real_names(names):
        return []
    real = {number: name for number, name in names.items() if index.knows(name) or not _NO_CLASS.fullmatch(name)}
    own = [ModelClass(number, name, index.find(number, "ids", name).label) for number, name in real.items()]
    with_objects = {*map(int, range(classes.has_parent, len(classes)) if labelled is None else labelled)}
    return settle(Vocabulary(own, index, with_objects, class_map, source).check(), allow)


def check_predicted_names(
    predicted: Collection[str],
    listed: Mapping[int, str],
    labelled: Collection[str],
    class_map: Any,
    *,
    source: str,
    spelling: Callable[[str], str],
    is_complete: bool = False,
    is_open: bool = False,
    allow: Collection[str] = (),
) -> list[Finding]:
    """Check the names in the predictions of a task other than detection, and raise or return as above.

    `listed` has the truth's classes by number, and `labelled` the names in use. The flags are those of `Vocabulary`.
    """
    if not predicted or not listed:
        return []
    targets = [name for name in predicted if is_open and name in class_map_pairs(class_map).values()]
    named = {**listed, **dict(enumerate(set(targets) - {*listed.values()}, max(listed) + 1))}
    index = ClassIndex(
        Classes(tuple(named), tuple(named.values()), tuple(range(len(named)))), class_map, spelling=spelling
    )
    own = [ModelClass(name, name, index.find(name, "ids", name).label, occurs=not is_open) for name in predicted]
    with_objects = {label for name in labelled for label in index.called(name)}
    return settle(Vocabulary(own, index, with_objects, class_map, source, is_complete, is_open).check(), allow)


@dataclass(frozen=True)
class ModelClass:
    """One class that a model can predict."""

    key: Key
    name: str
    label: int
    """Its place among the ground truth's classes, or `UNKNOWN` or `DROPPED`."""
    occurs: bool = True
    """False if it is known that no prediction has this class, so that it needs no entry in a class map."""


@dataclass(frozen=True)
class Vocabulary:
    """The classes of both sides."""

    own: Sequence[ModelClass]
    index: ClassIndex
    labelled: Collection[int]
    class_map: Any
    source: str
    is_complete: bool = True
    """False if `own` has only the classes that were predicted, so that the model may know others."""
    is_open: bool = False
    """A class that only the model has is scored as one more, as in classification."""
    fitting: Mapping[Key, int] = field(default_factory=dict)
    """By key, the class of the objects that its predictions mostly lie on."""

    def check(self, advice: str = "") -> list[Finding]:
        """Refuse unknown names, adding `advice` to the message. Other findings are returned, stops included."""
        unknown = [each for each in self.own if each.label == UNKNOWN and each.occurs]
        spare = [each for each in self.own if each.label < 0 and not self.index.called(each.name)]
        names = [self.index.classes.names[each.label] if each.label >= 0 else each.name for each in self.own]
        reached = {label for name in names for label in self.index.called(name)}
        missed = sorted({*self.labelled} - reached)
        if not unknown and not missed:
            return []
        self._refuse_twins(unknown)
        partners = self._partners(spare, reached)
        alone = [label for label in missed if label not in partners.values()]
        if unknown:
            proposal, fix = self._proposal(spare, partners, alone)
            lacking = f"{self.source} has {counted(len(unknown), 'class name')} that the ground truth does not have"
            sides = f"{lacking}: {_listed(each.name for each in unknown)}. {self._missed_in_words(missed)}"
            raise InputError(f"{sides} {proposal} {advice}".strip(), fix=fix)
        if dropped := [each for each in spare if each.label == DROPPED]:
            sides = f"{self._missed_in_words(missed)} The class map drops {_listed(each.name for each in dropped)}."
        elif self.is_open and partners:
            sides = (
                f"{self._missed_in_words(missed)} The ground truth has no class called "
                f"{_listed(each.name for each in spare)}."
            )
        else:
            is_news = self.is_complete and not self.is_open
            return [Finding("unknown-class", self._missed_in_words(missed))] if is_news else []
        if not self.is_complete and alone == missed:
            return [
                Finding(
                    "classes-unmatched", f"{sides} If a dropped class is the same as a labelled one, rename it instead."
                ).as_warning()
            ]
        proposal, fix = self._proposal(spare, partners, alone)
        return [Finding("classes-unmatched", f"{sides} {proposal}", fix)]

    def _refuse_twins(self, unknown: Sequence[ModelClass]) -> None:
        classes = self.index.classes
        for each in unknown:
            if twins := self.index.called(each.name):
                raise InputError(
                    f"{self.source} has the class {each.name!r}, and the ground truth has several classes called "
                    f"{each.name!r}, with the ids {', '.join(str(classes.ids[label]) for label in twins)}. Pass "
                    f"{flag(class_map=f'{each.name}=ID')} to choose one.",
                    fix={"class_map": ...},
                )

    def _partners(self, spare: Sequence[ModelClass], reached: Collection[int]) -> dict[ModelClass, int]:
        """Pair the model's unmatched classes with the ground truth's: by their names, or else by where they lie."""
        classes = self.index.classes
        free = {label: classes.names[label] for label in range(classes.has_parent, len(classes))}
        free = {label: name for label, name in free.items() if label not in reached}
        similar = similar_names((each.name for each in spare), free)
        by_name = {each: similar[each.name] for each in spare if each.name in similar}
        unnamed = free.keys() - by_name.values()
        return {each: self.fitting[each.key] for each in spare if self.fitting.get(each.key) in unnamed} | by_name

    def _missed_in_words(self, missed: Sequence[int]) -> str:
        if not missed:
            return "Every labelled class has a matching predicted class."
        lack = "cannot predict" if self.is_complete else "has no prediction for"
        names = _listed(self.index.classes.names[label] for label in missed)
        source = f"The {self.source[4:]}" if self.source.startswith("the ") else self.source
        return f"{source} {lack} {counted(len(missed), 'labelled class', 'labelled classes')}: {names}."

    def _proposal(
        self, spare: Sequence[ModelClass], partners: Mapping[ModelClass, int], alone: Sequence[int]
    ) -> tuple[str, dict[str, Any]]:
        """Return advice and a fix, which is incomplete if classes are dropped while labelled ones are `alone`."""
        rest = [each for each in spare if each not in partners and not (self.is_open and each.label == UNKNOWN)]
        pairs = self._with_partners(partners)
        if any(each.label == UNKNOWN for each in rest):
            pairs["*"] = ""
        whole = flag(class_map=pairs)
        if rest and not partners and all(each.label < 0 for each in self.own):
            rename, drop = (flag(class_map=f"{rest[0].name}={new}") for new in ("NAME", ""))
            advice = f"Pass {rename} to rename it or {drop} to drop it, and do the same for the other names."
            return (
                f"Nothing would be scored unless a name such as {rest[0].name!r} is mapped to a ground truth class. "
                f"{advice}"
            ), {"class_map": ...}
        if alone and rest and self.is_complete:
            names = [self.index.classes.names[label] for label in alone]
            return (
                f"Start from {whole}, and add a pair such as OLD=NEW for each labelled class that is still unmatched: "
                f"{_listed(names)}. If the model has no such class, add {flag(allow=['classes-unmatched'])} instead, "
                "and its objects will count as missed."
            ), {"class_map": ...}
        if partners:
            advice = f"Check and pass {whole}, which pairs the names that seem to mean the same class"
            return f"{advice}, and drops the others." if rest else f"{advice}.", {"class_map": pairs}
        return f"To drop the unknown classes, pass {whole}. To rename one instead, add a pair such as OLD=NEW.", {
            "class_map": pairs
        }

    def _with_partners(self, partners: Mapping[ModelClass, int]) -> dict[str, str]:
        """Add the partners to the given class map. A name that a command line cannot hold is replaced by its number."""
        classes, spelling = self.index.classes, self.index.spelling
        replaced = {spelling(str(word)) for each in partners for word in (each.key, each.name)}
        given = {str(old): "" if new is None else str(new) for old, new in class_map_pairs(self.class_map).items()}
        pairs = {old: new for old, new in given.items() if spelling(old) not in replaced}
        for each, label in partners.items():
            name = classes.names[label]
            is_plain = self.index.by_own_name(name) == label and not {",", "="} & {*name}
            pairs[str(each.key) if "," in each.name else each.name] = name if is_plain else str(classes.ids[label])
        return dict(sorted(pairs.items(), key=lambda pair: pair[0] == "*"))


def _listed(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in dict.fromkeys(names)]
    more = f" and {len(quoted) - _MOST_LISTED:,} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more
