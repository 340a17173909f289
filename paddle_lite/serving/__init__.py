"""Scoring with a saved model, and exporting it."""
