"""The capacity model on a virtual clock, with no backend."""
