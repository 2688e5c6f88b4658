"""A package of its own, since mmsegmentation installs another by the name `tests`, which would win."""
