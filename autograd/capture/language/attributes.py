"""Python's rules for attributes, followed step by step, so that each place that they look in is seen."""

from __future__ import annotations

import enum
import functools
import threading
import types
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.language import traced_numbers
from tapegrad.autograd.capture.lessons import learn
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.state.places import Attribute, Place, own_attributes
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, is_a, is_labelled, is_traced
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.origins import is_core, is_foreign, is_ours
from tapegrad.autograd.jit.proxies import Data, Plain
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_REQUIRED: Any = object()
_LAYOUT = ("shape", "ndim", "dtype", "size", "itemsize", "nbytes")
_IMMUTABLE_TYPE = 1 << 8
_FIXED = (
    *ATOMS,
    Proxy,
    slice,
    super,
    types.MethodType,
    types.BuiltinMethodType,
    types.GeneratorType,
    BaseException,
)
_EXTENSIBLE = (*ATOMS, np.ndarray, BaseException, functools.partial)  # the user may give one attributes of its own
_FORWARDERS = (*weakref.ProxyTypes, threading.local)  # their attributes are kept elsewhere
_BUILT_IN_METHODS = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.BuiltinFunctionType,
)


def get(interpreter: Interpreter, holder: Any, name: str, default: Any = _REQUIRED) -> Any:
    try:
        return _get(interpreter, holder, name)
    except AttributeError:
        if default is _REQUIRED:
            raise
        return default


def _get(interpreter: Interpreter, holder: Any, name: str) -> Any:
    outside, kind = interpreter.outside, type(holder)
    if sparse_operands.is_scipys(holder) and name in sparse_operands.ATTRIBUTES:
        return sparse_operands.attribute(interpreter, holder, name)
    if kind is Late or (id(holder) in interpreter.effects.changers and not is_a(holder, purity.CONTAINERS)):
        return interpreter.effects.lazily(getattr, holder, name)
    if is_a(holder, (Tensor, Plain)) and name in traced_numbers.CONVERSIONS:
        return functools.partial(traced_numbers.CONVERSIONS[name], interpreter, holder)
    if name == "grad":
        interpreter.aliases.needs_itself(holder)
    if name in purity.CHANGING_METHODS:
        share_if_list(interpreter, holder)
    if is_a(holder, types.ModuleType):
        return _of_module(interpreter, holder, name)
    if kind is super:
        order = holder.__self_class__.__mro__
        member = lookup(interpreter, order[order.index(holder.__thisclass__) + 1 :], name)
        receiver = None if holder.__self__ is holder.__self_class__ else holder.__self__
        return (
            getattr(holder, name) if member is MISSING else _bound(interpreter, member, receiver, holder.__self_class__)
        )
    if kind.__dictoffset__ and is_a(holder, _EXTENSIBLE) and not hasattr(kind, name):
        own = own_attributes(holder)
        if holder in outside or (is_a(holder, ATOMS) and is_a(own.get(name), ATOMS)):
            path = f"{outside.path(holder)}.{name}"
            if (value := outside.load(Place(outside.note(own, path), name, path))) is not MISSING:
                return value
    if is_a(holder, np.ndarray) or (is_labelled(holder) and not is_a(holder, Proxy)):
        return _of_array(interpreter, holder, name)
    if is_a(holder, enum.Enum) and not is_foreign(kind):
        if name in ("name", "value"):
            return outside.note(getattr(holder, name), f"{holder}.{name}")
        outside.note(holder, str(holder))
    elif is_a(holder, (*_FIXED, enum.Enum)) or (
        is_core(kind)
        and not (is_a(holder, dict) or (name in own_attributes(holder) and is_a(holder, (Tensor, functools.partial))))
    ):
        return getattr(holder, name)
    if is_a(holder, type):
        member = lookup(interpreter, holder.__mro__, name)
        if (member is not MISSING and not name.startswith("__")) or type(member) is types.FunctionType:
            return _bound(interpreter, member, None, holder)
        if not name.startswith("__") and not is_foreign(kind):
            if (member := lookup(interpreter, kind.__mro__, name)) is not MISSING:
                return _bound(interpreter, member, holder, kind)
            if (fallback := own_method(interpreter, holder, "__getattr__")) and not is_foreign(fallback.__func__):
                return interpreter.call(fallback, name)
        return getattr(holder, name)
    if is_a(holder, _FORWARDERS):
        return interpreter.call_opaque(getattr, holder, name)
    if holder in outside and not kind.__flags__ & _IMMUTABLE_TYPE and not is_ours(kind):
        script = interpreter.trace.script
        script.guard(
            f"type({script.constant(holder)}) is {script.constant(kind)}", f"the class of `{outside.path(holder)}`"
        )
    if name == "__class__":
        return kind
    if name == "__dict__" and kind.__dictoffset__:
        interpreter.trace.script.pin(holder)
        return (
            outside.note(own_attributes(holder), f"vars({outside.path(holder)})")
            if holder in outside
            else own_attributes(holder)
        )
    try:
        if type(kind.__getattribute__) is types.FunctionType:
            return interpreter.call(special(interpreter, holder, "__getattribute__"), name)
        return of_object(interpreter, holder, name)
    except AttributeError:
        if (fallback := lookup(interpreter, kind.__mro__, "__getattr__")) is MISSING:
            raise
    return interpreter.call(_bound(interpreter, fallback, holder, kind), name)


def share_if_list(interpreter: Interpreter, x: Any) -> None:
    """A long list of numbers is passed as an array, unless the function changes it."""
    if type(x) is Data and x._kind is list:
        learn(interpreter.lessons.shared, [x._identity], "the function changes a list that it is given")


def of_object(interpreter: Interpreter, holder: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    outside, kind = interpreter.outside, type(holder)
    path = f"{outside.path(holder)}.{name}"
    member = next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), MISSING)
    is_hidden = hasattr(type(member), "__set__")  # a property or a slot comes before the object's own attribute
    if type(member) is types.MemberDescriptorType and not kind.__flags__ & _IMMUTABLE_TYPE:
        value = outside.load(Attribute(holder, name, path, member))
    elif is_hidden or not kind.__dictoffset__ or _is_our_private(interpreter, member, name, holder):
        value = MISSING
    else:
        value = outside.load(Attribute(holder, name, path))
    if value is not MISSING:
        return value
    is_empty_slot = type(member) is types.MemberDescriptorType and not kind.__flags__ & _IMMUTABLE_TYPE
    if not is_empty_slot and (member := lookup(interpreter, kind.__mro__, name)) is not MISSING:
        return _bound(interpreter, member, holder, kind)
    raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}", name=name, obj=holder)


def _is_our_private(interpreter: Interpreter, member: Any, name: str, holder: Any) -> bool:
    """Nobody replaces a private method of ours on one object, so there is no need to guard against that."""
    is_ours_too = type(member) is types.FunctionType and is_ours(member) and name not in own_attributes(holder)
    return name.startswith("_") and is_ours_too


def lookup(interpreter: Interpreter, classes: tuple[type, ...], name: str) -> Any:
    """The member of the first of these classes that has one of this name, or MISSING."""
    outside, script = interpreter.outside, interpreter.trace.script
    owner = next((x for x in classes if name in vars(x)), None)
    member = MISSING if owner is None else vars(owner)[name]
    changeable = [x for x in classes if not x.__flags__ & _IMMUTABLE_TYPE and not is_core(x)]
    if not changeable or (name.startswith("_") and all(is_ours(x) or is_foreign(x) for x in changeable)):
        return member
    is_method = classes == classes[0].__mro__ and type(member) in (types.FunctionType, property)
    if is_method and (id(owner), name) not in interpreter.trace.stored:  # one guard does for all the classes
        path = f"{classes[0].__name__}.{name}"
        script.guard(f"{script.constant(classes[0])}.{name} is {script.constant(member)}", f"`{path}`")
        return outside.note(member, path)
    for kind in classes:
        if kind in changeable and not (name.startswith("_") and is_ours(kind)):
            outside.note(kind, kind.__name__)
            if (found := outside.load(Attribute(kind, name, f"{kind.__name__}.{name}"))) is not MISSING:
                return found
        elif name in vars(kind):
            break
    return member


def _bound(interpreter: Interpreter, member: Any, receiver: Any, kind: type) -> Any:
    """A class's member, as an object or the class itself gives it."""
    outside = interpreter.outside
    if is_a(member, (staticmethod, classmethod)):
        outside.note(member.__func__, outside.path(member))
    elif type(member) is types.ClassMethodDescriptorType:
        return member.__get__(None, kind)
    elif not hasattr(type(member), "__get__") or is_a(member, Proxy):
        return member
    elif receiver is None and (is_foreign(type(member)) or type(type(member).__get__) is not types.FunctionType):
        return member.__get__(None, kind)
    elif is_a(member, property):
        return interpreter.call(outside.note(member.fget, outside.path(member)), receiver)
    elif is_a(member, functools.cached_property):
        value = interpreter.call(outside.note(member.func, outside.path(member)), receiver)
        outside.store(Attribute(receiver, str(member.attrname), f"{outside.path(receiver)}.{member.attrname}"), value)
        return value
    elif is_a(member, functools.partialmethod):
        outside.note((member.func, member.args, member.keywords), outside.path(member))
    elif type(getattr(type(member), "__get__")) is types.FunctionType and not is_core(type(member)):  # noqa: B009
        return interpreter.call(special(interpreter, member, "__get__"), receiver, kind)
    elif is_a(member, (types.GetSetDescriptorType, types.MemberDescriptorType)) and receiver in outside:
        if not is_a(receiver, (types.FunctionType, functools.partial, tuple, *purity.CONTAINERS)):
            return interpreter.effects.call(member.__get__, (receiver,), {})
        return outside.note(member.__get__(receiver), outside.path(receiver))
    return member.__get__(receiver, kind)


def special(interpreter: Interpreter, holder: Any, name: str) -> Any:
    """A method that Python itself calls, such as `__enter__`. It is looked up on the class."""
    if type(holder) is Late:
        return interpreter.effects.lazily(getattr, holder, name)
    member = lookup(interpreter, type(holder).__mro__, name)
    if member is MISSING:
        raise TypeError(f"{type(holder).__name__!r} object does not support {name}")
    return _bound(interpreter, member, holder, type(holder))


def own_method(interpreter: Interpreter, holder: Any, name: str) -> Any:
    """`special`, or None unless that is Python code whose steps must be followed."""
    kind = type(holder)
    if kind.__flags__ & _IMMUTABLE_TYPE or kind is Late or is_traced(holder) or not purity.is_seen_into(holder):
        return None
    member = getattr(kind, name, None)
    if is_a(member, (types.NoneType, *_BUILT_IN_METHODS)) or (is_core(kind) and not is_a(holder, dict)):
        return None
    return special(interpreter, holder, name)


def _of_module(interpreter: Interpreter, module: types.ModuleType, name: str) -> Any:
    outside, names = interpreter.outside, vars(module)
    if name not in names and "__getattr__" in names and purity.is_pure(names["__getattr__"]):
        getattr(module, name)  # NumPy loads some of its parts on first use
    is_steady = interpreter.frame.is_library and name not in ("stdout", "stderr")  # which `contextlib` swaps
    if is_steady or (name not in names and "__getattr__" in names and is_ours(module)):
        return outside.note(getattr(module, name), name)
    path = f"{module.__name__}.{name}"
    value = outside.load(Place(outside.note(names, module.__name__), name, path))
    if value is MISSING and (fallback := outside.load(Place(names, "__getattr__", path))) is not MISSING:
        return interpreter.call(fallback, name)
    return getattr(module, name) if value is MISSING else value


def _of_array(interpreter: Interpreter, array: Any, name: str) -> Any:
    if array in interpreter.outside and name in _LAYOUT and is_a(array, np.ndarray):
        interpreter.outside.guard_layout(array)
        return getattr(array, name)
    if callable(getattr(type(array), name, None)):
        return getattr(array, name)
    return interpreter.call_pure(getattr, (array, name), {})


def put(interpreter: Interpreter, holder: Any, name: str, value: Any) -> None:
    """With MISSING it deletes."""
    outside, given = interpreter.outside, (name,) if value is MISSING else (name, value)
    if name in ("grad", "requires_grad"):
        interpreter.aliases.needs_itself(holder)
    if method := own_method(interpreter, holder, "__delattr__" if value is MISSING else "__setattr__"):
        interpreter.call(method, *given)
    elif is_a(holder, types.ModuleType):
        outside.store(Place(outside.note(vars(holder), holder.__name__), name, f"{holder.__name__}.{name}"), value)
    elif (is_a(holder, (Tensor, Proxy)) and hasattr(type(holder), name)) or (
        is_a(holder, BaseException) and holder not in outside
    ):
        interpreter.call_core(delattr if value is MISSING else setattr, (holder, *given), {})
    elif is_a(holder, np.ndarray) and holder not in outside and not outside.regions:
        setattr(holder, name, interpreter.prepared(value, False))
    elif is_a(holder, np.ndarray):
        raise TraceError(f"it sets an array's .{name}; make a new array, say with reshape")
    elif is_a(holder, dict) and getattr(type(holder), "__setattr__", None) is dict.__setitem__:
        outside.store(Place(holder, name, f"{outside.path(holder)}.{name}"), value)
    elif not is_a(holder, _FORWARDERS) and (purity.is_seen_into(holder) or is_a(holder, (type, types.FunctionType))):
        put_in_object(interpreter, holder, name, value)
    else:
        interpreter.call_opaque(delattr if value is MISSING else setattr, holder, *given)


def put_in_object(interpreter: Interpreter, holder: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    outside, kind = interpreter.outside, type(holder)
    member = next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), None)
    slot = member if type(member) is types.MemberDescriptorType else None
    if isinstance(member, property) and (function := member.fdel if value is MISSING else member.fset):
        lookup(interpreter, kind.__mro__, name)
        interpreter.call(outside.note(function, name), holder, *[value] * (value is not MISSING))
    elif not slot and (method := own_method(interpreter, member, "__delete__" if value is MISSING else "__set__")):
        interpreter.call(method, holder, *[value] * (value is not MISSING))
    else:
        if is_a(holder, type):
            outside.note(holder, holder.__name__)
        place = Attribute(holder, name, f"{outside.path(holder)}.{name}", slot)
        if value is MISSING and outside.load(place, is_checked=False) is MISSING:
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        outside.store(place, value)
