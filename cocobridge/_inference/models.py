"""Tell which framework a model is from, and load it into that framework's adapter."""

import mmap
import os
import re
import sys
import zipfile
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError, excerpt
from cocobridge._core.options import PathLike, is_path
from cocobridge._inference.adapters.base import Adapter, numbered
from cocobridge._inference.options import InferenceOptions
from cocobridge._io.files.folders import is_file

_ADAPTERS = {
    "ultralytics": "ultralytics:Ultralytics",
    "libreyolo": "libreyolo:LibreYolo",
    "detectron2": "detectron2:Detectron2",
    "mmdet": "mmdet:MMDetection",
    "torchvision": "torchvision:Torchvision",
    "huggingface": "huggingface:HuggingFace",
    "callable": "function:Function",
}
_PACKAGES = {kind: "transformers" if kind == "huggingface" else kind for kind in _ADAPTERS if kind != "callable"}
_ALIASES = {"rtdetr": "ultralytics", "transformers": "huggingface"}

_ULTRALYTICS_SUFFIXES = (".pt", ".yaml", ".yml", ".onnx", ".engine", ".torchscript", ".tflite", ".mlpackage")
_FILE_SUFFIXES = (*_ULTRALYTICS_SUFFIXES, ".pth", ".pkl", ".safetensors", ".bin", ".ckpt")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FUNCTION = re.compile(r"(.+\.py|[A-Za-z_][\w.]+):[A-Za-z_]\w*")
_RELEASED = re.compile(r"(yolo|rtdetr|libre)[\w.-]*|[a-z][a-z\d_]*(-[a-z\d]+)+", re.I)
"""Names that Ultralytics and LibreYOLO find or download themselves, such as yolo11n.pt and dfine-n."""
_OF_ULTRALYTICS = re.compile(r"yolo(v\d+|\d\d)[a-z].*|yoloe-.+", re.I)
"""Such as yolo11n and yolov8s-seg. In LibreYOLO's names, a hyphen comes before the size, as in yolo9-t."""

MODEL_FAILURES = (Exception, SystemExit)
"""What a failing model can raise. `SystemExit` is included so that its exit code is not mistaken for ours."""


def open_model(model: Any, model_type: str | None, config: PathLike | None, options: InferenceOptions) -> Adapter:
    wrapper = model if hasattr(model, "convert_original_predictions") else None
    if wrapper is not None:
        model, kind, options = _unwrap(wrapper, options)
    elif is_path(model):
        check_found(model, config)
        kind = model_type or guess_model_type(model, config)
    else:
        kind = model_type or _type_of_live(model)
    kind = _ALIASES.get(kind, kind)
    if is_path(model) and _RELEASED.fullmatch(str(model)) and not Path(model).exists():
        print(f"There is no local file {model}, so {kind} will look for it or download it.", file=sys.stderr)
    adapter = _load(kind, model, config, options, by_sahi=model is wrapper or kind not in _ADAPTERS)
    if wrapper is not None and model is not wrapper:
        adapter.renumbered = {int(old): new for old, new in (wrapper.category_remapping or {}).items()}
        if kind != "torchvision":  # SAHI gives all its models COCO's names.
            adapter.names = numbered(wrapper.category_mapping) or adapter.names
    if options.slice is not None and not hasattr(adapter, "wrapper"):
        return _load(kind, adapter, None, options, by_sahi=True)
    return adapter


def _load(kind: str, model: Any, config: PathLike | None, options: InferenceOptions, *, by_sahi: bool) -> Adapter:
    if by_sahi and find_spec("sahi") is None:
        needs = (
            f"{flag('slice')}"
            if isinstance(model, Adapter)
            else f"cocobridge does not run the model type {kind!r} itself, so it"
        )
        raise InputError(f'{needs} needs SAHI, which is not installed. In a clone of cocobridge: pip install ".[sahi]"')
    called = model if is_path(model) else "The model"
    try:
        home = "sahi:Sahi" if by_sahi else _ADAPTERS[kind]
        adapter: Adapter = resolve_name(f"cocobridge._inference.adapters.{home}")(options)
        adapter.name = kind
        adapter.load(model, config)
    except InputError:
        raise
    except ImportError as error:
        package, message = _PACKAGES.get(kind, kind), f"{called} needs a package that is missing: {reason(error)}."
        if kind == "detectron2" and not find_spec(package):
            message += " Install Detectron2 by following its installation guide."
        elif kind != "callable" and package.isidentifier() and not find_spec(package):
            message += f" Install it: pip install {package}"
        raise InputError(message) from error
    except MODEL_FAILURES as error:
        raise InputError(
            f"{called} cannot be loaded as a model of type {kind}: {reason(error)}. If it is from another framework, "
            f"pass {flag('model_type')}."
        ) from error
    return adapter


def _unwrap(wrapper: Any, options: InferenceOptions) -> tuple[Any, str, InferenceOptions]:
    """Unwrap SAHI's model, with its device and size, if cocobridge has its own adapter for that framework."""
    home, _, kind = type(wrapper).__module__.rpartition(".")
    if home != "sahi.models" or _ALIASES.get(kind, kind) not in _PACKAGES or getattr(wrapper, "text_labels", None):
        return wrapper, kind, options
    device = str(wrapper.device) if options.device is None else options.device
    options = replace(options, device=device, imgsz=options.imgsz or wrapper.image_size)
    return (wrapper.model, wrapper.processor) if kind == "huggingface" else wrapper.model, kind, options


def _type_of_live(model: Any) -> str:
    first = model[0] if isinstance(model, tuple) and len(model) == 2 else model
    homes = {each.__module__.partition(".")[0] for each in type(first).__mro__}
    if kind := next((kind for kind, package in _PACKAGES.items() if package in homes), None):
        return kind
    if not callable(model):
        raise InputError(f"The model is a {type(model).__name__}. Give a path, a framework's model, or a callable.")
    return "callable"


def guess_model_type(model: PathLike, config: PathLike | None) -> str:
    path = Path(model)
    name, suffix = path.name.lower(), path.suffix.lower()
    if _FUNCTION.fullmatch(str(model)):
        return "callable"
    if config is not None and (kind := Path(config).suffix.lower()) in (".py", ".yaml", ".yml"):
        return "mmdet" if kind == ".py" else "detectron2"
    if (path / "config.json").is_file() or (not path.exists() and _is_hub_id(model)):
        return "huggingface"
    if suffix in _ULTRALYTICS_SUFFIXES or name.endswith("_model"):
        return "libreyolo" if name.startswith("libre") or _is_of_libreyolo(path) else "ultralytics"
    if not path.exists() and _RELEASED.fullmatch(str(model)):
        return "ultralytics" if _OF_ULTRALYTICS.fullmatch(name) else "libreyolo"
    raise InputError(
        f"{model}: the name does not show which framework the model is from. Pass {flag('config')} with Detectron2's "
        f".yaml or MMDetection's .py file, or pass {flag('model_type')} with {', '.join(_PACKAGES)} or another type "
        "that SAHI supports."
    )


def _is_of_libreyolo(path: Path) -> bool:
    """Tell LibreYOLO's `best.pt` and `best.onnx` from those of Ultralytics, by the model family that they name."""
    if zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:  # Loading reports a damaged file.
            about = (name for name in archive.namelist() if name.endswith(("/data.pkl", "/libreyolo_metadata.json")))
            return any(b"model_family" in archive.read(name) for name in about)
    if path.suffix.lower() != ".onnx" or not is_file(path) or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"model_family") >= 0


def check_found(model: PathLike, config: PathLike | None) -> None:
    """Report a mistyped path before a framework starts to look for it on the network."""
    named = _is_hub_id(model) or bool(_RELEASED.fullmatch(str(model)))
    if function := _FUNCTION.fullmatch(str(model)):
        named = not function[1].endswith(".py") or is_file(function[1])
    if not named and not os.path.exists(model):  # noqa: PTH110
        raise InputNotFoundError(
            f"{model}: no such file or folder, and it is not a Hugging Face id such as 'owner/name'."
        )
    if config is not None and not is_file(config):
        raise InputNotFoundError(f"{config}: no such file.")


def reason(error: BaseException) -> str:
    """Quote a framework's error on one line. SAHI passes the real one as the last argument of its own."""
    if isinstance(error, SystemExit):
        return f"it called sys.exit({'' if error.code is None else excerpt(error.code)})"
    if error.args and isinstance(error.args[-1], BaseException):
        error = error.args[-1]
    text = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
    return text if len(text) <= 300 else text[:297] + "..."


def _is_hub_id(model: PathLike) -> bool:
    """Say whether this is 'owner/name', where 'owner' is not a local folder and 'name' is not a weights file."""
    name = str(model)
    return (
        bool(_HUB_ID.fullmatch(name)) and not name.lower().endswith(_FILE_SUFFIXES) and not Path(name).parent.is_dir()
    )
