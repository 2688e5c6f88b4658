"""Runs set against each other."""
