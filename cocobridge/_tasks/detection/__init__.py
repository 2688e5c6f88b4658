"""Detection: its task, its benchmarks and checks, and all that is read off a scored run."""
