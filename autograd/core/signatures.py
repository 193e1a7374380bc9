"""A base class of Tensor that is empty when the program runs.

Tensor gets most of its members from the tables in `autograd/methods.py`, which editors and type checkers cannot
follow. They read `signatures.pyi` in place of this file, and find the members declared there, along with the
elementwise functions. `tools/write_stubs.py` writes it.
"""


class Signatures:
    __slots__ = ()
