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
"""Each as in "weather=night", or values by name."""
Merge = str | Sequence[str] | Mapping[Any, Any]
"""Each as in "car,bus=vehicle"; or `{"vehicle": ["car", "bus"]}`; or, like a class map, `{"bus": "vehicle"}`."""
NOT_SCORING = ("convert", "audit", "diff", "drift")
"""The commands that keep the classes and the grids as they are."""
PathLike = str | os.PathLike[str]


def is_path(value: object) -> "TypeIs[PathLike]":
    """Tell a file or a folder from a live object."""
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True, kw_only=True)
class _DataSetOptions(Options):
    split: str | None = option("split of a data.yaml (default: val)", "truth", metavar="NAME")
    images: ImageChoice | None = option(
        "score all images (the default), or only those that were predicted",
        "predictions",
        choices=ImageChoice,
        per_run=False,
    )
    image_dir: PathLike | None = option(
        "folder of the images, for sizes and pictures", "both", recorded="path", metavar="DIR"
    )
    where: Conditions | None = option(
        "score only what meets this, as in weather=night or 'lux>=900'; may be repeated",
        "truth",
        recorded="no",
        not_for=("drift",),
        metavar="NAME=VALUE",
        action="append",
    )
    attributes: Any = option(
        "a table with a row per image, whose columns --by and --where can use",
        "truth",
        recorded="no",
        not_for=("drift",),
        metavar="FILE",
    )
    allow: Sequence[str] = option(
        "score the files as they are despite this code, and let --strict pass it; may be repeated",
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
        "whose way of scoring to follow", "scoring", not_for=("convert", "diff", "drift"), metavar="NAME[@VERSION]"
    )


@dataclass(frozen=True, kw_only=True)
class ClassOptions(Options):
    """The options of the tasks that have classes."""

    names: PathLike | Sequence[str] | Mapping[int, str] | None = option(
        "class names by number: one a line, a data.yaml, or id2label JSON", "both", metavar="FILE"
    )
    labels: LabelRule | None = option(
        "predicted class numbers are category ids, an index into the sorted ids (from 0 or from 1), "
        "or an index into the categories as the ground truth lists them",
        "model",
        choices=LabelRule,
    )
    class_map: str | Mapping[Any, Any] | None = option(
        "rename predicted classes, as in 'tvmonitor=tv,3=dog'; 'bird=' drops one and '*=' every unknown one",
        "model",
        metavar="OLD=NEW,...",
    )


@dataclass(frozen=True, kw_only=True)
class MergeOptions(Options):
    """The option of the tasks that can score several classes as one."""

    merge: Merge | None = option(
        "score these classes as one, on both sides, as in 'car,bus=vehicle'; may be repeated",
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
    """The options of the tasks that find objects, which are there whatever their class."""

    class_agnostic: bool | None = option("score all classes as one, on both sides", "scoring", not_for=NOT_SCORING)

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
        "format of the predictions (default: recognised by content)", "predictions", metavar="NAME"
    )
    gt_format: str | None = option(
        "format of the ground truth (default: recognised by content)", "truth", metavar="NAME"
    )
    box_format: BoxFormat | None = option("layout of the predicted boxes", "predictions", choices=BoxFormat)
    relative: bool | None = option("predicted boxes are fractions of the image size", "predictions")
    gt_box_format: BoxFormat | None = option("layout of the ground truth's boxes", "truth", choices=BoxFormat)
    gt_relative: bool | None = option("the ground truth's boxes are fractions of the image size", "truth")
    angles: Angles | None = option(
        "unit and direction, as seen on the image, of predicted angles", "predictions", choices=Angles
    )
    gt_angles: Angles | None = option("unit and direction of the ground truth's angles", "truth", choices=Angles)
    image_list: PathLike | Sequence[int | str] | None = option(
        "the predicted images in order: one a line, or a JSON list", "predictions", metavar="FILE"
    )
    class_field: str | None = option(
        "the attribute of VIA's regions, or the column of a table, that holds the ground truth's class",
        "truth",
        metavar="NAME",
    )
    image_labels: PathLike | None = option(
        "Open Images' table of the classes verified to be in each image, or not to be",
        "truth",
        not_for=("drift",),
        recorded="path",
        metavar="FILE",
    )
    hierarchy: PathLike | None = option(
        "Open Images' tree of classes: an object is also one of every class above its own",
        "truth",
        not_for=("drift",),
        recorded="path",
        metavar="FILE",
    )
    pattern: str | None = option(
        "regular expression with named groups for the lines of a log", "predictions", metavar="REGEX"
    )
    sigmas: PathLike | Sequence[float] | None = option(
        "keypoint sigmas: numbers between commas, or a file of them (default: COCO's 17)", "truth", metavar="LIST"
    )
    input_size: str | None = option("predictions are in the network's input of this size", "predictions", metavar="WxH")
    letterbox: Letterbox | None = option(
        "that input kept the aspect ratio, with the image in its centre, in its top left corner, or in that corner of "
        "an input turned to suit the image; without --input-size, it applies to run-length masks alone",
        "predictions",
        choices=Letterbox,
    )
    percent_scores: bool | None = option("scores run from 0 to 100 (default: if they look so)", "predictions")
    drop_duplicates: bool | None = option(
        "count identical detections once (default: in images that were repeated)", "predictions"
    )
    resize_masks: bool | None = option("stretch each mask to the size of its image", "both")
    use_ignore: bool | None = option(
        "ignore the objects marked 'ignore' (default: yes, unless the rules do not)", "truth", not_for=("drift",)
    )
    recompute_area: bool | None = option(
        "take each object's area from its mask or box (default: where it is 0)", "truth", not_for=("drift",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iou_type not in (None, *SHAPES):
            raise OptionError(f"iou_type is {self.iou_type!r}; choose from {', '.join(SHAPES)}.")
        if self.letterbox and not self.input_size and self.shape != "masks":
            raise OptionError(
                f"{flag('letterbox')} needs the size of the network's input: add {flag(input_size='WxH')}."
            )

    @property
    def shape(self) -> Shape | None:
        """What every record must have. None takes whatever it has."""
        return None if self.iou_type is None else SHAPES[self.iou_type]

    def wants(self, shape: Shape) -> bool:
        """Say whether masks or keypoints have to be read. Rotated boxes may be stored as a mask's polygon."""
        return self.shape in (shape, None) or (shape, self.shape) == ("masks", "rotated boxes")
