"""Python providers, and the `paddle.*` modules that they import."""
