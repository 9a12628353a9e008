"""The demo and its example apps."""
