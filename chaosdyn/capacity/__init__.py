"""What a call costs, and when a table or index runs out."""
