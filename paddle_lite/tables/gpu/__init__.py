"""Tables on an NVIDIA GPU."""
