"""Whether scores can be read as probabilities, and a map that makes them so."""
