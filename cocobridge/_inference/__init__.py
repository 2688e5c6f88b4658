"""Running a model over images. The frameworks, and SAHI, are imported only when needed."""
