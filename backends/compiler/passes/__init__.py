"""The steps from a graph of nodes to an ordered list of kernels."""
