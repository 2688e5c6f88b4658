"""What `val` needs of a model, whatever its framework."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.options import IouType, LabelRule, PathLike
from cocobridge._inference.options import CONF, HIGHEST_USUAL_CONF, MAX_DET, OUTPUTS, InferenceOptions
from cocobridge._inference.pictures import Picture, Pixels
from cocobridge._runs.settings import check_settings


class Batch(NamedTuple):
    """Images that are run together. An image's output depends only on `frame_hw`, so any part of a batch can be run."""

    images: list[int]
    frame_hw: tuple[int, int] | None = None


class Adapter(ABC):
    """A framework's model.

    A subclass loads the model, calls `choose_task`, and sets the attributes to the values that the model really uses.
    """

    name: str
    packages: tuple[str, ...] = ()
    """The packages whose versions the sidecar records."""
    labels: LabelRule = "index"
    """What a class number means where the model has no names."""
    mixes_sizes: bool = False
    """Whether images of different sizes can share a batch without changing each other's output."""
    knows_task: bool = True
    """False if only the output shows whether there are masks or keypoints."""
    splits_stuff: ClassVar[bool] = False
    """Whether the model may split a stuff class into several segments, where the ground truth has one."""
    runs_on_mps: ClassVar[bool] = True
    """Whether Apple's GPU is used by default."""
    fetches: ClassVar[bool] = False
    """Whether the framework finds and downloads data sets."""

    def __init__(self, options: InferenceOptions) -> None:
        self.options = options
        self.task = "detect"
        self.outputs: tuple[IouType, ...] = ("bbox",)
        self.names: Mapping[int, str] | None = None
        self.renumbered: Mapping[int | str, int] = {}
        self.device: Any = None
        self.follows_own_rules = (options.rules or "").partition("@")[0].lower() == self.name
        self.conf: float = CONF if options.conf is None else options.conf
        self.max_det: int = options.max_det or MAX_DET
        self.nms_iou: float | None = None
        """None if the model has no NMS that can be set."""
        self.imgsz: tuple[int, ...] = options.sides
        self.batch = options.batch
        self.inverse_depth: tuple[bool, ...] = (False,)
        """Whether the depth is relative and inverse.

        If the model does not say, this has both values, the likelier first.
        """
        self.reduces_labels = False
        """Whether it was trained on masks whose 0 was ignored, and whose other values were lowered by 1."""
        self.inverted_boxes = False
        self.built_in: dict[str, Any] | None = None
        """The settings of the NMS that is built into an export, with None for those that cannot be read."""

    @abstractmethod
    def load(self, model: Any, config: PathLike | None) -> None:
        """Load the model, which is a path, a name, or the framework's own object."""

    def set_true_classes(self, names: Sequence[str], class_map: Mapping[Any, Any]) -> None:  # noqa: B027
        """Receive the ground truth's class names before the first image. A zero-shot model uses them as prompts."""

    def prepare(self, pixels: Pixels, path: Path, frame_hw: tuple[int, int] | None) -> Any:
        """Make one image ready for the network. This runs in other threads, ahead of `predict`."""
        return pixels

    @abstractmethod
    def predict(self, prepared: list[Any]) -> list[Any]:
        """Return each image's output in its own pixels, as an `Output` or in the form that its layout expects."""

    def batches(self, pictures: Sequence[Picture]) -> list[Batch]:
        """Batch only images of the same size, so that none is padded, unless the adapter `mixes_sizes`."""
        alike = defaultdict(list)
        for image, picture in enumerate(pictures):
            alike[None if self.mixes_sizes or self.batch == 1 else picture.likely_size()].append(image)
        return sorted(Batch(part) for images in alike.values() for part in chunks(images, self.batch))

    def find_data(self, name: str) -> Path:
        """Return the YAML file of a data set that the framework knows by name."""
        raise NotImplementedError

    def fetch_data(self, file: Path, *, download: bool) -> Path:
        """Return the data set's root. `download` also runs a script, if that is what the file holds."""
        raise NotImplementedError

    def choose_task(self, own: str, others: Collection[str] = ()) -> None:
        """Choose the model's `own` task, or the one that the user asked for if it is among the `others` it can do."""
        asked = self.options.task
        can = dict.fromkeys([own, *others, *(["detect"] if own in OUTPUTS else [])])
        if asked is not None and asked not in can:
            raise OptionError(
                f"The task is {asked}, but the model can only do {' or '.join(can)}. Leave out {flag('task')}."
            )
        self.task = asked or own
        self.outputs = OUTPUTS.get(self.task, ())

    def choose_device(self, own: Any = None) -> None:
        """Choose the device, or the CPU if the GPU is missing. `own` is where a model object already is."""
        import torch

        gpus, apple = torch.cuda.device_count(), torch.backends.mps.is_available()
        asked = str(own or "auto" if self.options.device is None else self.options.device).strip().lower()
        if asked in ("auto", "", "none"):
            asked = "cuda" if gpus else "mps" if apple and self.runs_on_mps else "cpu"
        asked = "cuda:0" if asked == "cuda" else f"cuda:{asked}" if asked.isdigit() else asked
        try:
            device = torch.device(asked)
        except RuntimeError:
            raise OptionError(f"device is {self.options.device!r}; give a device such as cpu, 0 or cuda:0.") from None
        absent = (device.type == "cuda" and device.index >= gpus) or (device.type == "mps" and not apple)
        self.device = torch.device("cpu") if absent else device

    @property
    def added_nms(self) -> float | None:
        """The IoU threshold of the NMS that `iou` adds to a model without one, or None if no NMS is added."""
        return self.options.iou if self.nms_iou is None and not self.follows_own_rules else None

    @property
    def autocasts(self) -> bool:
        return self.options.half and getattr(self.device, "type", None) == "cuda"

    @contextmanager
    def running(self) -> Iterator[None]:
        """Set up the context in which the network runs. Compiled operators, such as mmcv's, use the current GPU."""
        import torch

        with ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
            if self.autocasts:
                stack.enter_context(torch.autocast(self.device.type, getattr(torch, self.options.amp_dtype)))
            yield

    def settings(self) -> dict[str, Any]:
        """Return the settings that were used, in the form that the sidecar records."""
        used: dict[str, Any] = {"imgsz": max(self.imgsz, default=None), "device": self.device and str(self.device)}
        if self.task in OUTPUTS:
            iou = self.added_nms if self.nms_iou is None else self.nms_iou
            used |= {"conf": self.conf, "nms_iou": iou, "max_det": self.max_det, "slice": 0, "boxes_from": "head"}
            used |= self._as_exported(used)
        used = check_settings(used) | {"scored_on": "images", "batch": int(self.batch), "batch_padding": False}
        if len(set(self.imgsz)) > 1:
            used["input_size"] = "x".join(map(str, self.imgsz))
        if self.autocasts:
            used["amp_dtype"] = self.options.amp_dtype
        return used

    def _as_exported(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Combine the thresholds built into an export with those applied afterwards. The stricter one wins."""
        stricter = {"conf": max, "nms_iou": min, "max_det": min}
        return {
            name: inside if inside is None or asked[name] is None else stricter[name](inside, asked[name])
            for name, inside in (self.built_in or {}).items()
        }

    def findings(self) -> list[Finding]:
        found, asked = [], str(self.options.device).strip().lower()
        if asked not in ("cpu", "auto", "none", "") and str(self.device) == "cpu":
            message = f"The device {self.options.device!r} is not available, so the model ran on the CPU."
            found.append(Finding("device-unavailable", message, {"device": "cpu"}))
        if self.built_in and ((inside := self.built_in["conf"]) is None or inside > max(self.conf, HIGHEST_USUAL_CONF)):
            conf = "its own conf (0.25 by default)" if inside is None else f"a conf of {inside:g}"
            message = (
                f"The model was exported with built-in NMS, which has {conf}. That cuts off the end of the "
                "precision-recall curve and lowers mAP. To measure the full mAP, export the model without nms, or with "
                "conf=0.001."
            )
            found.append(Finding("display-threshold", message))
        if self.inverted_boxes:
            message = (
                "The model predicted boxes with a negative width or height. They were saved as empty boxes, which "
                "match nothing."
            )
            found.append(Finding("inverted-boxes", message))
        if self.options.half and not self.autocasts:
            message = (
                "half applies only when val itself runs the network on a CUDA GPU, so this model ran at its usual "
                "precision."
            )
            found.append(Finding("half-unused", message, {"half": False}))
        return found

    def use_own_defaults(self, conf: float, max_det: int) -> None:
        """Use the model's own `conf` and `max_det` as the defaults if the rules are those of its framework."""
        if self.follows_own_rules:
            self.conf = conf if self.options.conf is None else self.conf
            self.max_det = self.options.max_det or max_det

    def set_thresholds(self, network: Any, *spellings: tuple[str, str, str]) -> None:
        """Set the score threshold, NMS threshold and detection limit in each module that has these attributes."""
        for module in network.modules():
            for score, nms, cap in (names for names in spellings if all(hasattr(module, name) for name in names)):
                self.use_own_defaults(getattr(module, score), getattr(module, cap))
                self.nms_iou = getattr(module, nms) if self.options.iou is None else self.options.iou
                for name, value in ((score, self.conf), (nms, self.nms_iou), (cap, self.max_det)):
                    setattr(module, name, value)


def chunks(images: list[int], size: int) -> list[list[int]]:
    return [images[start : start + size] for start in range(0, len(images), size)]


def in_float32(value: Any, rows: slice = slice(None)) -> Any:
    """Select these rows of every tensor in an output, as float32. Half precision would round the boxes."""
    if isinstance(value, dict):
        items = {key: in_float32(each, rows) for key, each in value.items()}
        return type(value)(**items) if is_dataclass(value) else items
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(in_float32(each, rows) for each in value)
    if not hasattr(value, "is_floating_point") or not value.ndim:
        return value
    return value[rows].float() if value.is_floating_point() else value[rows]


def numbered(names: Any) -> dict[int, str] | None:
    """Take class names as a list, or by number."""
    pairs = names.items() if isinstance(names, Mapping) else enumerate(() if names is None else names)
    return {int(number): str(name) for number, name in pairs} or None
