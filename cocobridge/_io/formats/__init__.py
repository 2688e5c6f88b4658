"""One module per format, with `recognises` and `read`, or with a `Reader` for each side if it has both."""
