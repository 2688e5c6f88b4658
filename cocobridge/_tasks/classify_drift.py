"""`drift` for classification: each image is one pair, of its best class on either side."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.columns import Classes, Images
from cocobridge._core.drift import SIDES, Pairing, changed_scores, named_errors, renumbered_classes
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import settle
from cocobridge._io.files.words import class_key
from cocobridge._io.mapping.classes import ClassMap, folded
from cocobridge._io.samples.class_scores import Ranking, read_rankings
from cocobridge._io.samples.pairing import Dataset, pair_up
from cocobridge._tasks.common.scorer import SampleScorer
from cocobridge._tasks.common.spellings import respellings

Best = tuple[str | None, float]
"""An image's best class, unless the class map drops it, and its score, which is NaN where there are none."""


def pair_classes(runs: Sequence[Any], tasks: Sequence[SampleScorer[Any]], folders: Sequence[str]) -> Pairing:
    """`folders` are the classes of a ground truth in the order of their numbers, if one was given."""
    (old, old_lists), (new, new_lists) = (_best_classes(side, runs[side], tasks[side], folders) for side in range(2))
    # Either side may lack images, so the one with more stands for the truth.
    step = -1 if len(new.items) > len(old.items) else 1
    more, fewer = (old, new)[::step]
    pairs, findings = pair_up(more, fewer, only_predicted=tasks[0].options.images == "predicted")
    best: list[list[Best]] = [[pair.truth for pair in pairs], [pair.prediction for pair in pairs]][::step]
    names = [[name for name, _ in side if name is not None] for side in best]
    if all(kinds := [{type(class_key(name)) for name in side} for side in names]) and kinds[0].isdisjoint(kinds[1]):
        raise InputError(
            f"One of {old.source} and {new.source} uses class numbers, and the other uses class names. Pass "
            f"{flag('names', 'FILE')} with the classes in the model's order.",
            fix={"names": ...},
        )
    spellings = respellings([*names[0], *names[1]], [*old_lists, *new_lists])
    called = tuple(sorted({*names[0], *names[1]} - spellings.keys(), key=lambda name: (folded(name), name)))
    places = {name: label for label, name in enumerate(called)}
    classes = Classes(called, called, tuple(places.values()))
    places |= {name: places[spelling] for name, spelling in spellings.items()}
    labels = np.array([[-1 if name is None else places[name] for name, _ in side] for side in best])
    scores = np.array([[score for _, score in side] for side in best])
    rows, both = np.flatnonzero(labels.max(axis=0) >= 0), labels.min(axis=0) >= 0
    ids = tuple(str(row) if pair.name is None else pair.name for row, pair in enumerate(pairs))
    return Pairing(
        images=Images(ids, ids, np.zeros((len(ids), 2))),
        classes=classes,
        image=rows,
        labels=labels[:, rows],
        scores=scores[:, rows],
        iou=np.full(len(rows), np.nan),
        columns={},
        values={
            "input": [
                f"{side}: {each.source}: {counted(len(each.items), 'image')}"
                for side, each in zip(SIDES, (old, new), strict=True)
            ],
            "outputs": ["classes"],
        },
        compared=np.ones(len(ids), bool),
        causes=[*renumbered_classes(labels[0, both], labels[1, both], classes), *changed_scores(scores[0], scores[1])],
        findings=settle(findings, tasks[0].options.allow),
    )


def _best_classes(
    side: int, given: Any, task: SampleScorer[Any], folders: Sequence[str]
) -> tuple[Dataset, list[Collection[str]]]:
    """Return each image's `Best`, and the lists that the model has of all its classes."""
    with named_errors(side):
        found, own_names = read_rankings(given, {*task.classes.values(), *folders})
    listed: Mapping[Any, str] = task.classes or own_names or dict(enumerate(folders))
    offset = 0 if listed is own_names else task.offset
    class_map = ClassMap(task.class_map, {*listed.values()}, folded)
    known = {folded(str(each)) for each in (*folders, *task.class_map.values())}

    def best(ranking: Ranking) -> Best:
        place = 0 if ranking.scores is None else int(ranking.scores.argmax())
        key = class_key(str(ranking.classes[place]))
        name = listed.get(key - offset, str(key - offset)) if isinstance(key, int) else key
        is_unknown = bool(folders) and folded(name) not in known
        new = class_map.get(key, name, "*" if is_unknown else None, otherwise=name)
        score = np.nan if ranking.scores is None else float(ranking.scores[place])
        return None if new in (None, "") else listed.get(class_key(str(new)), str(new)) if new != name else name, score

    columns = {each.classes for each in found.items if each.scores is not None}
    lists = [listed.values(), *([*map(str, each)] for each in columns)]
    return found._replace(items=list(map(best, found.items))), lists
