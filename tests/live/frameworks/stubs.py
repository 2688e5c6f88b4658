"""All that is switched off or replaced so that the frameworks run on a CPU without calling home."""

import importlib.machinery
import os
import sys
import tempfile
import types

SETTINGS = tempfile.TemporaryDirectory()


def stay_offline():
    """Must run before the frameworks are imported. The user's own Ultralytics settings are left alone."""
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_CONFIG_DIR=SETTINGS.name,
        HF_HUB_DISABLE_TELEMETRY="1",
    )


def quieten_ultralytics():
    """No analytics, and no download of a font whenever a data set is opened."""
    import ultralytics.data.utils

    ultralytics.settings.update(sync=False, tensorboard=False)
    ultralytics.data.utils.check_font = lambda *_: None


def quieten_detectron2():
    """Its file layer logs usage events, and prints a traceback when it finds nowhere to send them."""
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)


def replace_mmcv_operators():
    """mmdet imports compiled operators that mmcv-lite lacks. Evaluation calls none of them."""

    def missing(*_, **__):
        raise NotImplementedError("mmcv-lite has no compiled operators")

    def attribute(name):
        if name.startswith("__"):
            raise AttributeError(name)
        return missing

    module = types.ModuleType("mmcv._ext")
    module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, loader=None)
    module.__getattr__ = attribute
    sys.modules[module.__name__] = module
