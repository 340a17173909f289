"""A trainer's side of a cluster."""
