"""One module per format that has both ground truth and predictions, with a `Reader` for each."""
