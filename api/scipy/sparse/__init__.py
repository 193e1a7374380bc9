"""`scipy.sparse` for tensors."""

from tapegrad.autograd.scipy.sparse.construction import (
    block_array,
    block_diag,
    bmat,
    diags,
    diags_array,
    eye,
    eye_array,
    hstack,
    identity,
    kron,
    tril,
    triu,
    vstack,
)
from tapegrad.autograd.scipy.sparse.sparse_array import (
    SparseArray,
    coo_array,
    coo_matrix,
    csc_array,
    csc_matrix,
    csr_array,
    csr_matrix,
    issparse,
)
from tapegrad.scipy.sparse import linalg

__all__ = [
    "SparseArray",
    "block_array",
    "block_diag",
    "bmat",
    "coo_array",
    "coo_matrix",
    "csc_array",
    "csc_matrix",
    "csr_array",
    "csr_matrix",
    "diags",
    "diags_array",
    "eye",
    "eye_array",
    "hstack",
    "identity",
    "issparse",
    "kron",
    "linalg",
    "tril",
    "triu",
    "vstack",
]
