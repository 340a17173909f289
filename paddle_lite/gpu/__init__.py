"""Turns Python functions into CUDA kernels. docs/contributing/gpu.md says how to write and check them."""
