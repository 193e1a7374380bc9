"""The ops, by family. Each file holds the forward kernels, their rules and the public functions."""
