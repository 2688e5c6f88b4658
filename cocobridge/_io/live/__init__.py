"""What a model or a training loop holds in memory."""
