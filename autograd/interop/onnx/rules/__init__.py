"""The ONNX nodes for each primitive, and for the composite ops and patterns that ONNX has an operator for."""
