"""The public functions, one module each: read, check, score."""
