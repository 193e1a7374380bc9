"""How tensors meet NumPy, pandas, PyTorch's names and DLPack."""
