"""Where numbers disagree, and why."""
