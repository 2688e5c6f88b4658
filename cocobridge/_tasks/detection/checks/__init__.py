"""Likely faults in the input, each with its evidence and its fix."""
