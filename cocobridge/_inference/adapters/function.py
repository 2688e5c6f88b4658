"""Any Python callable. It gets one Pillow image, and returns what `evaluate` takes live for one image."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, is_path
from cocobridge._core.shapes.boxes import to_xywh
from cocobridge._inference.adapters.base import Adapter, numbered
from cocobridge._inference.options import OUTPUTS
from cocobridge._inference.pictures import Pixels
from cocobridge._io.detections import read_predictions
from cocobridge._io.raw import Predictions


class Function(Adapter):
    name = "callable"
    folder: str | None = None

    def load(self, model: Any, config: Any) -> None:
        """Load the function and read its `task` and `names`. Without a task, its output decides what is scored."""
        if is_path(model):
            home, _, name = str(model).rpartition(":")
            self.folder = str(Path(home).resolve().parent if home.endswith(".py") else Path.cwd())
            with self._importing():
                model = runpy.run_path(home)[name] if home.endswith(".py") else getattr(import_module(home), name)
        self.function, self.names = model, numbered(getattr(model, "names", None))
        self.batch, self.imgsz = 1, ()
        task = self.options.task or getattr(model, "task", None)
        self.choose_task(task or "detect")
        self.knows_task = task is not None

    @contextmanager
    def _importing(self) -> Iterator[None]:
        """Let the function import modules beside its file, or in the working directory if it was given as a module."""
        if self.folder is not None:
            sys.path.insert(0, self.folder)
        try:
            yield
        finally:
            if self.folder in sys.path:
                sys.path.remove(self.folder)

    def prepare(self, pixels: Pixels, path: Path, frame_hw: Any) -> Any:
        image: Any = Image.fromarray(pixels)
        image.filename = str(path)
        return image

    def predict(self, prepared: list[Any]) -> list[Any]:
        with self._importing():
            found = [self.function(image) for image in prepared]
        if self.task not in OUTPUTS:
            return found
        try:
            return [_read(each, InputOptions(iou_type="obb" if self.task == "obb" else None)) for each in found]
        except InputError as error:
            raise InputError(
                f"{error} Return a dict of `boxes` (x1, y1, x2, y2), `scores` and `labels`, or a framework's own "
                f"result. If the function is for another task, pass {flag('task')}."
            ) from error

    def findings(self) -> list[Finding]:
        given = [name for name in ("imgsz", "device") if getattr(self.options, name) is not None]
        message = f"A Python function receives only the image, so {' and '.join(given)} had no effect."
        return super().findings() + ([Finding("option-unused", message, dict.fromkeys(given))] if given else [])


def _read(output: Any, options: InputOptions) -> Predictions | None:
    if isinstance(output, list | tuple) and not output:
        return None
    found = read_predictions([output], options)
    boxes = found.boxes
    if boxes is not None and boxes.shape[1] == 4 and (to_xywh(boxes, found.box_format)[:, 2:] < 0).any():
        raise InputError("one of its boxes has a negative width or height.")
    return found
