"""Ultralytics. Detections come from its validator's post-processing, on batches shaped as its validation has them."""

import math
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from ultralytics import RTDETR, YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils.checks import check_yaml

from cocobridge._core.options import is_path
from cocobridge._inference.adapters.base import Adapter, Batch, chunks, in_float32, numbered
from cocobridge._inference.options import OUTPUTS
from cocobridge._inference.pictures import Picture, Pixels
from cocobridge._io.live.per_image import Output


class _Framed(NamedTuple):
    pixels: Pixels
    original_hw: tuple[int, int]
    gain_yx: tuple[float, float]
    padding_xy: tuple[int, int]


class Ultralytics(Adapter):
    name = "ultralytics"
    packages = ("torch", "ultralytics")
    mixes_sizes = fetches = True

    def load(self, model: Any, config: Any) -> None:
        self.choose_device(None if is_path(model) else model.device)
        if is_path(model):
            model = (RTDETR if Path(model).name.startswith("rtdetr") else YOLO)(str(model))
        self.model = model
        self.choose_task(model.task)
        parts = model.task_map[model.task]
        predictor = parts["predictor"](overrides={"task": model.task, "device": self.device, "save": False})
        predictor.setup_model(model.model, verbose=False)
        self.network = network = predictor.model
        self.names, self.stride = numbered(network.names), int(network.stride)
        self.stretches = "RTDETR" in type(model).__name__
        self.static = getattr(network, "format", "pt") != "pt" and not getattr(network, "dynamic", False)
        own = getattr(network, "imgsz", None) or model.overrides.get("imgsz") or 640
        sides = np.ravel(own if self.static else self.imgsz or own).tolist()
        self.imgsz = tuple(math.ceil(side / self.stride) * self.stride for side in sides)
        if self.stretches:
            self.imgsz = (max(self.imgsz),)  # RT-DETR's post-processing supports only squares.
        if self.static:
            self.batch = int(getattr(network, "batch", 1))
        self.pads = self.task in OUTPUTS and len(self.imgsz) == 1 and not (self.static or self.stretches)
        if self.task in OUTPUTS:
            self._open_validator(parts["validator"])
            if ((getattr(network, "metadata", None) or {}).get("args") or {}).get("nms"):
                self.built_in = _settings_inside(Path(str(model.model)))
        else:
            self.mixes_sizes = False

    def _open_validator(self, kind: Any) -> None:
        """Set up Ultralytics' validator. `save_json` is set so that it makes masks at full resolution."""
        given = {"task": self.model.task, "imgsz": max(self.imgsz), "plots": False, "save_json": "segm" in self.outputs}
        with TemporaryDirectory() as folder:
            self.validator = validator = kind(save_dir=Path(folder), args=given)
        self.use_own_defaults(validator.args.conf, validator.args.max_det)
        iou = validator.args.iou if self.options.iou is None else self.options.iou
        validator.args.conf, validator.args.iou, validator.args.max_det = self.conf, iou, self.max_det
        skeleton = getattr(self.network, "kpt_shape", None) or [17, 3]
        validator.data, validator.device = {"val": "", "names": self.names, "kpt_shape": skeleton}, self.device
        validator.init_metrics(self.network)
        self.nms_iou = None if self.stretches or getattr(self.network, "end2end", False) else iou

    def batches(self, pictures: Any) -> list[Batch]:
        """Sort the images by aspect ratio, and pad each batch to the smallest frame that has half a stride to spare."""
        if not self.pads:
            return [Batch(batch.images, (self.imgsz[0], self.imgsz[-1])) for batch in super().batches(pictures)]
        by_path = np.array(sorted(range(len(pictures)), key=lambda image: str(pictures[image].path)), dtype=int)
        ratios = np.array([height / width for width, height in map(Picture.likely_size, pictures)])
        found = []
        for images in chunks(by_path[ratios[by_path].argsort()].tolist(), self.batch):
            shares = min(ratios[images].max(), 1), min(1 / ratios[images].min(), 1)
            height, width = (math.ceil(share * self.imgsz[0] / self.stride + 0.5) * self.stride for share in shares)
            found.append(Batch(images, (height, width)))
        return found

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        if self.task not in OUTPUTS:
            return np.ascontiguousarray(pixels[..., ::-1])
        height, width = pixels.shape[:2]
        most = np.minimum((self.imgsz[0], self.imgsz[-1]), frame_hw).tolist()
        gain = min(most[0] / height, most[1] / width)
        size = (
            most if self.stretches else [min(math.ceil(height * gain), most[0]), min(math.ceil(width * gain), most[1])]
        )
        if size != [height, width]:
            pixels = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_LINEAR)
        framed = LetterBox(frame_hw, scaleup=False)(image=pixels)
        if getattr(self.network, "channels", 3) == 1:
            framed = cv2.cvtColor(framed, cv2.COLOR_RGB2GRAY)[..., None]
        padding = (frame_hw[1] - size[1]) // 2, (frame_hw[0] - size[0]) // 2
        planes = np.ascontiguousarray(framed.transpose(2, 0, 1))
        return _Framed(planes, (height, width), (size[0] / height, size[1] / width), padding)

    def predict(self, prepared: list[Any]) -> list[Any]:
        if self.task not in OUTPUTS:
            with self.running():
                size = self.imgsz[0] if len(self.imgsz) == 1 else list(self.imgsz)
                results = self.model.predict(prepared, imgsz=size, device=self.device, verbose=False)
            field = {"classify": "probs", "semantic": "semantic_mask", "depth": "depth"}[self.task]
            return [getattr(each, field).data for each in results]
        filled = prepared + prepared[-1:] * (self.batch - len(prepared) if self.static else 0)
        images = torch.from_numpy(np.stack([each.pixels for each in filled])).to(self.device)
        with self.running():
            raw = self.network(images.float() / 255)
        # Post-process each image alone. On a batch, NMS has a time limit, after which images get no detections.
        with torch.inference_mode():
            found = (self.validator.postprocess(in_float32(raw, slice(n, n + 1)))[0] for n in range(len(prepared)))
            return [self._on_image(*each) for each in zip(found, prepared, strict=True)]

    def _on_image(self, found: dict[str, Any], image: _Framed) -> Output:
        """Map detections back onto the image. Ultralytics' validator clips boxes when saving, but not when scoring."""
        fit = {"ori_shape": image.original_hw, "imgsz": image.pixels.shape[1:], "ratio_pad": image[2:]}
        found = {key: each if key == "masks" else each.cpu() for key, each in found.items()}
        boxes, found["cls"] = found["bboxes"], found["cls"].long()
        gain, padding = boxes.new_tensor(image.gain_yx[::-1] * 2), boxes.new_tensor(image.padding_xy * 2)
        if "segm" not in self.outputs and "masks" in found:
            found = found | {"masks": found["masks"][:0]}
        whole = self.stretches or (self.follows_own_rules and boxes.shape[1] == 4)
        scaled = found if whole and "segm" not in self.outputs else self.validator.scale_preds(found, fit)
        if boxes.shape[1] == 5:
            return Output(
                scores=found["conf"], labels=found["cls"], rotated=scaled["bboxes"], angles="radians-clockwise"
            )
        points = scaled.get("keypoints") if "keypoints" in self.outputs else None
        if whole and points is not None:
            points = found["keypoints"].clone()
            points[..., :2] = (points[..., :2] - padding[:2]) / gain[:2]
        return Output(
            scores=found["conf"],
            labels=found["cls"],
            boxes_xyxy=(boxes - padding) / gain if whole else scaled["bboxes"],
            masks=scaled["masks"] if "segm" in self.outputs else None,
            keypoints=points,
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"batch_padding": self.pads}

    def find_data(self, name: str) -> Path:
        return Path(check_yaml(name))

    def fetch_data(self, file: Path, *, download: bool) -> Path:
        return Path(check_det_dataset(str(file), autodownload=download)["path"])


def _settings_inside(export: Path) -> dict[str, Any]:
    """Read the settings of an export's built-in NMS. They are not in its metadata, but an ONNX graph has them."""
    found: dict[str, Any] = dict.fromkeys(("conf", "nms_iou", "max_det"))
    if export.suffix.lower() != ".onnx" or not find_spec("onnx"):
        return found
    import onnx

    graph = onnx.load(export, load_external_data=False).graph
    constants = {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    constants |= {tensor.name: tensor for tensor in graph.initializer}
    for name, operator, place in (("conf", "Greater", 1), ("nms_iou", "NonMaxSuppression", 3)):
        inputs = {key for node in graph.node if node.op_type == operator for key in node.input[place : place + 1]}
        arrays = (onnx.numpy_helper.to_array(constants[key]) for key in inputs & constants.keys())
        values = {float(str(each.flat[0])) for each in arrays if each.size == 1 and each.dtype.kind == "f"}
        found[name] = values.pop() if len(values) == 1 else None
    return found | {"max_det": graph.output[0].type.tensor_type.shape.dim[1].dim_value or None}
