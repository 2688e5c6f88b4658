"""The matcher and the precision-recall curves, which are both configured by `Rules`. It does no I/O."""
