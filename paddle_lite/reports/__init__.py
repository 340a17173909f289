"""`check`, `inspect` and `plot`."""
