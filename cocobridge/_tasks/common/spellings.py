"""Class names that differ only in letter case, or in an underscore for a space, mean one class."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from cocobridge._core.errors import first_few
from cocobridge._core.findings import Finding
from cocobridge._io.mapping.classes import folded


def respellings(met: Iterable[str], lists: Iterable[Collection[str]]) -> dict[str, str]:
    """Return the spelling to use for each name that needs another. The first that is met is used.

    Names stay apart if one of the `lists` of all classes has both, as ImageNet has a Cardigan and a cardigan.
    """
    apart = {key for names in lists for key, count in Counter(map(folded, set(names))).items() if count > 1}
    first: dict[str, str] = {}
    chosen = {name: first.setdefault(folded(name), name) for name in met if folded(name) not in apart}
    return {name: spelling for name, spelling in chosen.items() if spelling != name}


def spelling_finding(spellings: Mapping[str, str], *, is_applied: bool) -> Finding:
    pairs = first_few([f"{name!r} and {spelling!r}" for name, spelling in spellings.items()], 3)
    if is_applied:
        return Finding("class-spellings", f"The class names {pairs} are scored as one class.")
    return Finding("class-spellings", f"The class names {pairs} are scored as different classes.").as_warning()
