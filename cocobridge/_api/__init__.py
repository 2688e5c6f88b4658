"""The public functions that are about detections alone, or that write a page or run a model."""
