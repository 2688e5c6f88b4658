"""The input options: keyword arguments in Python, and flags of the same name on the command line."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, get_args

from cocobridge._model.errors import OptionError
from cocobridge._model.findings import allowed_codes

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
Conditions = str | Sequence[str] | Mapping[str, Any]
"""Each as in "weather=night", or values by name."""
PathLike = str | os.PathLike[str]


def is_path(value: object) -> "TypeIs[PathLike]":
    """Tell a file or a folder from a live object."""
    return isinstance(value, str | os.PathLike)


def _option(summary: str, *, choices: Any = None, **flag: Any) -> Any:
    return field(default=None, metadata={"help": summary, "metavar": None, "choices": get_args(choices), **flag})


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How to read the input. None leaves the choice to the format."""

    iou_type: IouType | None = field(default=None, metadata={"choices": get_args(IouType)})
    """What will be scored, so that readers may skip the rest. None keeps everything."""

    format: str | None = _option("format of the predictions (default: recognised by content)", metavar="NAME")
    gt_format: str | None = _option("format of the ground truth (default: recognised by content)", metavar="NAME")
    box_format: BoxFormat | None = _option("layout of the predicted boxes", choices=BoxFormat)
    relative: bool | None = _option("predicted boxes are fractions of the image size")
    gt_box_format: BoxFormat | None = _option("layout of the ground truth's boxes", choices=BoxFormat)
    gt_relative: bool | None = _option("the ground truth's boxes are fractions of the image size")
    angles: Angles | None = _option("unit and direction, as seen on the image, of predicted angles", choices=Angles)
    gt_angles: Angles | None = _option("unit and direction of the ground truth's angles", choices=Angles)
    labels: LabelRule | None = _option(
        "predicted class numbers are category ids, an index into the sorted ids (from 0 or from 1), "
        "or an index into the categories as the ground truth lists them",
        choices=LabelRule,
    )
    names: PathLike | Sequence[str] | Mapping[int, str] | None = _option(
        "class names by number: one a line, a data.yaml, or id2label JSON", metavar="FILE"
    )
    class_map: str | Mapping[Any, Any] | None = _option(
        "rename predicted classes, as in 'tvmonitor=tv,3=dog'; 'bird=' drops one and '*=' every unknown one",
        metavar="OLD=NEW,...",
    )
    image_list: PathLike | Sequence[int | str] | None = _option(
        "the predicted images in order: one a line, or a JSON list", metavar="FILE"
    )
    image_dir: PathLike | None = _option("folder of the images, for sizes and pictures", metavar="DIR")
    images: Literal["all", "predicted"] | None = _option(
        "score all images (the default), or only those that were predicted", choices=Literal["all", "predicted"]
    )
    split: str | None = _option("split of a data.yaml (default: val)", metavar="NAME")
    class_field: str | None = _option(
        "the attribute of VIA's regions, or the column of a table, that holds the ground truth's class", metavar="NAME"
    )
    image_labels: PathLike | None = _option(
        "Open Images' table of the classes verified to be in each image, or not to be", metavar="FILE"
    )
    hierarchy: PathLike | None = _option(
        "Open Images' tree of classes: an object is also one of every class above its own", metavar="FILE"
    )
    pattern: str | None = _option("regular expression with named groups for the lines of a log", metavar="REGEX")
    sigmas: PathLike | Sequence[float] | None = _option(
        "keypoint sigmas: numbers between commas, or a file of them (default: COCO's 17)", metavar="LIST"
    )
    input_size: str | None = _option("predictions are in the network's input of this size", metavar="WxH")
    letterbox: Literal["centre", "corner", "turned"] | None = _option(
        "that input kept the aspect ratio, with the image in its centre, in its top left corner, or in that corner of "
        "an input turned to suit the image; without --input-size, it applies to run-length masks alone",
        choices=Literal["centre", "corner", "turned"],
    )
    attributes: Any = _option("a table with a row per image, whose columns --by and --where can use", metavar="FILE")
    where: Conditions | None = _option(
        "score only the images or objects that meet this, as in weather=night or 'area>=900'; may be repeated",
        metavar="NAME=VALUE",
        action="append",
    )
    percent_scores: bool | None = _option("scores run from 0 to 100 (default: if they look so)")
    drop_duplicates: bool | None = _option("count identical detections once (default: in images that were repeated)")
    resize_masks: bool | None = _option("stretch each mask to the size of its image")
    use_ignore: bool | None = _option("ignore the objects marked 'ignore' (default: yes, unless the rules do not)")
    recompute_area: bool | None = _option("take each object's area from its mask or box (default: where it is 0)")
    allow: Sequence[str] = field(default=(), metadata={"choices": ()})
    """The codes of stops and notes for which the files are to be scored as they are."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "allow", allowed_codes(self.allow))
        for option in fields(self):
            value, choices = getattr(self, option.name), option.metadata["choices"]
            if choices and value is not None and value not in choices:
                raise OptionError(f"{option.name} is {value!r}; choose from {', '.join(choices)}.")
        if self.letterbox and not self.input_size and self.shape != "masks":
            raise OptionError("--letterbox needs the size of the network's input: add --input-size WxH.")

    @property
    def shape(self) -> Shape | None:
        """What every record must have. None takes whatever it has."""
        return None if self.iou_type is None else SHAPES[self.iou_type]

    def wants(self, shape: Shape) -> bool:
        """Say whether masks or keypoints have to be read. Rotated boxes may be stored as a mask's polygon."""
        return self.shape in (shape, None) or (shape, self.shape) == ("masks", "rotated boxes")
