"""Scripted faults, one to a file."""
