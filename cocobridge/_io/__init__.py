"""Read files and Python objects into arrays, and write those arrays back to files."""
