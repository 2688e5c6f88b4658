"""Match a model's classes with the ground truth's, both before the model runs and when its output is saved."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.columns import Classes, Key
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.findings import Finding
from cocobridge._inference.adapters.base import Adapter
from cocobridge._io.files.lists import read_names
from cocobridge._io.mapping.classes import DROPPED, UNKNOWN, ClassIndex, class_map_pairs, folded
from cocobridge._io.mapping.similar_names import similar_names
from cocobridge._io.mapping.vocabulary import check_vocabulary


class ModelClasses:
    """A model's classes. `--names` replaces the model's own names, and `--labels` matches the classes by number."""

    def __init__(
        self, adapter: Adapter, index: ClassIndex, options: Mapping[str, Any], labelled: Collection[int] | None = None
    ) -> None:
        """`labelled` lists the positions in `index` of the classes that have objects. The default is all."""
        self.index, self.options = index, options
        self.labelled = range(index.classes.has_parent, len(index.classes)) if labelled is None else labelled
        stated = read_names(options["names"]) if "names" in options else None
        renamed = {} if options.keys() & {"names", "labels"} else class_map_pairs(options.get("class_map"))
        adapter.set_true_classes(list(stated.values()) if stated else index.classes.own_names, renamed)
        self.names: Mapping[int, str] = stated or ({} if "labels" in options else adapter.names or {})
        self.go_by_name = bool(self.names and len(index.classes)) and index.are_real_names(self.names)

    def check(self, names: Mapping[int, str] | None = None) -> list[Finding]:
        """Stop if a labelled class would be missed for its name alone.

        Where every labelled class has its match, further names stop the run only once they are predicted. DETR has
        names for COCO's unused ids, which it never predicts.
        """
        if not self.go_by_name or not self._missed():
            return []
        return self.check_all(names)

    def check_all(self, names: Mapping[int, str] | None = None) -> list[Finding]:
        """Stop for any name that the ground truth and the class map lack."""
        index, options = self.index, self.options
        try:
            return check_vocabulary(
                self.names if names is None else names,
                index.classes,
                self.labelled,
                options.get("class_map"),
                allow=options.get("allow", ()),
                spelling=index.spelling,
            )
        except InputError as error:
            if any(map(index.knows, self.names.values())) or "names" in options:
                raise
            advice = f"To match the classes by number instead, pass {flag('labels')}."
            raise InputError(f"{error._text} {advice}", code=error.code, fix=error.fix) from error

    def _labels(self) -> dict[int, int]:
        return {number: self.index.find(number, "ids", name).label for number, name in self.names.items()}

    def _missed(self) -> dict[int, str]:
        """Return the labelled classes that the model cannot predict, by their place."""
        reached = {*self._labels().values()}
        return {label: self.index.classes.names[label] for label in self.labelled if label not in reached}


class RenumberedClasses(ModelClasses):
    """A model's classes, for the tasks whose saved files use the ground truth's class numbers."""

    def __init__(self, adapter: Adapter, task: Any, labelled: Collection[int | None] | None) -> None:
        """`task` must have read the ground truth already. `labelled` lists the class numbers that occur in it."""
        index = ClassIndex(_listed(task.classes)) if not task.classes else task._class_index()
        places = [place for place, number in enumerate(index.classes.ids) if labelled is None or number in labelled]
        super().__init__(adapter, index, task.given, places)
        self.task = task
        if task.classes:
            task.label_rule = task.given.get("labels", adapter.labels)
            task.model_names = index.names = self.names if self.go_by_name else None

    def true_numbers(self, keys: Sequence[Any], *, keep_others: bool = False) -> list[int]:
        """Return the truth's number for each class, or `NOTHING` if it is dropped.

        With `keep_others`, a number that has no name and is no class stays as it is, for the scoring to judge.
        """
        if None in keys and len(self.task.classes) < 2:
            return [min(self.task.classes, default=0)] * len(keys)
        names = [None if "labels" in self.options else self.names.get(key) for key in keys]
        numbers = self.task.class_numbers(keys, predicted=True, names=names)
        for key, name, number in zip(keys, names, numbers, strict=True):
            if number is None and name is not None and self.go_by_name:
                self.check_all()
            if number is None and not (keep_others and not (name and self.go_by_name)):
                raise InputError(
                    f"it predicts the class {name or key!r}, which is not among the ground truth's classes "
                    f"({first_few(list(self.task.classes.values())) or 'the numbers from 0'}). Pass "
                    f"{flag('class_map')} to rename or drop it, or {flag('labels')} if the model numbers its classes "
                    "in another way."
                )
        return [key if number is None else number for key, number in zip(keys, numbers, strict=True)]


class ScoredClasses(ModelClasses):
    """A classifier's classes. A class that the ground truth lacks is just a wrong answer, and needs no class map."""

    def __init__(self, adapter: Adapter, task: Any, true: Sequence[Key]) -> None:
        labelled = sorted({str(key) for key in true})
        targets = {str(new) for new in task.class_map.values() if new not in ("", None)}  # Targets need no images.
        classes = _listed(dict(enumerate([*labelled, *sorted(targets - {*labelled})])))
        index = ClassIndex(classes, task.class_map, spelling=folded)
        super().__init__(adapter, index, task.given, range(len(labelled)))
        own = {} if "names" in task.given else self.names  # The scoring applies that option itself.
        self.names = {number: self._shortened(name) for number, name in own.items()}

    def _shortened(self, name: str) -> str:
        """Shorten ImageNet's "tench, Tinca tinca" to "tench" if that is what the ground truth uses."""
        first = name.split(",")[0]
        return first if self.index.knows(first) and not self.index.knows(name) else name

    @property
    def columns(self) -> Mapping[int, str]:
        """The names of the score columns. If none matches the ground truth, this is empty and numbers are used."""
        return self.names if any(map(self.index.knows, self.names.values())) else {}

    def check(self, names: Mapping[int, str] | None = None) -> list[Finding]:
        labels = self._labels()
        similar = similar_names((self.names[n] for n, label in labels.items() if label < 0), self._missed())
        if not similar and not (self.columns and DROPPED in labels.values()):
            return []
        return super().check({n: name for n, name in self.names.items() if labels[n] != UNKNOWN or name in similar})


def _listed(names: Mapping[int, str]) -> Classes:
    return Classes(tuple(names), tuple(names.values()), tuple(range(len(names))))
