"""A model as an ONNX graph of standard operators. docs/onnx.md describes its inputs and its output."""
