"""The sample project as a git repository with its own production, and a story told on it."""
