"""What detection adds to a comparison of runs."""
