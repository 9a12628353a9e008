"""Lag as a pure model: the write log, what each view sees of it, and the merge that rebuilds a page."""
