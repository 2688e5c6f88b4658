"""torchvision: a live model, or weights with a YAML file that gives `model_name` and `num_classes`."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
import torchvision
from PIL import Image
from torchvision.transforms._presets import ImageClassification, SemanticSegmentation
from torchvision.transforms.functional import to_tensor

from cocobridge._core.options import PathLike, is_path
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.pictures import Pixels
from cocobridge._io.files.markup import load_yaml
from cocobridge._io.files.source import Source
from cocobridge._io.live.per_image import Output
from cocobridge._runs.hashes import file_hash

_CROP_SHARE = 224 / 256
_WITHOUT_EPS = [f"{each}_resnet50_fpn" for each in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")]


class Torchvision(Adapter):
    name = "torchvision"
    packages = ("torch", "torchvision")

    def load(self, model: Any, config: PathLike | None) -> None:
        self.choose_device(None if is_path(model) else next(model.parameters()).device)
        self.network = network = (_build(model, config) if is_path(model) else model).to(self.device).eval()
        if hasattr(network, "transform"):
            self._as_detector(network)
        elif ".segmentation." in type(network).__module__:
            self.choose_task("semantic")
            self.imgsz = self.imgsz or (520,)
            self.steps = SemanticSegmentation(resize_size=None)
            self.steps.resize_size = list(self.imgsz)
        else:
            self.choose_task("classify")
            self.imgsz, self.mixes_sizes = (max(self.imgsz or (224,)),), True
            self.steps = ImageClassification(crop_size=self.imgsz[0], resize_size=round(self.imgsz[0] / _CROP_SHARE))

    def _as_detector(self, network: Any) -> None:
        heads, resize = getattr(network, "roi_heads", None), network.transform
        self.choose_task(
            "segment" if heads and heads.has_mask() else "pose" if heads and heads.has_keypoint() else "detect"
        )
        self.steps, self.labels = to_tensor, "ids"
        self.set_thresholds(network, ("score_thresh", "nms_thresh", "detections_per_img"))
        if resize.fixed_size:
            self.imgsz = tuple(resize.fixed_size[::-1])
        elif self.imgsz:
            resize.min_size, resize.max_size = (min(self.imgsz),), max(self.imgsz)
        else:
            self.imgsz = (resize.min_size[-1], resize.max_size)

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        return self.steps(Image.fromarray(pixels)), pixels.shape[:2]

    def predict(self, prepared: list[Any]) -> list[Any]:
        images = [image.to(self.device) for image, _ in prepared]
        with self.running():
            found = self.network(images if self.outputs else torch.stack(images))
        if self.task == "classify":
            return list(found.float().softmax(dim=1))
        if self.task == "semantic":
            return list(torch.nn.functional.interpolate(found["out"], prepared[0][1], mode="bilinear").argmax(dim=1))
        return [
            Output(
                scores=each["scores"],
                labels=each["labels"],
                boxes_xyxy=each["boxes"],
                masks=each["masks"] > 0.5 if "masks" in each else None,
                keypoints=each.get("keypoints"),
            )
            for each in found
        ]


def _build(weights: PathLike, config: PathLike | None) -> Any:
    """Build the model with SAHI's defaults. Only SSDlite downloads a pretrained backbone, which changes its layers."""
    about = {} if config is None else load_yaml(Source(config))
    with (
        torch.serialization.safe_globals([Namespace]) if hasattr(torch.serialization, "safe_globals") else nullcontext()
    ):
        saved = torch.load(weights, map_location="cpu")  # Its training scripts save their arguments too.
    name = about.get("model_name") or getattr(saved.get("args"), "model", "fasterrcnn_resnet50_fpn")
    state = saved.get("model", saved)
    arguments: dict[str, Any] = {"weights": None}
    if "num_classes" in about:
        arguments["num_classes"] = int(about["num_classes"])
    if name not in torchvision.models.list_models(torchvision.models):
        arguments["weights_backbone"] = None
    if any(key.startswith("aux_classifier.") for key in state):
        arguments["aux_loss"] = True
    network = torchvision.models.get_model(name, **arguments)
    try:
        network.load_state_dict(state)
    except RuntimeError:
        if "ssdlite" not in name:
            raise
        network = torchvision.models.get_model(name, **arguments | {"weights_backbone": "DEFAULT"})
        network.load_state_dict(state)
    if _was_trained_without_eps(name, Path(weights)):
        for layer in (each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)):
            layer.eps = torch.finfo(torch.float32).tiny  # torch refuses an eps of 0.
    return network


def _was_trained_without_eps(name: str, weights: Path) -> bool:
    """Recognise, by their hash, the published weights that torchvision loads with a batch normalisation eps of 0."""
    if name not in _WITHOUT_EPS:
        return False
    checksum = Path(torchvision.models.get_model_weights(name).COCO_V1.url).stem.rpartition("-")[2]
    return checksum in weights.name or (file_hash(weights) or "").startswith(checksum)
