"""How a model is run. The names are those that Ultralytics users know, and those of the sidecar."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from cocobridge._model.errors import InputWarning, OptionError

_HIGHEST_USUAL_CONF = 0.05
"""What Detectron2, MMDetection and torchvision evaluate with. Anything higher is meant for display."""

_DEFAULT_OVERLAP = 0.2
_LOWEST_CONF_FOR_UNIONS = 0.1


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """None leaves the choice to the model."""

    conf: float = 0.001
    iou: float | None = None
    max_det: int = 300
    imgsz: int | None = None
    device: str | None = None
    slice: int | None = None
    overlap: float | None = None
    agnostic: bool = False

    def __post_init__(self) -> None:
        for name in ("conf", "iou", "overlap"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise OptionError(f"{name} is {value!r}; give a number from 0 to 1.")
        for name in ("max_det", "imgsz", "slice"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
                raise OptionError(f"{name} is {value!r}; give a whole number from 1 up.")
        if self.overlap == 1:
            raise OptionError("overlap is 1, so the slices would never advance. Give less, such as 0.2.")
        if self.slice is None and (self.overlap is not None or self.agnostic):
            raise OptionError("overlap and agnostic are for sliced inference. Add the slices' size, as in --slice 512.")

    @property
    def slice_overlap(self) -> float:
        return _DEFAULT_OVERLAP if self.overlap is None else self.overlap

    @property
    def merging(self) -> tuple[str, str, float]:
        """SAHI's own choice of method, measure and threshold: at a low `conf`, its unions would inflate good boxes."""
        return ("NMS", "IOU", 0.5) if self.conf < _LOWEST_CONF_FOR_UNIONS else ("GREEDYNMM", "IOS", 0.5)

    def settings(self) -> dict[str, Any]:
        """Return these options as the sidecar has them."""
        merging = " ".join(map(str, self.merging)) + ", class-agnostic" * self.agnostic
        sliced = {"slice": self.slice, "overlap": self.slice_overlap, "merging": merging} if self.slice else {}
        plain = {"conf": self.conf, "nms_iou": self.iou, "max_det": self.max_det, "imgsz": self.imgsz}
        return plain | {"slice": 0, "scored_on": "images"} | sliced

    def warnings(self) -> list[InputWarning]:
        if self.conf <= _HIGHEST_USUAL_CONF:
            return []
        message = (
            f"conf is {self.conf:g}, a threshold for display. It cuts off the end of the precision-recall curve, which "
            "lowers mAP. Leave conf at 0.001, and set the threshold for precision, recall and F1 by --score-threshold."
        )
        return [InputWarning("display-threshold", message, {"conf": 0.001})]
