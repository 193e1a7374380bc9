"""Functions that take a function, or a recorded result, and give its derivatives."""
