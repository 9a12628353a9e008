"""Checkers that judge what the app did, one to a file."""
