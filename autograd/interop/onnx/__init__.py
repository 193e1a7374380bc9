"""From a traced function to an ONNX file. `nn/exporting.py` has the public function, which takes these steps.

`frozen_trace.py` traces the function with some lengths unknown. `free_axes.py` chooses those, and `size_cases.py` finds
out for which of their values a trace holds. `translator.py` turns its equations into ONNX's nodes, by the `rules/`,
and `protobuf.py` writes them down.
"""
