"""`root`, `fsolve`, `newton`, `brentq` and `fixed_point`, with SciPy's arguments.

Each takes `jit`: by default the solve is compiled if it can be, and True or False insists on one way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.recording.operands import namespace, roaming
from tapegrad.autograd.recording.weak import strong
from tapegrad.autograd.scipy.solving.compiled_solves import run_compiled
from tapegrad.autograd.scipy.solving.equations import Solved, find_each, find_fixed_point, find_in_bracket, find_root
from tapegrad.autograd.scipy.solving.outcomes import Result, as_count
from tapegrad.autograd.scipy.solving.unknowns import check_choice, check_function, check_limit, refuse
from tapegrad.backends.arrays.dtypes import FLOAT64

Function = Callable[..., Any]

published = function_of("scipy.optimize")

_XTOL = 1.49012e-8
_OPTIONS = {
    "hybr": ("xtol", "maxfev", "col_deriv"),
    "lm": ("xtol", "maxiter", "col_deriv"),
    "krylov": ("xtol", "maxiter"),
}
_CONVERGED = "The solution converged."


@dataclass(repr=False)
class OptimizeResult(Result):
    """`fun` is the residual at `x`, and has no derivatives. Under `jit` and `vmap`, the counts are tensors."""

    x: Tensor
    fun: Tensor
    method: str
    nit: int
    nfev: int
    success: bool = True
    status: int = 1
    message: str = _CONVERGED


@dataclass(repr=False)
class RootResults(Result):
    root: Tensor
    method: str
    iterations: int
    function_calls: int
    converged: bool = True
    flag: str = "converged"


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _start(caller: str, x0: ArrayLike, is_vector: bool = False) -> Tensor:
    is_number = type(x0) in (int, float)  # to convert one in the general way would take longer than a small solve
    x = roaming(wrap(namespace().full((), x0, FLOAT64))) if is_number else strong(as_float_tensor(x0))
    if not x.size:
        raise ValueError(f"{caller}: the starting point is empty; give a number for each unknown")
    return x.reshape(1) if is_vector and not x.shape else x


def _solve(
    caller: str,
    fun: Function,
    x0: ArrayLike,
    args: Any,
    method: str,
    jac: Any,
    options: Mapping[str, Any],
    jit: bool | None,
) -> Solved:
    check_function(caller, "the function", fun)
    x = _start(caller, x0, is_vector=True)
    limit = check_limit(caller, "the most iterations", options.get("maxfev") or options.get("maxiter") or 300)
    settings = method, options.get("xtol", _XTOL), limit, bool(options.get("col_deriv"))
    return run_compiled(
        jit, find_root, (fun, jac if callable(jac) else bool(jac), _as_tuple(args)), caller, x, *settings
    )


@published
def root(
    fun: Function,
    x0: ArrayLike,
    args: Any = (),
    method: str = "hybr",
    jac: Function | bool | None = None,
    tol: float | None = None,
    callback: None = None,
    options: Mapping[str, Any] | None = None,
    *,
    jit: bool | None = None,
) -> OptimizeResult:
    """Solves `fun(x, *args) == 0`, from `x0` of any shape. The result's `.x` has that shape, and has derivatives.

    "hybr" and "lm" use the Jacobian, and "krylov", for many unknowns, only products with it. If it fails, it raises.

    >>> from tapegrad.scipy.optimize import root
    >>> def crossing(radius):
    ...     return root(lambda p: [p @ p - radius**2, p[0] - p[1]], [1.0, 2.0]).x[0]
    >>> print(round(tg.grad(crossing)(3.0), 6))
    0.707107
    """
    method = check_choice("root", "method", method.lower(), tuple(_OPTIONS))
    given = dict({} if tol is None else {"xtol": tol}, **options or {})
    refuse("root", callback=callback is not None, **{f"the option {x!r}": x not in _OPTIONS[method] for x in given})
    refuse("root", **{'jac with method="krylov"': bool(jac) and method == "krylov"})
    x, value, count = _solve("root", fun, x0, args, method, jac, given, jit)
    count = as_count(count)
    return OptimizeResult(x, value, method, count, count + 1)


@published
def fsolve(
    func: Function,
    x0: ArrayLike,
    args: Any = (),
    fprime: Function | None = None,
    full_output: bool = False,
    col_deriv: bool = False,
    xtol: float = _XTOL,
    maxfev: int = 0,
    band: None = None,
    epsfcn: None = None,
    factor: float = 100,
    diag: None = None,
    *,
    jit: bool | None = None,
) -> Tensor | Any:
    """`root(func, x0, args).x`. With `full_output`, it also returns a dict with "fvec" and "nfev", 1, and a message."""
    refuse("fsolve", band=band is not None, epsfcn=epsfcn is not None, factor=factor != 100, diag=diag is not None)
    options = {"xtol": xtol, "maxfev": maxfev, "col_deriv": col_deriv}
    x, value, count = _solve("fsolve", func, x0, args, "hybr", fprime, options, jit)
    return (x, {"fvec": value, "nfev": as_count(count) + 1}, 1, _CONVERGED) if full_output else x


def _root_results(method: str, x: Tensor, count: Tensor, first_calls: int) -> RootResults:
    iterations = as_count(count)
    return RootResults(x, method, iterations, iterations + first_calls)


@published
def newton(
    func: Function,
    x0: ArrayLike,
    fprime: Function | None = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: None = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
    *,
    jit: bool | None = None,
) -> Tensor | Any:
    """Solves `func(x, *args) == 0` by Newton's method, for a number `x0`, or for each element of an array on its own.

    It needs no `fprime`, since it can differentiate the function. If it fails for any element, it raises.
    """
    check_function("newton", "func", func)
    refuse("newton", x1=x1 is not None, **{"disp=False": not disp})
    users, limit = (func, fprime, fprime2, _as_tuple(args)), check_limit("newton", "maxiter", maxiter)
    x, _, count = run_compiled(jit, find_each, users, _start("newton", x0), tol, rtol, limit)
    return (x, _root_results("halley" if fprime2 else "newton", x, count, 1)) if full_output else x


@published
def brentq(
    f: Function,
    a: ArrayLike,
    b: ArrayLike,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 2.0**-50,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
    *,
    jit: bool | None = None,
) -> Tensor | Any:
    """The number x between `a` and `b` with `f(x, *args) == 0`. The signs of `f` at the two ends must differ.

    >>> from tapegrad.scipy.optimize import brentq
    >>> def cube_root(v):
    ...     return brentq(lambda x: x**3 - v, 0, 10)
    >>> print(np.round(tg.value_and_grad(cube_root)(8.0), 6))
    [2.       0.083333]
    """
    check_function("brentq", "f", f)
    refuse("brentq", **{"disp=False": not disp})
    ends = _start("brentq", a), _start("brentq", b)
    if any(x.size != 1 or x.dtype.kind != "f" for x in ends):
        raise ValueError(
            f"brentq: a and b must be real numbers, but have shapes {ends[0].shape} and {ends[1].shape}; "
            "use tg.vmap for several equations"
        )
    numbers, limit = (x.reshape(()) if x.shape else x for x in ends), check_limit("brentq", "maxiter", maxiter)
    x, _, count = run_compiled(jit, find_in_bracket, (f, _as_tuple(args)), *numbers, xtol, rtol, limit)
    return (x, _root_results("brentq", x, count, 2)) if full_output else x


@published
def fixed_point(
    func: Function,
    x0: ArrayLike,
    args: Any = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
    *,
    jit: bool | None = None,
) -> Tensor:
    """The x with `func(x, *args) == x`, from `x0` of any shape. For many unknowns it forms no Jacobian.

    "iteration" just applies the function again and again, and "del2" speeds that up. If it fails, it raises.

    >>> from tapegrad.scipy.optimize import fixed_point
    >>> print(round(tg.grad(lambda c: fixed_point(lambda x: np.sqrt(c + x), 1.0))(2.0), 6))
    0.333333
    """
    check_function("fixed_point", "func", func)
    check_choice("fixed_point", "method", method, ("del2", "iteration"))
    users = func, tuple(args) if isinstance(args, list) else _as_tuple(args)
    limit = check_limit("fixed_point", "maxiter", maxiter)
    return run_compiled(jit, find_fixed_point, users, _start("fixed_point", x0), method, xtol, limit)[0]
