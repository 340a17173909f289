"""The step, the one training loop, and their flags."""
