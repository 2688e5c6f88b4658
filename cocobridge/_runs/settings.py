"""What is recorded about a run. One flat list of names serves the sidecar, `--meta` and the table of runs."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.options import IouType

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e18)]
_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Settings(msgspec.Struct):
    """None is unknown. docs/runs.md says what each one means."""

    framework: str | None = None
    architecture: str | None = None
    dataset: str | None = None
    fold: str | int | None = None

    epochs_configured: _Amount | None = None
    epochs_run: _Amount | None = None
    iterations_configured: _Count | None = None
    iterations_run: _Count | None = None
    batch_size: _Count | None = None
    learning_rate: _Amount | None = None
    optimizer: str | None = None

    conf: _Fraction | None = None
    nms_iou: _Fraction | None = None
    max_det: _Count | None = None
    imgsz: _Count | None = None
    slice: _Count | None = None
    overlap: _Fraction | None = None
    merging: str | None = None
    scored_on: Literal["images", "tiles"] | None = None
    boxes_from: Literal["head", "masks"] | None = None
    device: str | int | None = None

    iou_type: IouType | None = None
    score_threshold: float | dict[str, float] | None = None
    score_threshold_origin: str | None = None
    iou_threshold: _Fraction | None = None


NAMES: tuple[str, ...] = Settings.__struct_fields__
_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def check_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value to its type, and empty text to None. Names that start with "x_" are the user's own."""
    checked = {}
    for name, value in given.items():
        if name not in NAMES and not name.startswith("x_"):
            raise OptionError(
                f"{flag('meta')} has no setting {name!r}. Choose from {', '.join(NAMES)}. To record it as your own "
                f"setting, call it 'x_{name}'."
            )
        try:
            kind = _TYPES.get(name, str | bool | int | float | None)
            checked[name] = msgspec.convert(_plain(value), kind, strict=False)
        except msgspec.ValidationError as error:
            choices = {"scored_on": " (images or tiles)", "boxes_from": " (head or masks)"}.get(name, "")
            raise OptionError(f"The setting {name} is {value!r}: {str(error).replace('`', '')}{choices}.") from error
        if isinstance(checked[name], float) and not math.isfinite(checked[name]):
            raise OptionError(f"The setting {name} is {value!r}; give a finite number.")
    return checked | {name: str(checked[name]) for name in ("fold", "device") if isinstance(checked.get(name), int)}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return value.tolist() if hasattr(value, "tolist") else None if value == "" else value


def known(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
