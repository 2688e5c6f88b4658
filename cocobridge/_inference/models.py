"""Tell which framework a model is from, and load it through SAHI."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cocobridge._formats.io.folders import is_file
from cocobridge._inference.options import InferenceOptions
from cocobridge._model.errors import InputError, InputNotFoundError, OptionError
from cocobridge._model.options import PathLike

_ULTRALYTICS_SUFFIXES = (".pt", ".yaml", ".yml", ".onnx", ".engine", ".torchscript", ".tflite", ".mlpackage")
_FILE_SUFFIXES = (*_ULTRALYTICS_SUFFIXES, ".pth", ".pkl", ".safetensors", ".bin", ".ckpt")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_RELEASED = re.compile(r"(yolo|rtdetr|libre)[\w.-]*", re.I)
"""Names that Ultralytics and LibreYOLO find or download themselves."""

_PACKAGES = {"huggingface": "transformers", "rtdetr": "ultralytics"}


def guess_model_type(model: PathLike, config: PathLike | None) -> str:
    path = Path(model)
    name, suffix = path.name.lower(), path.suffix.lower()
    if config is not None and (kind := Path(config).suffix.lower()) in (".py", ".yaml", ".yml"):
        return "mmdet" if kind == ".py" else "detectron2"
    if (path / "config.json").is_file() or (not path.exists() and _is_hub_id(model)):
        return "huggingface"
    if suffix in _ULTRALYTICS_SUFFIXES or name.endswith("_model"):
        return "libreyolo" if name.startswith("libre") else "ultralytics"
    raise InputError(
        f"{model}: its framework cannot be told from its name. Pass --config with Detectron2's .yaml or MMDetection's "
        ".py, or --model-type: ultralytics, huggingface, detectron2, mmdet, torchvision, or another of SAHI's."
    )


def check_found(model: PathLike, config: PathLike | None) -> None:
    """A mistyped path is reported as one, before a framework goes looking for it on the network."""
    if not os.path.exists(model) and not _is_hub_id(model) and not _RELEASED.fullmatch(str(model)):  # noqa: PTH110
        raise InputNotFoundError(f"{model}: no such file or folder, nor a Hugging Face id such as 'owner/name'.")
    if config is not None and not is_file(config):
        raise InputNotFoundError(f"{config}: no such file.")


def package_of(model_type: str) -> str:
    return _PACKAGES.get(model_type, model_type)


def load_model(model: PathLike, model_type: str, config: PathLike | None, options: InferenceOptions) -> Any:
    """Return SAHI's `DetectionModel`."""
    if find_spec("sahi") is None:
        raise InputError('val needs SAHI, which is not installed. In a clone of cocobridge: pip install ".[sahi]"')
    from sahi.auto_model import MODEL_TYPE_TO_MODEL_CLASS_NAME, AutoDetectionModel

    if model_type not in MODEL_TYPE_TO_MODEL_CLASS_NAME:
        raise OptionError(f"--model-type is {model_type!r}; choose from {', '.join(MODEL_TYPE_TO_MODEL_CLASS_NAME)}.")
    try:
        return AutoDetectionModel.from_pretrained(
            model_type,
            model_path=os.fspath(model),
            # Given a model zoo's relative name, SAHI would load the zoo's weights in place of `model`.
            config_path=None if config is None else str(Path(config).resolve()),
            confidence_threshold=options.conf,
            image_size=None if model_type == "huggingface" else options.imgsz,  # See `resize_input`.
            device=options.device,
        )
    except ImportError as error:
        package = package_of(model_type)
        advice = f" Install it: pip install {package}" if package.isidentifier() and not find_spec(package) else ""
        advice = advice if package != "detectron2" else " Install Detectron2 as its own guide says."
        raise InputError(f"{model} needs a package that is missing: {reason(error)}.{advice}") from error
    except Exception as error:  # Every framework fails in its own way.
        raise InputError(
            f"{model} cannot be loaded as a model of type {model_type}: {reason(error)}. If it is from another "
            "framework, pass --model-type."
        ) from error


def resize_input(wrapper: Any, model_type: str, imgsz: int) -> None:
    """Give the model its input size, where SAHI does not.

    SAHI gives a Hugging Face processor no longest edge, on which DETR's fails. Here the shortest edge becomes `imgsz`
    and the longest keeps its ratio to that; a fixed height and width both become `imgsz`.
    """
    if model_type == "huggingface":
        for name in ("size", "pad_size"):
            if size := getattr(wrapper.processor, name, None):
                sides = {key: side for key, side in dict(size).items() if side}
                scaled = {key: round(side * imgsz / sides.get("shortest_edge", side)) for key, side in sides.items()}
                setattr(wrapper.processor, name, type(size)(**scaled))
    elif model_type in ("detectron2", "mmdet") and wrapper.image_size != imgsz:
        raise OptionError(f"A {model_type} model takes its size when it is loaded: pass image_size={imgsz} to SAHI.")
    else:
        wrapper.image_size = imgsz


def reason(error: BaseException) -> str:
    """Quote a framework's error on one line. SAHI passes the real one as the last argument of its own."""
    if error.args and isinstance(error.args[-1], BaseException):
        error = error.args[-1]
    text = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
    return text if len(text) <= 300 else text[:297] + "..."


def _is_hub_id(model: PathLike) -> bool:
    """Of the form 'owner/name', where 'owner' is no folder here and 'name' no file of weights."""
    name = str(model)
    return (
        bool(_HUB_ID.fullmatch(name)) and not name.lower().endswith(_FILE_SUFFIXES) and not Path(name).parent.is_dir()
    )
