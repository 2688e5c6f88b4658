"""The choice of a score threshold."""
