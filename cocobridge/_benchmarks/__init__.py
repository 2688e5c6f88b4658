"""The ways of scoring."""
