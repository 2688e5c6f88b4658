"""Running a model over images, through SAHI's wrappers. SAHI and the frameworks are imported only when needed."""
