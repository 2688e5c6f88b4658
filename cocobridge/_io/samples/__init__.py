"""The input of the tasks that score each sample by itself, and how its two sides are paired."""
