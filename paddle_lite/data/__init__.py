"""Readers, which turn files and providers into batches."""
