"""Python's statements, expressions and protocols, run on any mixture of real values and stand-ins."""
