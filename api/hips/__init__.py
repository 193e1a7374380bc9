"""What programs for HIPS autograd import, so that they run with only their imports changed."""

from tapegrad.autograd.interop.hips.hips_descents import adam, flatten_func, rmsprop, sgd
from tapegrad.autograd.interop.hips.hips_functions import convolve, fixed_point, logsumexp
from tapegrad.autograd.interop.hips.hips_operators import (
    check_grads,
    defvjp,
    elementwise_grad,
    grad,
    hessian,
    hessian_vector_product,
    jacobian,
    make_jvp,
    make_vjp,
    primitive,
    value_and_grad,
)
from tapegrad.autograd.transforms.raveling import ravel_pytree as flatten

__all__ = [
    "adam", "check_grads", "convolve", "defvjp", "elementwise_grad", "fixed_point", "flatten", "flatten_func", "grad",
    "hessian", "hessian_vector_product", "jacobian", "logsumexp", "make_jvp", "make_vjp", "primitive", "rmsprop", "sgd",
    "value_and_grad",
]  # fmt: skip
