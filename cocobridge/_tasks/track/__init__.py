"""Multi-object tracking: HOTA, CLEAR and the identity metrics, as TrackEval computes them."""
