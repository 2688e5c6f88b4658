"""Compare two sets of detections with each other, without ground truth."""
