"""The loops that are written in C. Where they were not built, NumPy and pycocotools give the same results."""

try:
    import cocobridge._core.compiled.rle as rle
    import cocobridge._core.compiled.sorting as sorting
except ImportError:
    is_built = False
else:
    is_built = True

__all__ = ["describe", "is_built", "rle", "sorting"]


def describe() -> str:
    return "compiled" if is_built else "not compiled"
