"""Where an image processor of transformers puts the image in the network's input.

Most of its `post_process_*` methods stretch the whole input back over the image, whatever was padded or cropped.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

import torch
from PIL import Image

_MAPS = ("pred_masks", "masks_queries_logits", "predicted_depth", "logits")
"""The outputs that may be maps over the input. The first that a model has is used, since `logits` can be per query."""


class Frame(NamedTuple):
    image_hw: tuple[int, int]
    input_hw: tuple[int, int]
    filled_hw: tuple[int, int]
    """The part of the input that the image fills."""
    corner_yx: tuple[int, int] = (0, 0)

    @property
    def padded_hw(self) -> tuple[float, ...]:
        """The size of the whole input, in the image's pixels."""
        sides = zip(self.image_hw, self.input_hw, self.filled_hw, strict=True)
        return tuple(side * whole / filled for side, whole, filled in sides)


def with_size(processor: Any, asked: tuple[int, ...], task: str) -> tuple[Any, tuple[int, ...]]:
    """Return a copy of the processor that shows the model what the task needs at the size asked for, and that size.

    One number is the shortest edge, where the processor goes by that, and the longest keeps its ratio to it.
    """
    processor = _showing_all(copy(processor), task)
    own = {name: _sides(processor, name) for name in ("size", "crop_size", "pad_size")}
    final = own["crop_size" if getattr(processor, "do_center_crop", False) else "size"]
    before = (final["shortest_edge"],) if "shortest_edge" in final else tuple(final.values())
    if not asked or not before:
        return processor, before
    for name, sides in own.items():
        if len(asked) == 2 and "longest_edge" in sides:
            _set_sides(processor, name, {"height": asked[0], "width": asked[1]})
        elif sides:
            at = {key: -1 if "width" in key else 0 for key in sides}
            _set_sides(processor, name, {key: round(sides[key] * asked[n] / before[n]) for key, n in at.items()})
    return processor, asked


def _showing_all(processor: Any, task: str) -> Any:
    """Turn off centre cropping except for classifiers, and EoMT's splitting except for semantic segmentation."""
    if task != "classify" and getattr(processor, "do_center_crop", False):
        processor.do_center_crop = False
        if "height" in _sides(processor, "size"):  # The network may accept only the size of the crop.
            _set_sides(processor, "size", _sides(processor, "crop_size"))
    if task != "semantic" and getattr(processor, "do_split_image", False):
        processor.do_split_image, processor.do_pad = False, True
        side = _sides(processor, "size")["shortest_edge"]
        _set_sides(processor, "size", {"shortest_edge": side, "longest_edge": side})
    return processor


def _sides(processor: Any, name: str) -> dict[str, int]:
    return {key: side for key, side in dict(getattr(processor, name, None) or {}).items() if side}


def _set_sides(processor: Any, name: str, sides: Mapping[str, int]) -> None:
    setattr(processor, name, type(getattr(processor, name))(**sides))


def frame_of(processor: Any, image: Image.Image, inputs: Mapping[str, Any]) -> Frame:
    """Find where the image lies in the input. OWLv2 and ZoeDepth undo their own padding, so it is not counted here."""
    height, width = filled = inputs["pixel_values"].shape[-2:]
    is_centred = hasattr(processor, "pad_image") and hasattr(processor, "size_divisor")  # DPT pads on both sides.
    if "pixel_mask" in inputs:
        filled = [int(inputs["pixel_mask"][0].any(dim=axis).sum()) for axis in (1, 0)]
    elif getattr(processor, "do_pad", False) and (is_centred or hasattr(processor, "unpad_image")):
        filled = processor(images=image, do_pad=False, return_tensors="pt")["pixel_values"].shape[-2:]
    corner = ((height - filled[0]) // 2, (width - filled[1]) // 2) if is_centred else (0, 0)
    return Frame((image.height, image.width), (height, width), (filled[0], filled[1]), corner)


def without_padding(raw: Any, frame: Frame) -> Any:
    """Cut one image's maps down to the image. They are first brought to the input's size, to cut at whole pixels."""
    if frame.filled_hw != frame.input_hw:
        name = next(name for name in _MAPS if name in raw)
        (top, left), (height, width), maps = frame.corner_yx, frame.filled_hw, raw[name]
        whole = torch.nn.functional.interpolate(maps.reshape(1, -1, *maps.shape[-2:]), frame.input_hw, mode="bilinear")
        raw[name] = whole[..., top : top + height, left : left + width].reshape(*maps.shape[:-2], height, width)
    return raw
