"""The data that every other package shares: columns, options, limits, errors and warnings."""
