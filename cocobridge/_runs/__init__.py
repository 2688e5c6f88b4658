"""What is known about a run: its sidecar and its training budget."""
