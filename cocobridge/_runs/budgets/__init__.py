"""Training budgets, read from each framework's own records. Nothing in those files is ever executed."""
