"""A first policy, the way to a first certificate, and a test of the set-up."""
