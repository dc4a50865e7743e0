"""The model's data tests and unit tests."""
