"""How a model is run. The names are those that users of Ultralytics and LibreYOLO know."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.keywords import TaskName
from cocobridge._core.options import IouType

ModelTask = Literal["detect", "segment", "pose", "obb", TaskName]
Precision = Literal["float16", "bfloat16"]

OUTPUTS: dict[str, tuple[IouType, ...]] = {
    "detect": ("bbox",),
    "segment": ("bbox", "segm"),
    "pose": ("bbox", "keypoints"),
    "obb": ("obb",),
}
"""What is scored for each task of detection."""


CONF, MAX_DET = 0.001, 300

HIGHEST_USUAL_CONF = 0.05
"""The `conf` that Detectron2, MMDetection and torchvision evaluate with. Anything higher is meant for display."""


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """How to run the model. None means the model's own setting, except that `CONF` and `MAX_DET` are the defaults."""

    task: ModelTask | None = None
    conf: float | None = None
    iou: float | None = None
    max_det: int | None = None
    imgsz: int | str | Sequence[int] | None = None
    device: str | int | None = None
    limit: int | None = None
    batch: int = 16
    half: bool = False
    amp_dtype: Precision = "float16"
    workers: int | None = None
    slice: int | None = None
    overlap: float | None = None
    agnostic: bool = False
    rules: str | None = None
    """Under its framework's own rules, a model keeps the settings of its own validation."""

    def __post_init__(self) -> None:
        for name in ("conf", "iou", "overlap"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise OptionError(f"{name} is {value!r}; give a number from 0 to 1.")
        for name, least in (("max_det", 1), ("limit", 1), ("slice", 1), ("batch", 1), ("workers", 0)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise OptionError(f"{name} is {value!r}; give a whole number of at least {least}.")
        for name, choices in (("task", get_args(ModelTask)), ("amp_dtype", get_args(Precision))):
            if (value := getattr(self, name)) is not None and value not in choices:
                raise OptionError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")
        if self.imgsz is not None and not self.sides:
            raise OptionError(f"imgsz is {self.imgsz!r}; give a number of pixels, or height and width as in 480x640.")
        if self.overlap == 1:
            raise OptionError(
                "overlap is 1, so every slice would be in the same place. Give a smaller value, such as 0.2."
            )
        if self.slice is None and (self.overlap is not None or self.agnostic):
            raise OptionError(
                "overlap and agnostic apply only to sliced inference. Add the size of the slices, as in "
                f"{flag(slice=512)}."
            )

    @property
    def sides(self) -> tuple[int, ...]:
        """`imgsz` as an empty tuple, as one side, or as height and width."""
        text = "x".join(map(str, self.imgsz)) if isinstance(self.imgsz, list | tuple) else str(self.imgsz)
        found = re.fullmatch(r"([1-9]\d{0,5})(?:[xX,] ?([1-9]\d{0,5}))?", text.strip("[]() "))
        return tuple(int(side) for side in found.groups() if side) if found else ()

    def findings(self) -> list[Finding]:
        if self.conf is None or self.conf <= HIGHEST_USUAL_CONF:
            return []
        message = (
            f"conf is {self.conf:g}, which suits displaying detections but not measuring mAP. It cuts off the end of "
            "the precision-recall curve, which lowers mAP. Leave conf at 0.001, and set the threshold for precision, "
            f"recall and F1 with {flag('score_threshold')}."
        )
        return [Finding("display-threshold", message, {"conf": CONF})]
