"""Guess which class another data set means by a name. A guess is only proposed, and never applied automatically."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

_SYNONYMS = (
    "person, people, pedestrian, human",
    "airplane, aeroplane, plane, aircraft",
    "motorcycle, motorbike, motor",
    "bicycle, bike",
    "car, automobile, auto, passenger car",
    "truck, lorry",
    "boat, ship, vessel, watercraft",
    "tram, streetcar",
    "rider, cyclist, bicyclist",
    "traffic light, traffic signal, stoplight",
    "traffic sign, road sign, street sign, signboard",
    "license plate, licence plate, number plate, vehicle registration plate",
    "fire hydrant, hydrant, fireplug",
    "sidewalk, pavement",
    "couch, sofa, settee",
    "tv, tv monitor, television, television set, television receiver",
    "dining table, table",
    "potted plant, houseplant, pot plant",
    "cell phone, mobile phone, cellular telephone, smartphone, phone",
    "laptop, laptop computer",
    "mouse, computer mouse",
    "keyboard, computer keyboard",
    "remote, remote control",
    "refrigerator, fridge",
    "microwave, microwave oven",
    "hair drier, hair dryer",
    "donut, doughnut",
    "frisbee, flying disc",
    "sports ball, ball",
    "tennis racket, tennis racquet",
    "tie, necktie",
    "backpack, rucksack",
    "handbag, purse",
    "cow, cattle",
    "helmet, hard hat, safety helmet",
    "face, human face",
    "trash can, garbage can, dustbin, waste container",
    "drone, uav",
)
"""Names for one class in COCO, Pascal VOC, Open Images, LVIS, ADE20K and the data sets of driving."""


def similar_names(names: Iterable[str], known: Mapping[int, str]) -> dict[str, int]:
    """Return the label among `known` for each name that fits exactly one: by spelling, as a synonym, or as a typo."""
    spelt: dict[str, set[int]] = defaultdict(set)
    for label, name in known.items():
        for form in _forms(name):
            spelt[form].add(label)
    groups = [{_plain(name) for name in group.split(",")} for group in _SYNONYMS]
    found = {}
    for name in names:
        forms = _forms(name)
        labels = (
            _labels(spelt, forms)
            or _labels(spelt, (other for group in groups if group & forms for other in group))
            or {label for label, other in known.items() if _is_typo(name, other)}
        )
        if len(labels) == 1:
            found[name] = labels.pop()
    return found


def _labels(spelt: Mapping[str, set[int]], forms: Iterable[str]) -> set[int]:
    return {label for form in forms for label in spelt.get(form, ())}


def _forms(name: str) -> set[str]:
    """Take apart ImageNet's "tabby, tabby cat", LVIS's "car_(automobile)" and COCO's "sky-other-merged"."""
    bare = re.sub(r"\(.*\)|(-other|-merged|-stuff)+$", "", name)
    return {_plain(each) for each in (name, *re.split("[,;/]", bare))} - {""}


def _plain(name: str) -> str:
    """Leave out letter case, accents, separators and the ending of a plural."""
    letters = re.sub(r"[\s_\-./()'\u0300-\u036f]", "", unicodedata.normalize("NFKD", name).casefold())
    return re.sub(r"(?<=[a-z]{2}[sxh])es$|(?<=[a-z]{2}[a-rt-z])s$", "", letters)


def _is_typo(name: str, other: str) -> bool:
    """Say whether one long word differs by a letter. "horse" and "house" are too short to count as a typo."""
    if abs(len(name) - len(other)) > 1 or name[:1].casefold() != other[:1].casefold():
        return False
    from difflib import SequenceMatcher

    words, others = (re.split(r"[\s_-]+", each.casefold()) for each in (name, other))
    differing = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) != len(others) or len(differing) != 1:
        return False
    word, other_word = differing[0]
    is_long = min(len(word), len(other_word)) >= 5 and (word + other_word).isalpha()
    return is_long and SequenceMatcher(None, word, other_word).ratio() >= 0.85
