"""Layers, costs and evaluators."""
