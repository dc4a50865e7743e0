from contextlib import nullcontext as in_use  # noqa: F401
