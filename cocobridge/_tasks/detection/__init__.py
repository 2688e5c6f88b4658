"""The detection task, with its benchmarks, its checks and its analyses of a scored run."""
