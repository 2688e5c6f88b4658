"""Find the ground truth's images and classes for those that predictions name. Written once, for every format."""
