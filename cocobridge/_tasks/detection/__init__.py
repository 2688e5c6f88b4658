"""One scored run of a detector, and what is read off it."""
