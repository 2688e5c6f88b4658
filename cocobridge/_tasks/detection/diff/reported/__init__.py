"""Read the metrics that a framework reported."""
