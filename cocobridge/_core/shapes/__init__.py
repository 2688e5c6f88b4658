"""Boxes, rotated boxes and masks as arrays, and the arithmetic on them."""
