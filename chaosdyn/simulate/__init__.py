"""Will this key design survive this load? The capacity model on a virtual clock, with no backend."""
