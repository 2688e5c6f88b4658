"""The input options as typed keyword arguments, and the refusal of any other."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from cocobridge._model.advice import flag_of
from cocobridge._model.errors import UnknownOptionError
from cocobridge._model.options import Angles, BoxFormat, Conditions, LabelRule, PathLike

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack


class SliceKeywords(TypedDict, total=False):
    """The options that choose what is scored, and are not part of a saved run."""

    attributes: Any
    where: Conditions | None


class _AnnotationKeywords(SliceKeywords, total=False):
    gt_format: str | None
    gt_box_format: BoxFormat | None
    gt_relative: bool | None
    gt_angles: Angles | None
    split: str | None
    class_field: str | None
    names: PathLike | Sequence[str] | Mapping[int, str] | None
    image_dir: PathLike | None
    image_labels: PathLike | None
    hierarchy: PathLike | None
    use_ignore: bool | None
    recompute_area: bool | None
    resize_masks: bool | None
    allow: Sequence[str]


class TruthKeywords(_AnnotationKeywords, total=False):
    """The input options that bear on the ground truth."""

    sigmas: PathLike | Sequence[float] | None


class ModelKeywords(_AnnotationKeywords, total=False):
    """The input options that bear on a data set and on a model's classes."""

    labels: LabelRule | None
    class_map: str | Mapping[Any, Any] | None


class InputKeywords(TruthKeywords, ModelKeywords, total=False):
    """How to read the input. Each is the command line's flag of the same name."""

    format: str | None
    box_format: BoxFormat | None
    relative: bool | None
    angles: Angles | None
    image_list: PathLike | Sequence[int | str] | None
    images: Literal["all", "predicted"] | None
    pattern: str | None
    input_size: str | None
    letterbox: Literal["centre", "corner", "turned"] | None
    percent_scores: bool | None
    drop_duplicates: bool | None


class RunKeywords(InputKeywords, total=False):
    """What may differ between the runs of one comparison."""

    score_threshold: float | Mapping[str, float] | Literal["recorded"]


def check_keywords(taker: Callable[..., Any] | str, given: Mapping[str, object], known: type = InputKeywords) -> None:
    """Refuse a keyword that a function, or the argument of this name, does not take. Name the nearest that it does."""
    if unknown := [name for name in given if name not in known.__annotations__]:
        from difflib import get_close_matches

        from cocobridge._model.task_options import FLAGS, FOR_EVERY_TASK

        called = getattr(taker, "__name__", taker)
        if given.get("task", "detect") != "detect":
            raise UnknownOptionError(
                f"{called} is about detections and their scores, and has no meaning for --task {given['task']}. The "
                f"commands for that are {', '.join(FOR_EVERY_TASK)}."
            )
        if unknown[0] in FLAGS:
            task = FLAGS[unknown[0]].task
            message = f"{flag_of(unknown[0])} is not for detection. Pass --task {task}."
            raise UnknownOptionError(message, fix={"task": task})
        names = list(known.__annotations__)
        if not isinstance(taker, str):
            names += [name for name in inspect.signature(taker).parameters if name != "options"]
        nearest = get_close_matches(str(unknown[0]), names, n=1, cutoff=0)[0]
        raise UnknownOptionError(f"{called} has no option {unknown[0]!r}. The nearest is {nearest!r}.")
