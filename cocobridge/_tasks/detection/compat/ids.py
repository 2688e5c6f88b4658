"""Annotation ids of 0, and ids that repeat, which pycocotools' loops cannot score.

Those loops look each annotation up by its id, and write 0 for "no match". So they are given copies with unused ids.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._tasks.detection.compat.reference import ReferenceCOCO

ID_ZERO, IDS_REPEAT = "annotation-id-zero", "annotation-ids-repeat"
MATCH_WITH_ZERO = 0.5
"""The value that stands for the id 0 in `dtMatches` and `gtMatches`. It is truthy, and `int` makes it 0 again."""
_GIVEN_ID = "_given_id"


def id_faults(coco: Any) -> list[str]:
    """Return the codes of the id problems in a `COCO` object. This takes constant time if there are none."""
    by_id, annotations = getattr(coco, "anns", {}), getattr(coco, "dataset", {}).get("annotations", ())
    repeat = len(by_id) < len(annotations) and len({each.get("id") for each in annotations}) < len(annotations)
    return [ID_ZERO] * (0 in by_id or "0" in by_id) + [IDS_REPEAT] * repeat


def given_id(annotation: dict[str, Any]) -> Any:
    return annotation.get(_GIVEN_ID, annotation["id"])


def as_matches(ids: Sequence[Any]) -> Floats:
    """Return the numbers that stand for these ids in `dtMatches` and `gtMatches`."""
    numbers = np.array(ids, dtype=np.float64)
    return np.where(numbers == 0, MATCH_WITH_ZERO, numbers)


@contextmanager
def usable_ids(evaluator: Any) -> Iterator[None]:
    """Temporarily give `cocoGt` and `cocoDt` ids that pycocotools can score."""
    given = {name: getattr(evaluator, name) for name in ("cocoGt", "cocoDt")}
    if evaluator._kept_faults or not any(map(_may_be_faulty, given.values())):
        yield
        return
    copies = {name: _renumbered(coco, evaluator.params.imgIds) for name, coco in given.items()}
    vars(evaluator).update(copies)
    try:
        yield
    finally:
        vars(evaluator).update({name: given[name] for name in given if getattr(evaluator, name) is copies[name]})


def restore_ids(records: Sequence[Any], objects: dict[Any, list[Any]], detections: dict[Any, list[Any]]) -> None:
    """Put the caller's ids back into the `evalImgs` that were made of these `_gts` and `_dts`."""
    for groups, listed, matched in ((objects, "gtIds", "dtMatches"), (detections, "dtIds", "gtMatches")):
        given = {each["id"]: each[_GIVEN_ID] for group in groups.values() for each in group if _GIVEN_ID in each}
        for record in records if given else ():
            if not isinstance(record, dict) or given.keys().isdisjoint(record.get(listed, ())):
                continue
            if matched in record:
                matches, restored = np.asarray(record[matched]), np.array(record[matched], dtype=np.float64)
                for key in given.keys() & record[listed]:
                    restored[matches == key] = as_matches([given[key]])[0]
                record[matched] = restored
            record[listed] = [given.get(key, key) for key in record[listed]]


def _may_be_faulty(coco: Any) -> bool:
    by_id = getattr(coco, "anns", {})
    return 0 in by_id or "0" in by_id or _has_fewer_ids(coco)


def _has_fewer_ids(coco: Any) -> bool:
    return 0 < len(getattr(coco, "anns", {})) < len(getattr(coco, "dataset", {}).get("annotations", ()))


def _renumbered(coco: Any, image_ids: Iterable[Any]) -> Any:
    """Copy the annotations of these images. Each keeps its id if that is positive and `anns` leads back to it."""
    by_id, by_image, repeat = coco.anns, coco.imgToAnns, _has_fewer_ids(coco)
    unused = (number for number in count(len(by_id) + 1) if number not in by_id)
    copies = defaultdict(list)
    for image in list(image_ids) or by_image:
        for listed in by_image.get(image, ()):
            key = listed["id"]
            displaced = repeat and by_id.get(key) is not listed
            annotation = (listed if displaced else by_id[key]).copy()
            if displaced or not (isinstance(key, Real) and float(key) > 0):
                annotation.update({"id": next(unused), _GIVEN_ID: key})
            copies[image].append(annotation)
    annotations = [each for group in copies.values() for each in group]
    renumbered = copy.copy(coco) if isinstance(coco, ReferenceCOCO) else ReferenceCOCO()
    vars(renumbered).update(
        dataset={**coco.dataset, "annotations": annotations},
        anns={each["id"]: each for each in annotations},
        imgToAnns=copies,
        imgs=coco.imgs,
        cats=coco.cats,
    )
    return renumbered
