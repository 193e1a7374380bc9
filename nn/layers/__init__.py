"""The layers, as functions and as modules."""
