"""The pycocotools face, and the other back ends."""
