"""What an index shows while writes are held back."""
