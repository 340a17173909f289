"""Tables on an NVIDIA card. docs/gpu.md says how the kernels are written and checked."""
