"""Check saved results, which hold only ids, against the numbering and the images that their sidecar records."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools
from cocobridge._core.columns import GroundTruth, Key
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.ground_truth import index_by_id


class Recorded(NamedTuple):
    """What the sidecar beside the predictions records."""

    predictions: Any
    ground_truth: str | None
    same_numbering: bool
    image_ids: list[Key] | None
    """The ids of the images that were run, or None if all were."""

    def covered(self, gt: GroundTruth, seen: Bools) -> Bools:
        """Mark the images that were run. `seen` marks those that the results mention."""
        if self.image_ids is None or not self.same_numbering:
            return seen
        index, covered = index_by_id(gt.images.ids), seen.copy()
        covered[np.array([index[key] for key in self.image_ids if key in index], dtype=np.int64)] = True
        return covered

    def check(self, gt: GroundTruth, options: InputOptions) -> Iterator[Finding]:
        if not self.same_numbering:
            message = (
                f"{self.predictions} was saved for {self.ground_truth or 'a ground truth'}, whose image ids or class "
                f"ids differ from those of {gt.source}. Score it against that ground truth, or convert the framework's "
                "output again for this one."
            )
            yield Finding("other-numbering", message)
        elif self.image_ids is not None and len(self.image_ids) < len(gt.images) and options.images != "predicted":
            message = (
                f"{self.predictions} was saved for {len(self.image_ids):,} of the {len(gt.images):,} images, and the "
                f"objects in the others would count as missed. Pass {flag(images='predicted')} to score it on its own "
                "images."
            )
            yield Finding("partial-run", message, {"images": "predicted"})
