"""What is asked of the table that people read."""
