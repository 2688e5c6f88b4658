"""Two sets of detections set against each other, without ground truth."""
