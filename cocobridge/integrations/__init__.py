"""Ready-made evaluators for training loops: `torchmetrics`, `detectron2`, `mmengine` and `ultralytics`.

Each of those modules imports its own framework, and this package imports none.
"""

import lazy_loader  # type: ignore[import-untyped]

__getattr__ = lazy_loader.attach(__name__, submodules=["detectron2", "mmengine", "torchmetrics", "ultralytics"])[0]
