"""One matcher and one set of curves, steered by `Rules`. No I/O."""
