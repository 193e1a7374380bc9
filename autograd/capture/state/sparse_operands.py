"""Sparse arrays in traced code. The values of one from outside are an input, and its structure is built in.

If the structure changes, it becomes an input too. What SciPy computes from its own sparse arrays alone, such as `A.T`,
the launcher computes before the program.
"""

from __future__ import annotations

import functools
import operator
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.values import Late, Moment, is_a, is_traced, leaves
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.watch import guards_itself
from tapegrad.autograd.recording.sparse_kinds import Sparse, is_scipy_sparse
from tapegrad.backends.arrays.contents import Contents
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_PROPERTIES = ("T", "shape", "ndim", "dtype", "nnz", "size", "format")
ATTRIBUTES = (
    *_PROPERTIES,
    *("dot", "multiply", "transpose", "conj", "conjugate", "sum", "mean", "diagonal", "trace", "power", "astype"),
    *("tocsr", "tocsc", "tocoo", "asformat", "toarray"),
)
"""Those of SciPy's arrays that change nothing."""
_BUILDERS = (
    *("diags", "diags_array", "spdiags", "eye", "eye_array", "identity", "kron", "kronsum", "tril", "triu"),
    *("hstack", "vstack", "bmat", "block_array", "block_diag"),
    *(f"{format}_{kind}" for format in ("coo", "csr", "csc") for kind in ("array", "matrix")),
)


def is_scipys(x: Any) -> bool:
    """Whether it is one of SciPy's sparse arrays, which may be one that the launcher makes."""
    return is_scipy_sparse(x.value if type(x) is Late else x)


def is_any_sparse(x: Any) -> bool:
    return is_a(x, Sparse) or is_scipys(x)


def is_builder(function: Any, arguments: Any) -> bool:
    """Whether SciPy is to make a sparse array from what is known before the program runs."""
    is_named = getattr(function, "__name__", "") in _BUILDERS and purity.module_of(function).startswith("scipy.sparse.")
    return is_named and not any(map(_is_unknown, leaves(arguments)))


def _is_unknown(x: Any) -> bool:
    return any(is_traced(y) or type(y) is Moment for y in (x.parts() if type(x) is Late else [x]))


def before_program(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A pure call of SciPy's. It is made once in each call of the program, even if it stands in a loop."""
    effects = interpreter.effects
    late = Late(function, effects.freezer.frozen(args), effects.freezer.frozen(kwargs))
    for x in leaves((args, kwargs)):
        if is_scipys(x):
            _check_unchanged(interpreter, x)
        elif is_a(x, np.ndarray):
            interpreter.arrays.note_read(x)
    if function is getattr or interpreter.outside.regions or interpreter.trace.draft.home is not None:
        return interpreter.early.needed(late)
    late.site = interpreter.site  # The result may be written to, so the launcher must have the one that the trace had.
    if any(type(x) is Late and x.site and not x.variable for x in late.parts() if x is not late):
        interpreter.early.move_up(late)
    return interpreter.early.call(late, [])


def _check_unchanged(interpreter: Interpreter, matrix: Any) -> None:
    """The launcher reads a matrix before the program, so the calls that may have changed it must come first."""
    effects, early = interpreter.effects, interpreter.early
    is_due = type(matrix) is Late and any(y is matrix for x in early.movable for y in _objects_of(x))
    if effects.is_written_late(matrix) or (is_due and id(matrix) in interpreter.outside.was_read):
        raise TraceError(
            "it changes one of SciPy's sparse arrays, and then computes with it; change it before the call, or build "
            "a new one with tapegrad.scipy.sparse"
        )
    if is_due:
        early.move_up(matrix)


def _objects_of(call: Late) -> list[Any]:
    return leaves([call.args, call.kwargs, getattr(call.function, "args", ())])


def is_write(function: Any, target: Any) -> bool:
    """Whether an operator changes one of SciPy's arrays. They take only `*=` and `/=` in place."""
    return function in (operator.imul, operator.itruediv) and is_scipys(target)


def operate(interpreter: Interpreter, function: Any, operands: tuple[Any, ...]) -> Any:
    """An operator, for operands among which one is sparse."""
    if not any(map(_is_unknown, leaves(operands))):
        return before_program(interpreter, function, operands, {})
    a, *others = interpreter.prepared(operands, True, is_trusted=True)
    name = function.__name__.removeprefix("i")
    if others and not is_a(a, Sparse) and hasattr(others[0], f"__r{name}__"):  # a stand-in would take it for an array
        return interpreter.call_core(getattr(others[0], f"__r{name}__"), (a,), {}, is_prepared=True)
    return interpreter.call_core(function, (a, *others), {}, is_prepared=True)


def attribute(interpreter: Interpreter, matrix: Any, name: str) -> Any:
    """One of the `ATTRIBUTES` of one of SciPy's arrays."""
    if name in _PROPERTIES:
        return before_program(interpreter, getattr, (matrix, name), {})
    return functools.partial(_call_method, (interpreter, matrix, name))


@guards_itself
def _call_method(method: tuple[Interpreter, Any, str], /, *args: Any, **kwargs: Any) -> Any:
    interpreter, matrix, name = method
    if any(map(_is_unknown, leaves((args, kwargs)))):
        return interpreter.call_core(getattr(stand_in(interpreter, matrix), name), args, kwargs)
    return before_program(interpreter, _on_matrix, (name, matrix, *args), kwargs)


def _on_matrix(name: str, matrix: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(matrix, name)(*args, **kwargs)


def stand_in(interpreter: Interpreter, matrix: Any) -> Any:
    """Our sparse array for one of SciPy's."""
    from tapegrad.autograd.scipy.sparse.scipy_matrices import entries
    from tapegrad.autograd.scipy.sparse.sparse_array import kind_for

    _check_unchanged(interpreter, matrix)
    if type(matrix) is Late and matrix.function is getattr and matrix.args[1:] == ("T",) and is_scipys(matrix.args[0]):
        return stand_in(interpreter, matrix.args[0]).T
    script, outside = interpreter.trace.script, interpreter.outside
    outside.was_read.add(id(matrix))
    matrix, expression = interpreter.early.evaluated(matrix)
    variable = script.let(f"{script.constant(entries)}({expression})")
    if variable not in outside.sparse:
        path, (structure, values) = outside.paths.get(id(matrix), "a sparse array"), entries(matrix)
        script.guard(f"type({expression}) is {script.constant(type(matrix))}", f"the type of `{path}`")
        structure = _structure(interpreter, structure, f"{variable}.structure", path)
        given = outside.inputs.bind(values, f"{variable}.values", f"the values of `{path}`")
        outside.sparse[variable] = kind_for(matrix)._of(given._tensor, structure, is_plain=True)
    return outside.sparse[variable]


def bound(interpreter: Interpreter, array: Any, expression: str, path: str) -> Sparse:
    """The stand-in for a sparse array of ours that may be another one on each call."""
    script = interpreter.trace.script
    variable = script.let(expression)
    script.guard(f"type({variable}) is {script.constant(type(array))}", f"the type of {path}")
    structure = _structure(interpreter, array._structure.known("jit"), f"{variable}._structure", path)
    values = interpreter.outside.inputs.bind(array._values, f"{variable}._values", path)
    script.guard(f"{variable}._is_arranged is {array._is_arranged}", f"the order of the entries of {path}")
    return interpreter.outside.sparse.setdefault(variable, array._of(values, structure, array._is_arranged))


def _structure(interpreter: Interpreter, structure: Any, expression: str, path: str) -> Any:
    from tapegrad.autograd.scipy.sparse.traced_structure import TracedStructure

    script, outside = interpreter.trace.script, interpreter.outside
    checksums = [zlib.crc32(np.ascontiguousarray(x).data) for x in (structure.rows, structure.columns)]
    if not interpreter.lessons.has_changed((Sparse, path, len(outside.sparse)), (structure.shape, *checksums)):
        script.guard(f"{script.constant(structure)}.equals({expression})", f"the structure of {path}")
        return structure
    shape = interpreter.trace.sizes.shape(structure.shape, f"{expression}.shape", path)
    rows, columns = (
        outside.inputs.bind(getattr(structure, name), f"{expression}.{name}", f"the {name} of {path}")._tensor
        for name in ("rows", "columns")
    )
    return TracedStructure(rows, columns, (shape[0], shape[1]))


def pin(interpreter: Interpreter, matrix: Any) -> None:
    """Guards all that is in one of SciPy's arrays, for code that is not interpreted."""
    from tapegrad.autograd.scipy.sparse.scipy_matrices import entries

    script, (structure, values) = interpreter.trace.script, entries(matrix)
    now = script.let(f"{script.constant(entries)}({script.constant(matrix)})")
    checks = (
        f"{script.constant(structure)}.equals({now}.structure)",
        f"{script.constant(Contents(values))}.match({now}.values)",
    )
    script.guard(" and ".join(checks), f"`{interpreter.outside.path(matrix)}`")


def remade(array: Any) -> tuple[Any, ...]:
    """A function that makes what eager code has in place of a traced sparse array, and then its arguments."""
    from tapegrad.autograd.scipy.sparse.sparse_array import remake

    structure, values = array._structure, array._values
    indices = [Plain(x) for x in getattr(structure, "indices", ())]
    function = functools.partial(
        remake, type(array), array._is_plain, array._is_arranged, None if indices else structure
    )
    return function, Plain(values) if array._is_plain else values, *([*indices, structure.shape] if indices else [])
