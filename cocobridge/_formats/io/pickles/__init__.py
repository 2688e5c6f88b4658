"""Read `.pkl` and `.pth` files as plain values and NumPy arrays, without running anything that they name."""
