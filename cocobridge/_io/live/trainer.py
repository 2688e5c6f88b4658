"""What Hugging Face's `Trainer` hands to its hooks for metrics."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from cocobridge._core.errors import InputError


def post_processed(processor: Any, outputs: Any, labels: Sequence[Mapping[str, Any]]) -> Any:
    """Return every detection of a batch, in the pixels of the original images.

    The trainer has dropped the names of the outputs. The logits are the first with three axes, and the boxes follow.
    """
    tensors = [each for each in outputs if getattr(each, "ndim", 0) == 3] if isinstance(outputs, tuple | list) else []
    if len(tensors) < 2 or tensors[1].shape != (*tensors[0].shape[:2], 4):
        raise InputError(
            "The model's outputs hold no logits with boxes after them. Call update() from a loop of your own."
        )
    if not all(isinstance(label, Mapping) and "orig_size" in label for label in labels):
        raise InputError(
            "The labels lack 'orig_size'. Keep all that the image processor returns in a batch's 'labels'."
        )
    sizes = [label["orig_size"].tolist() for label in labels]
    named = SimpleNamespace(logits=tensors[0], pred_boxes=tensors[1])
    return processor.post_process_object_detection(named, threshold=0, target_sizes=sizes)
