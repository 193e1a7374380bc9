"""Passes from typed graph to typed graph, which make loops and branches cheaper. `pipeline.py` has their order."""
