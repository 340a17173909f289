"""Layers, costs and evaluators, and the network that runs them."""

from paddle_lite.nn import layers as layers  # The built-in types are declared before any user's.
