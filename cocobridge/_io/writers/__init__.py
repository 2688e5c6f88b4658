"""Ground truth written in a format that a framework reads, one module a format."""
