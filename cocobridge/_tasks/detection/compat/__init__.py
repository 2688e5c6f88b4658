"""The drop-in replacements for pycocotools' classes, and the other back ends."""
