"""One module per format of predictions, each with `recognises(source)` and `read(source, options)`."""
