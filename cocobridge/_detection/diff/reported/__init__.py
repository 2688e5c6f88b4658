"""Read the figures that a framework reported."""
