"""The path from a reader's chunks to batches: pools, mixing and the cache."""
