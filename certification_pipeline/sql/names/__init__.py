"""Name resolution: what each name in a statement stands for, and where each value comes from."""
