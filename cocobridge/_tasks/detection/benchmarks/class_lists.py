"""The fixed classes of a benchmark, and the other names by which it knows them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.columns import Detections, GroundTruth, Key


def marked(gt: GroundTruth, names: Collection[str]) -> Bools:
    """Mark the labels that have one of these names, in any letter case."""
    wanted = {name.casefold() for name in names}
    return np.array([name.casefold() in wanted for name in gt.classes.names], dtype=bool)


@dataclass(frozen=True, eq=False)
class ClassList:
    names: tuple[str, ...]
    other_names: Mapping[str, str] = field(default_factory=dict)
    """Maps each alternative name to one of `names`."""

    def completed(self, gt: GroundTruth) -> GroundTruth:
        """Add the classes that this ground truth lacks. The existing classes keep their ids and their positions."""
        from cocobridge._io.annotations.verified import with_classes

        return with_classes(gt, [name for name in self.names if not marked(gt, [name]).any()])

    def labels(self, gt: GroundTruth) -> Ints:
        """Map each label to the label of the class that it is merged into."""
        into = np.arange(len(gt.classes))
        for name in self.names:
            alike = np.flatnonzero(marked(gt, self._names_of(name)))
            into[alike] = np.append(np.flatnonzero(marked(gt, [name])), alike)[:1]
        return into

    def merged(self, gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        into = self.labels(gt)
        return replace(gt, label=into[gt.label]), replace(detections, label=into[detections.label])

    def renamed(self, gt: GroundTruth) -> dict[Key, Key]:
        """Map each name that has no objects to the name of the same class that has the most objects."""
        objects = np.bincount(gt.label[~gt.crowd], minlength=len(gt.classes))
        renamed: dict[Key, Key] = {}
        for name in self.names:
            counts = {each: int(objects[marked(gt, [each])].sum()) for each in self._names_of(name)}
            commonest = max(counts, key=counts.__getitem__)
            renamed |= {each: commonest for each, count in counts.items() if not count and each != commonest}
        return renamed

    def _names_of(self, name: str) -> list[str]:
        return [name, *(other for other, meant in self.other_names.items() if meant == name)]
