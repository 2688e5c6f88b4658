"""The options that tasks share, and those of detection's readers. Each is a keyword in Python, and a flag."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from cocobridge._core.advice import flag
from cocobridge._core.declaration import Options, option
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import allowed_codes

if TYPE_CHECKING:
    from typing_extensions import TypeIs

IouType = Literal["bbox", "segm", "keypoints", "obb", "boundary"]
Shape = Literal["boxes", "masks", "keypoints", "rotated boxes"]
SHAPES: dict[IouType, Shape] = {
    "bbox": "boxes",
    "segm": "masks",
    "keypoints": "keypoints",
    "obb": "rotated boxes",
    "boundary": "masks",
}
"""What each IoU type needs of the input. Its geometry is the module of its name in `_geometry`."""

BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx"]
Angles = Literal["degrees-anticlockwise", "degrees-clockwise", "radians-clockwise", "radians-anticlockwise"]
LabelRule = Literal["ids", "index", "index+1", "listed"]
Letterbox = Literal["centre", "corner", "turned"]
ImageChoice = Literal["all", "predicted"]
ScoreThreshold = float | Mapping[str, float]
"""One for all classes, or one per class name, where "*" stands for the classes not named."""
Conditions = str | Sequence[str] | Mapping[str, Any]
"""Conditions such as "weather=night", or a mapping from field names to values."""
Merge = str | Sequence[str] | Mapping[Any, Any]
"""Strings such as "car,bus=vehicle", or `{"vehicle": ["car", "bus"]}`, or, as in a class map, `{"bus": "vehicle"}`."""
NOT_SCORING = ("convert", "audit", "diff", "drift")
"""The commands that cannot merge classes or change the IoU thresholds and size ranges of AP."""
PathLike = str | os.PathLike[str]


def is_path(value: object) -> "TypeIs[PathLike]":
    """Tell a file or a folder from a live object."""
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True, kw_only=True)
class _DataSetOptions(Options):
    """The options that say which part of a data set is scored, and which checks may be overruled."""

    split: str | None = option("which split of a data.yaml to read (default: val)", "truth", metavar="NAME")
    images: ImageChoice | None = option(
        "whether to score all images (the default), or only those that the predictions mention",
        "predictions",
        choices=ImageChoice,
        per_run=False,
    )
    image_dir: PathLike | None = option(
        "the folder of the image files, which are used for their sizes and for pictures",
        "both",
        recorded="path",
        metavar="DIR",
    )
    where: Conditions | None = option(
        "score only the images or objects that meet this condition, such as weather=night or 'lux>=900'; may be "
        "repeated",
        "truth",
        recorded="no",
        not_for=("drift",),
        metavar="NAME=VALUE",
        action="append",
    )
    attributes: Any = option(
        "a table with one row per image, whose columns --by and --where can then use",
        "truth",
        recorded="no",
        not_for=("drift",),
        metavar="FILE",
    )
    allow: Sequence[str] = option(
        "score the files as they are even if the check with this code objects, and do not fail --strict on it; may be "
        "repeated",
        "scoring",
        default=(),
        per_run=True,
        metavar="CODE",
        action="extend",
        type=lambda codes: [code.strip() for code in codes.split(",")],
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "allow", allowed_codes(self.allow))
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class CommonOptions(_DataSetOptions):
    """The options of every task. A task's own dataclass extends this."""

    rules: str | None = option(
        "which framework's or benchmark's scoring rules to use",
        "scoring",
        not_for=("convert", "diff", "drift"),
        metavar="NAME[@VERSION]",
    )


@dataclass(frozen=True, kw_only=True)
class ClassOptions(Options):
    """The options of the tasks that have classes."""

    names: PathLike | Sequence[str] | Mapping[int, str] | None = option(
        "the name of each class number: a text file with one name per line, a data.yaml, or a JSON file with id2label",
        "both",
        metavar="FILE",
    )
    labels: LabelRule | None = option(
        "what the predicted class numbers are: category ids, an index into the sorted ids (from 0 or from 1), or an "
        "index into the categories in the order that the ground truth lists them",
        "model",
        choices=LabelRule,
    )
    class_map: str | Mapping[Any, Any] | None = option(
        "rename predicted classes, as in 'tvmonitor=tv,3=dog'; 'bird=' drops that class, and '*=' drops every unknown "
        "class",
        "model",
        metavar="OLD=NEW,...",
    )


@dataclass(frozen=True, kw_only=True)
class MergeOptions(Options):
    """The option of the tasks that can score several classes as one."""

    merge: Merge | None = option(
        "score these classes as one, in both the ground truth and the predictions, as in 'car,bus=vehicle'; may be "
        "repeated",
        "scoring",
        not_for=NOT_SCORING,
        metavar="CLASS,...=NAME",
        action="append",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.merge is not None:
            object.__setattr__(self, "merge", _merged_groups(self.merge))


@dataclass(frozen=True, kw_only=True)
class ObjectOptions(MergeOptions):
    """The options of the tasks that locate objects, which can be scored without regard to their class."""

    class_agnostic: bool | None = option(
        "score all classes as one, in both the ground truth and the predictions", "scoring", not_for=NOT_SCORING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.merge and self.class_agnostic:
            raise OptionError(f"{flag(class_agnostic=True)} already merges every class. Leave out {flag('merge')}.")


def _merged_groups(given: Merge) -> dict[str, list[str]]:
    """Return the members by the name of each merged class, in an order that does not depend on how they were given."""
    groups: dict[str, set[str]] = {}
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    for each in given.items() if isinstance(given, Mapping) else texts:
        if not isinstance(each, tuple):
            listed, _, name = str(each).rpartition("=")
            members = listed.split(",")
        elif isinstance(each[1], str) or not isinstance(each[1], Iterable):
            members, name = [each[0]], each[1]
        else:
            members, name = list(each[1]), each[0]
        if not (members and all(str(word).strip() for word in (*members, name or ""))):
            raise OptionError(f"{flag('merge')} is {each!r}; give classes and their new name, as in 'car,bus=vehicle'.")
        groups.setdefault(str(name).strip(), set()).update(str(member).strip() for member in members)
    return {name: sorted(groups[name]) for name in sorted(groups)}


@dataclass(frozen=True, kw_only=True)
class InputOptions(ClassOptions, _DataSetOptions):
    """How to read detections and their ground truth. None leaves the choice to the format."""

    iou_type: IouType | None = None
    """What will be scored, so that readers may skip the rest. None keeps everything."""

    format: str | None = option(
        "the format of the predictions (default: recognised from the content)", "predictions", metavar="NAME"
    )
    gt_format: str | None = option(
        "the format of the ground truth (default: recognised from the content)", "truth", metavar="NAME"
    )
    box_format: BoxFormat | None = option("the layout of the predicted boxes", "predictions", choices=BoxFormat)
    relative: bool | None = option(
        "the predicted boxes are in relative coordinates, which are fractions of the image size", "predictions"
    )
    gt_box_format: BoxFormat | None = option("the layout of the ground truth's boxes", "truth", choices=BoxFormat)
    gt_relative: bool | None = option(
        "the ground truth's boxes are in relative coordinates, which are fractions of the image size", "truth"
    )
    angles: Angles | None = option(
        "the unit of the predicted angles, and their direction as seen in the image", "predictions", choices=Angles
    )
    gt_angles: Angles | None = option("the unit and direction of the ground truth's angles", "truth", choices=Angles)
    image_list: PathLike | Sequence[int | str] | None = option(
        "the images that were predicted, in order: a text file with one per line, or a JSON list",
        "predictions",
        metavar="FILE",
    )
    class_field: str | None = option(
        "which column of a table, or which attribute of VIA's regions, holds the class of the ground truth",
        "truth",
        metavar="NAME",
    )
    image_labels: PathLike | None = option(
        "Open Images' table of the classes that were verified to be present in each image or absent from it",
        "truth",
        not_for=("drift",),
        recorded="path",
        metavar="FILE",
    )
    hierarchy: PathLike | None = option(
        "Open Images' class hierarchy, with which an object also belongs to all the parents of its class",
        "truth",
        not_for=("drift",),
        recorded="path",
        metavar="FILE",
    )
    pattern: str | None = option(
        "a regular expression with named groups, which parses the lines of a log", "predictions", metavar="REGEX"
    )
    sigmas: PathLike | Sequence[float] | None = option(
        "the OKS sigma of each keypoint, as comma-separated numbers or as a file (default: those of COCO's 17 "
        "keypoints)",
        "truth",
        metavar="LIST",
    )
    input_size: str | None = option(
        "the predictions are in the coordinates of the network's input, which has this size",
        "predictions",
        metavar="WxH",
    )
    letterbox: Letterbox | None = option(
        "the network's input kept the aspect ratio, and the image lay in its centre or in its top left corner; "
        "'turned' is like 'corner', but with the input's sides swapped to suit the image; without --input-size, this "
        "applies only to RLE masks",
        "predictions",
        choices=Letterbox,
    )
    percent_scores: bool | None = option(
        "the scores are percentages from 0 to 100 (default: detected from the scores)", "predictions"
    )
    drop_duplicates: bool | None = option(
        "count identical detections only once (default: only in images that were repeated)", "predictions"
    )
    resize_masks: bool | None = option("stretch each mask to the size of its image", "both")
    use_ignore: bool | None = option(
        "ignore the objects that are marked 'ignore' (default: yes, unless the chosen rules count them)",
        "truth",
        not_for=("drift",),
    )
    recompute_area: bool | None = option(
        "compute the area of each object from its mask or box (default: only where the stated area is 0)",
        "truth",
        not_for=("drift",),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iou_type not in (None, *SHAPES):
            raise OptionError(f"iou_type is {self.iou_type!r}. Choose from {', '.join(SHAPES)}.")
        if self.letterbox and not self.input_size and self.shape != "masks":
            raise OptionError(
                f"{flag('letterbox')} needs the size of the network's input: add {flag(input_size='WxH')}."
            )

    @property
    def shape(self) -> Shape | None:
        """The shape that every record must have. None accepts any shape."""
        return None if self.iou_type is None else SHAPES[self.iou_type]

    def wants(self, shape: Shape) -> bool:
        """Say whether masks or keypoints have to be read. Rotated boxes may be stored as a mask's polygon."""
        return self.shape in (shape, None) or (shape, self.shape) == ("masks", "rotated boxes")
