"""The layers' device operations on an NVIDIA GPU, and their kernels."""
