"""PyTorch's spellings. `torch_spellings.py` is the table of them all, and the other files define its entries."""
