"""One module per format of ground truth, each with `recognises(source)` and `read(source, options)`."""
