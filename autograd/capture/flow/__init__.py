"""Python's loops and branches, as loops and branches of the program. Start with `looping` and `branching`."""
