"""What a change does to the figures, for a terminal, a pull request and a browser."""
