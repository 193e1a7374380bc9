"""Decides how a call is followed.

| the function is | it is |
| --- | --- |
| the user's Python, or a layer's | interpreted; with no source, surveyed and then run |
| one of our ops or transforms | run as it is, on stand-ins |
| known to be pure | run now, with guards on all that it can read |
| anything else | made again on each call, as an effect |
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import types
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.calls import generic_scipy, purity, specials
from tapegrad.autograd.capture.calls.survey import call_surveyed
from tapegrad.autograd.capture.flow.branching import finish
from tapegrad.autograd.capture.flow.selections import Selected
from tapegrad.autograd.capture.language import attributes, brackets
from tapegrad.autograd.capture.language.container_methods import call_method
from tapegrad.autograd.capture.language.frames import EXITS, RESULT, Frame, bind_arguments
from tapegrad.autograd.capture.language.keys import as_key
from tapegrad.autograd.capture.language.statements import Statements
from tapegrad.autograd.capture.language.syntax import Definition, cells_of, definition_of
from tapegrad.autograd.capture.state.freezing import leaves_within
from tapegrad.autograd.capture.state.places import Place
from tapegrad.autograd.capture.tracebacks import Stopped, note_line
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, is_a, is_traced
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.origins import is_core, is_foreign, is_ours, is_users
from tapegrad.autograd.jit.watch import ASKED_AGAIN, OUTSIDE_PROGRAM, SELF_GUARDING
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_DEEPEST = 150  # calls. Each takes a dozen frames of Python's own stack, so deeper ones are left to Python
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CACHE = type(functools.cache(len))


def call(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind, receiver = type(function), purity.receiver_of(function)
    if kind is Late:
        return interpreter.effects.call(function, args, kwargs)
    if (result := specials.call(interpreter, function, args, kwargs)) is not NotImplemented:
        return result
    if purity.is_followed(plain := function.__func__ if kind is types.MethodType else function) and (
        definition := definition_of(plain)
    ):
        return _interpret(interpreter, plain, definition, (receiver, *args) if receiver is not None else args, kwargs)
    if kind is types.MethodType and not (
        type(function.__func__) is types.FunctionType and is_foreign(function.__func__)
    ):
        return call(interpreter, function.__func__, (receiver, *args), kwargs)
    if kind is functools.partial:
        keywords = dict(brackets.pairs(interpreter, function.keywords))
        return call(interpreter, function.func, (*function.args, *args), keywords | kwargs)
    if purity.is_dispatcher(function) and args:
        chosen = interpreter.early.needed(interpreter.effects.lazily(function.dispatch, interpreter.type_of(args[0])))
        return call(interpreter, chosen, args, kwargs)
    if kind is types.FunctionType and not is_foreign(function):
        return _call_function(interpreter, function, args, kwargs)
    if is_a(function, _UNBOUND) and args and is_a(args[0], function.__objclass__):
        return call(interpreter, function.__get__(args[0]), args[1:], kwargs)
    if is_a(function, type) and not is_foreign(function) and not is_core(function) and not issubclass(function, Tensor):
        return _instantiate(interpreter, function, args, kwargs)
    if is_core(function if is_a(function, type) else kind) or (is_a(function, type) and issubclass(function, Tensor)):
        return interpreter.call_core(function, args, kwargs, passes_on=not is_a(function, type))
    if method := not is_a(function, type) and attributes.own_method(interpreter, function, "__call__"):
        return call(interpreter, method, args, kwargs)
    if not callable(function):
        raise TypeError(f"{interpreter.type_of(function).__name__!r} object is not callable")
    if kind is types.MethodWrapperType:
        is_for_attributes = function.__name__ in ("__setattr__", "__delattr__", "__getattribute__")
        if is_for_attributes if is_a(receiver, purity.CONTAINERS) else function.__objclass__ is object:
            return _object_method(interpreter, receiver, function, args, kwargs)
        if function.__name__ == "__get__" and is_a(receiver, (*_UNBOUND, types.FunctionType)):
            return function(*args)
    if is_a(receiver, purity.CONTAINERS) and kind is not types.MethodType:
        return call_method(interpreter, function, args, kwargs)
    if purity.is_plumbing(function, interpreter.frame.is_library) and (
        interpreter.frame.is_library or receiver not in interpreter.outside
    ):
        return function(*args, **kwargs)
    if generic_scipy.is_generic(function, args, kwargs):
        return generic_scipy.call(interpreter, function, args, kwargs)
    if purity.is_pure(function):
        if kind is types.MethodType and is_a(receiver, purity.CONTAINERS):  # which must be guarded too
            function, args = function.__func__, (receiver, *args)
        return interpreter.call_pure(function, args, kwargs)
    if kind is _CACHE and function not in interpreter.outside and _leads_back(interpreter, function):
        return function(*as_key(interpreter, args), **kwargs)
    return interpreter.effects.call(function, args, kwargs)


def _leads_back(interpreter: Interpreter, cache: Any) -> bool:
    """Whether the traced code has made a `functools.cache`, which then starts empty on each call."""
    if interpreter.outside.regions:
        raise TraceError("it uses a cache")
    return is_core(cache.__wrapped__)


def _object_method(
    interpreter: Interpreter, holder: Any, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if method.__name__ in ("__setattr__", "__delattr__"):
        return attributes.put_in_object(interpreter, holder, *(*args, MISSING)[:2])
    return (
        attributes.of_object(interpreter, holder, *args)
        if method.__name__ == "__getattribute__"
        else method(*args, **kwargs)
    )


def _instantiate(interpreter: Interpreter, kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if type(type(kind).__call__) is types.FunctionType:
        if is_foreign(type(kind)):
            return interpreter.call_pure(kind, args, kwargs)  # an enumeration
        return call(interpreter, attributes.special(interpreter, kind, "__call__"), args, kwargs)
    return make_instance(interpreter, kind, *args, **kwargs)


def make_instance(interpreter: Interpreter, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__`."""
    is_generated = "_fields" in vars(next(x for x in kind.__mro__ if "__new__" in vars(x)))  # for a named tuple
    if type(kind.__new__) is types.FunctionType and not is_generated and not is_foreign(kind.__new__):
        made = call(interpreter, attributes.get(interpreter, kind, "__new__"), (kind, *args), kwargs)
    else:
        is_plain = kind.__new__ is object.__new__
        made = interpreter.outside.born(object.__new__(kind) if is_plain else kind.__new__(kind, *args, **kwargs))
    if is_a(made, kind) and type(made).__init__ is not object.__init__:
        call(interpreter, attributes.special(interpreter, made, "__init__"), args, kwargs)
    return made


def _fill_dataclass(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Does what the `__init__` that `dataclasses` has written would, since that has no source."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    given = set(bound.arguments)
    bound.apply_defaults()
    made, values = args[0], dict(list(bound.arguments.items())[1:])
    owner: Any = next(kind for kind in type(made).__mro__ if vars(kind).get("__init__") is function)
    put = attributes.put_in_object if owner.__dataclass_params__.frozen else attributes.put
    for field in dataclasses.fields(owner):
        value = values.pop(field.name, field.default)
        if field.name not in given:
            has_factory = field.default_factory is not dataclasses.MISSING
            value = interpreter.outside.note(field.default_factory if has_factory else value, field.name)
            value = interpreter.call(value) if has_factory else value
        if value is not dataclasses.MISSING:
            put(interpreter, made, field.name, value)
    if hasattr(owner, "__post_init__"):
        interpreter.call(attributes.get(interpreter, made, "__post_init__"), *values.values())


def _is_data(x: Any) -> bool:
    return (
        is_a(x, (*ATOMS, Proxy, type))
        or is_traced(x)
        or hasattr(x, "__array__")
        or (is_core(type(x)) and not callable(x))
    )


def _call_function(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outside = interpreter.outside
    if function in ASKED_AGAIN and not outside.has_stores(args[0]):
        answer, script = function(*args), interpreter.trace.script
        if args[0] in outside:
            script.guard(
                f"{script.constant(function)}({', '.join(map(script.constant, args))}) is {answer}",
                f"`{outside.path(args[0])}`",
            )
        return answer
    if is_core(function) and is_a(method := getattr(function, "__wrapped__", None), _UNBOUND):
        return call(interpreter, method, args, kwargs)  # one of a `WatchedDict`
    if function in SELF_GUARDING:
        args = tuple([x.rows if type(x) is Selected else x for x in args])
        return interpreter.call_core(function, args, kwargs, is_prepared=True)
    if is_core(function):
        return interpreter.call_core(function, args, kwargs, passes_on=hasattr(function, "__wrapped__"))
    if function in OUTSIDE_PROGRAM:
        interpreter.statement = None
        return interpreter.effects.call(function, args, kwargs, is_late=OUTSIDE_PROGRAM[function] == "after")
    if is_ours(function):  # a function of layers has no state but what it is given
        if (
            not function.__closure__
            and not inspect.isgeneratorfunction(function)
            and all(map(_is_data, leaves_within(outside, (args, kwargs))))
        ):
            return interpreter.call_core(function, args, kwargs)
    elif not interpreter.has_made(function) and function.__globals__.get("__name__") != "contextlib":
        outside.note(function, function.__name__)
        outside.note(function.__globals__, "globals()")
        if not is_users(function) and _is_left_to_python(interpreter, args):
            return interpreter.effects.call(function, args, kwargs)  # such as a library's that writes a log
        if inspect.isgeneratorfunction(function) and interpreter.site in interpreter.lessons.plain:
            return interpreter.effects.call(function, args, kwargs)  # the generator outlives the call
        script = interpreter.trace.script
        script.guard(
            f"{script.constant(function)}.__code__ is {script.constant(function.__code__)}",
            f"the code of {function.__name__}",
        )
    if function in outside:
        for name, cell in cells_of(function).items():
            outside.note(cell, name)
    if function.__code__.co_qualname == "__create_fn__.<locals>.__init__":
        return _fill_dataclass(interpreter, function, args, kwargs)
    definition = definition_of(function)
    if definition is None or interpreter.depth > _DEEPEST:
        return call_surveyed(interpreter, function, args, kwargs)
    site, is_others = (
        interpreter.site,
        not is_ours(function) and not is_users(function) and function.__globals__.get("__name__") != "contextlib",
    )
    try:
        return _interpret(interpreter, function, definition, args, kwargs)
    except TraceError as error:
        if is_others and is_users_frame(interpreter) and not outside.regions:
            interpreter.give_up(site, str(error))
        raise


def _is_left_to_python(interpreter: Interpreter, args: tuple[Any, ...]) -> bool:
    """Whether the user's call of another package's function becomes an effect, and is not interpreted.

    A method of an object that the traced code made is always interpreted, since later code must see what it changes.
    """
    if interpreter.site in interpreter.lessons.plain:
        return True
    is_new = any(purity.is_seen_into(x) and not is_core(type(x)) and x not in interpreter.outside for x in args[:1])
    return interpreter.is_statement and is_users_frame(interpreter) and not is_new


def is_users_frame(interpreter: Interpreter) -> bool:
    return is_users(types.ModuleType(interpreter.frame.names.get("__name__") or "__main__"))


def _default(interpreter: Interpreter, function: Any, name: str, place: int | None) -> Any:
    outside, defaults = interpreter.outside, function.__kwdefaults__ if place is None else function.__defaults__
    if function in outside and not is_ours(function):
        attribute = "__kwdefaults__" if place is None else "__defaults__"
        script, path = interpreter.trace.script, f"{function.__name__}.{attribute}"
        script.guard(f"{script.constant(function)}.{attribute} is {script.constant(defaults)}", f"`{path}`")
        outside.note(defaults, path)
    if place is None:
        return outside.load(Place(defaults, name, name)) if defaults else MISSING
    value = defaults[place] if defaults and -place <= len(defaults) else MISSING
    return outside.array_as_input(value) if id(value) in interpreter.lessons.traced and value in outside else value


def _interpret(
    interpreter: Interpreter, function: Any, definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    node, code = definition.node, function.__code__
    values = bind_arguments(node.args, args, kwargs, functools.partial(_default, interpreter, function))
    if values is None:
        return function(*args, **kwargs)  # Python has the words for what is wrong, and raises before it runs anything
    frame = Frame(interpreter, code, function.__globals__, cells_of(function))
    frame.declare([*definition.variables, *EXITS, RESULT])
    frame.first_argument = args[0] if args else MISSING
    for name, value in values.items():
        frame.cells[name].cell_contents = (
            interpreter.outside.born(value) if node.args.kwarg and name == node.args.kwarg.arg else value
        )
    del values, args, kwargs
    run = _run(interpreter, frame, definition)
    if definition.is_generator:
        if interpreter.site and not interpreter.frame.is_library:
            interpreter.iterators[id(run)] = interpreter.site
        return interpreter.outside.born(run)
    interpreter.depth += 1
    try:
        finish(run)
    except Stopped as stopped:
        raise stopped.stop from None
    finally:
        interpreter.depth -= 1
    return frame.get(RESULT)


@functools.lru_cache(4096)
def _body(node: ast.FunctionDef | ast.Lambda) -> list[ast.stmt]:
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    return [*node.body, ast.copy_location(ast.Return(None), node.body[-1])]


def _run(interpreter: Interpreter, frame: Frame, definition: Definition) -> Generator[Any, Any, Any]:
    caller = interpreter.frame
    try:
        yield from Statements(interpreter, frame).block(_body(definition.node))
    except BaseException as error:
        note_line(error.stop if type(error) is Stopped else error, frame)
        raise
    finally:
        interpreter.frame = caller if not definition.is_generator else interpreter.frame
    return frame.get(RESULT)
