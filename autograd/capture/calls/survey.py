"""For code that cannot be interpreted, as when it has no source: guards all that it could possibly read.

It follows each global and closure that the code names, and on every object that it finds, each attribute whose name is
anywhere in the code. If that leads to something whose behaviour is not known, the function is refused.
"""

from __future__ import annotations

import builtins
import copy
import dis
import functools
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.calls.substitutes import SUBSTITUTING, with_substitutes
from tapegrad.autograd.capture.language.syntax import cells_of, nested_code
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.state.places import Attribute, Place, Variable, own_attributes
from tapegrad.autograd.capture.values import ATOMS, MISSING, is_a, is_labelled
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.origins import is_core, is_foreign, is_ours
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.trace import StandIn
from tapegrad.autograd.jit.watch import SELF_GUARDING
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.sparse_kinds import is_scipy_sparse
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_REFLECTION = {
    "getattr",
    "hasattr",
    "setattr",
    "vars",
    "__dict__",
    "asdict",
    "astuple",
    "attrgetter",
    "deepcopy",
    "replace",
    "format",
    "format_map",
    "methodcaller",
}
_REMEDY = "define the function in a file or a notebook, or do that outside it"
_SHADOWED = ("print", "isinstance")  # while the code runs, globals of these names lead back into the interpreter
_TYPE_TESTS = {"type", "isscalar", "__class__"}
_NEVER_CALLED = {
    "__repr__",
    "__str__",
    "__del__",
    "__init_subclass__",
    "__annotate__",
    "__annotate_func__",
    "__setstate__",
    "__deepcopy__",
}


def call_surveyed(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = interpreter.prepared((args, kwargs), True, keeps_numbers=True, is_trusted=True)
    survey = _Survey(
        interpreter, f"`{function.__name__}` has no source, or has something rare, such as a `class` statement"
    )
    survey.visit((function, args, tuple(kwargs.values())), function.__name__)
    return survey.run(lambda: (with_substitutes(function) if SUBSTITUTING.get() else function)(*args, **kwargs))


def evaluate_surveyed(interpreter: Interpreter, code: types.CodeType, names: dict[str, Any]) -> Any:
    """`eval(code, names)`, where `names` is a new dict."""
    survey = _Survey(interpreter, "`eval` is given compiled code")
    names = interpreter.prepared(names, True, keeps_numbers=True, is_trusted=True)
    survey.visit(tuple(names.values()), "a variable")
    for each in nested_code(code):
        survey.note_names(each, is_library=False)
    return survey.run(lambda: eval(code, dict(names)))


def guard_all(interpreter: Interpreter, thing: Any) -> None:
    """Guards everything that can be reached from an object, before code that is not interpreted gets it."""
    survey = _Survey(interpreter, "native code is given an object", will_run=False)
    survey.reads_all = True
    survey.visit(thing, interpreter.outside.path(thing))
    survey.finish()


class _Survey:
    def __init__(self, interpreter: Interpreter, why: str, will_run: bool = True) -> None:
        self._interpreter, self._outside, self._why = interpreter, interpreter.outside, why
        self.reads_all = self._tests_identity = self._tests_types = self._has_stand_ins = False
        self._users_names: set[str] = set()  # those of the `_names` that are not just in our own code
        self._will_run = will_run
        self._shadowed: list[tuple[dict[str, Any], str]] = []
        self._names: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._objects: list[tuple[Any, str, set[str]]] = []
        self._places: list[tuple[Place, Any]] = []
        self._copies: list[tuple[Any, Any, str]] = []

    def run(self, code: Callable[[], Any]) -> Any:
        self.finish()
        sizes = self._interpreter.trace.sizes
        if sizes.lengths and self._tests_types:
            raise TraceError(self._why)
        sizes.is_exposed = True
        for names, name in self._shadowed:
            names[name] = self._interpreter.follow(getattr(builtins, name))
        try:
            return code()
        except TraceError as error:
            raise TraceError(f"{error}. {self._why}; {_REMEDY}").with_traceback(error.__traceback__) from None
        finally:
            for names, name in self._shadowed:
                names.pop(name, None)
            self._take_over_changes()

    def note_names(self, code: types.CodeType, is_library: bool) -> list[dis.Instruction]:
        """Notes what some code may ask of the objects that it meets, and returns its instructions."""
        steps = list(dis.get_instructions(code))
        self._tests_types |= (
            "isinstance" in code.co_names and code.co_name == "<module>"
        )  # which has no globals to shadow
        names = {x.argval for x in steps if x.opname.endswith(("_ATTR", "LOAD_METHOD", "IMPORT_FROM"))}
        self._names |= names
        if not is_library:
            self._users_names |= names | {x for x in code.co_consts if type(x) is str}
            self._names |= self._users_names
            self.reads_all |= not _REFLECTION.isdisjoint(code.co_names) or any("MATCH" in x.opname for x in steps)
            self._tests_identity |= "id" in code.co_names or any(x.opname == "IS_OP" for x in steps)
            is_generated = code.co_qualname.startswith("__create_fn__")  # by `dataclasses`, and tests only `self`
            self._tests_types |= not is_generated and not _TYPE_TESTS.isdisjoint(code.co_names)
        return steps

    def _refuse(self, path: str) -> NoReturn:
        raise TraceError(f"{self._why}, and it uses `{path}`, which may give something else on each call; {_REMEDY}")

    def _hold(self, place: Place) -> Any:
        value = self._outside.hold(place)
        self._places.append((place, value))
        self.visit(value, place.path)
        return value

    def visit(self, x: Any, path: str) -> None:
        self._has_stand_ins |= type(x) is Plain
        if x is MISSING or is_a(x, (*ATOMS, Proxy)) or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        self._interpreter.trace.script.pin(x)
        if type(x) is types.FunctionType and not is_foreign(x):
            self._function(x, path)
        elif is_a(
            x,
            (
                types.MethodType,
                functools.partial,
                property,
                staticmethod,
                classmethod,
                functools.cached_property,
                functools.partialmethod,
            ),
        ):
            parts = ("__func__", "__self__", "fget", "fset", "func", "args", "keywords", "__wrapped__")
            self.visit(
                tuple(
                    [
                        self._outside.note(getattr(x, name, None), path)
                        if x in self._outside
                        else getattr(x, name, None)
                        for name in parts
                    ]
                ),
                path,
            )
        elif is_scipy_sparse(x) and self._will_run:
            sparse_operands.pin(self._interpreter, x)
        elif is_a(x, np.ndarray) or is_labelled(x):
            self._copies.append((x, x.copy(), path))
            if x in self._outside:
                self._outside.pin(x)
        elif is_a(x, (*purity.CONTAINERS, tuple, frozenset, slice)):
            self._container(x, path)
        elif is_a(x, types.ModuleType) or (is_a(x, type) and not is_foreign(x)) or purity.is_seen_into(x):
            if not is_core(x if is_a(x, type) else type(x)):
                self._object(x, path)
        elif callable(x) and (purity.is_pure(x) or purity.is_plumbing(x, False)):
            self.reads_all |= type(x).__module__ == "operator"  # such as an `attrgetter`
            if not is_a(receiver := purity.receiver_of(x), types.ModuleType):
                self.visit(receiver, path)
        elif callable(x) or (x in self._outside and (is_a(x, Iterator) or not purity.is_pure(type(x)))):
            self._refuse(path)
        elif type(x).__dictoffset__ and hasattr(x, "__dict__"):
            self._container(self._outside.note(vars(x), path) if x in self._outside else vars(x), path)

    def _container(self, x: Any, path: str) -> None:
        if is_a(x, purity.CONTAINERS):
            self._interpreter.contents(x, is_exact=True)
            if is_a(x, (list, dict, set, bytearray)) or hasattr(x, "extend"):
                self._copies.append((x, copy.copy(x), path))
        for item in (x.start, x.stop) if is_a(x, slice) else (*x, *x.values()) if hasattr(x, "values") else x:
            self.visit(item, f"{path}[...]")
        if not is_foreign(type(x)):
            self._object(x, path)

    def _object(self, x: Any, path: str) -> None:
        self._objects.append((x, path, set()))
        if is_a(x, type):
            self.visit(type(x), path)
        elif x in self._outside and not is_foreign(type(x)):
            script = self._interpreter.trace.script
            script.guard(f"type({script.constant(x)}) is {script.constant(type(x))}", f"the class of `{path}`")
        if not is_a(x, (types.ModuleType, type)) and type(x).__dictoffset__:
            self._copies.append((x, set(own_attributes(x)), path))

    def _function(self, function: Any, path: str) -> None:
        outside, is_library = self._outside, is_ours(function)
        if is_core(function) or function in SELF_GUARDING:
            return  # it has any function of the user's interpreted
        is_outside = (not is_library and not self._interpreter.has_made(function)) or function in outside
        self._interpreter.surveyed.update(list(nested_code(function.__code__))[1:])
        for code in nested_code(function.__code__):
            steps = self.note_names(code, is_library)
            used = {x.argval for x in steps if x.opname.endswith(("_GLOBAL", "_NAME")) and "IMPORT" not in x.opname}
            if is_library:
                self.visit(tuple([x for name in used if is_ours_function(x := function.__globals__.get(name))]), path)
                continue
            for name in sorted(used):
                if self._hold(Place(outside.note(function.__globals__, "globals()"), name, name)) is MISSING:
                    if name in _SHADOWED and self._will_run:
                        self._shadowed.append((function.__globals__, name))
                        continue
                    self.visit(getattr(builtins, name, None), name)
                    if name in ("globals", "locals"):
                        self._refuse(name)
            for step in (x for x in steps if x.opname == "IMPORT_NAME"):
                for wanted in (["*"], []):  # the module itself, and its package
                    try:
                        module = self._interpreter.imported(step.argval, function.__globals__, wanted, 0)
                    except (ImportError, ValueError):
                        self._refuse(f"import {step.argval}")
                    self.visit(module, step.argval)
        for name, cell in cells_of(function).items():
            self._hold(Variable(outside.note(cell, name) if is_outside else cell, name))
        if is_outside and not is_library:
            script = self._interpreter.trace.script
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                script.guard(
                    f"{script.constant(function)}.{name} is {script.constant(getattr(function, name))}",
                    f"`{path}.{name}`",
                )
            self._object(outside.note(function, path), path)
            outside.note((function.__defaults__, function.__kwdefaults__), path)
        self.visit((function.__defaults__, function.__kwdefaults__), f"{path}.__defaults__")

    def finish(self) -> None:
        """Follows the attributes of each object, until no new name or object turns up."""
        while (size := (len(self._names), len(self._seen), self.reads_all)) != getattr(self, "_size", None):
            self._size = size
            for x, path, done in list(self._objects):
                for name in sorted(self._wanted(x) - done):
                    done.add(name)
                    self._attribute(x, name, f"{path}.{name}")
        if self._tests_types and self._has_stand_ins:
            raise TraceError(
                f"{self._why}, and it may test the type of an array, for which it gets a stand-in; {_REMEDY}"
            )
        for name in (
            self._users_names.intersection(purity.IMPURE_PANDAS) if any(map(is_labelled, self._seen.values())) else ()
        ):
            self._refuse(name)
        known = [x for x in self._seen.values() if is_a(x, Tensor)]
        if any(x in self._outside for x in known) and (
            self._tests_identity
            or any(is_a(x, (dict, set)) and any(is_a(key, Tensor) for key in x) for x in self._seen.values())
        ):
            for x in (x for x in known if type(x) is StandIn):  # such code could tell a stand-in from the real tensor
                if id(x.source.original) in self._seen:
                    self._refuse(x.source.path)
                script = self._interpreter.trace.script
                script.guard(
                    f"id({x.source.variable}) not in {script.constant(frozenset(map(id, known)))}",
                    f"the identity of {x.source.path}",
                )

    def _wanted(self, x: Any) -> set[str]:
        own = set(own_attributes(x)) if not is_a(x, types.ModuleType) else set(vars(x))
        if is_a(x, types.ModuleType):
            is_open = not is_foreign(x) and not is_ours(x)
            return {name for name in self._names if is_open or hasattr(x, name)} | (
                {y for y in own if y[0] != "_"} if is_open and self.reads_all else set()
            )
        classes = [
            kind for kind in (x if is_a(x, type) else type(x)).__mro__ if not is_foreign(kind) and not is_core(kind)
        ]
        members = {name: (kind, member) for kind in classes for name, member in vars(kind).items()}
        wanted = {
            name
            for name, (_, y) in members.items()
            if name.startswith("__") and callable(y) and (name != "__init__" or is_a(x, type))
        }
        if self.reads_all:
            wanted |= {
                name
                for name in (*own, *(name for name, (kind, _) in members.items() if not is_ours(kind)))
                if not name.startswith("__")
            }
            if not is_a(x, type) and x in self._outside and type(x).__dictoffset__:
                self._outside.guard_keys(own_attributes(x))
        if hasattr(type(x), "_holds_state") and not is_a(
            x, type
        ):  # a layer, whose own code searches all its attributes
            wanted |= {name for name in own if x._holds_state(name)}
            if x in self._outside:
                self._outside.guard_keys(own_attributes(x))
        named = self._names if self.reads_all else self._names & {*own, *members} | self._users_names
        return (
            {name for name in named | wanted if name.isidentifier() or name in own}
            - _NEVER_CALLED
            - {"__dict__", "__class__", *getattr(type(x), "_guarded_attributes", ())}
            - set(Tensor.__slots__ if is_a(x, Tensor) else ())  # a tensor's values are an input of the program
        )

    def _attribute(self, x: Any, name: str, path: str) -> None:
        if is_a(x, types.ModuleType):
            self._hold(Place(self._outside.note(vars(x), x.__name__), name, path))
            return
        for kind in (x if is_a(x, type) else type(x)).__mro__:
            member = vars(kind).get(name)
            if type(member) is types.MemberDescriptorType and not is_a(x, type) and not is_foreign(kind):
                self._hold(Attribute(x, name, path, member))
            elif not is_foreign(kind) and not is_core(kind) and (name in vars(kind) or not is_ours(kind)):
                if is_ours(kind) and name.startswith("_"):
                    self.visit(member, path)
                else:
                    self._hold(Attribute(self._outside.note(kind, kind.__name__), name, path))
        if not is_a(x, type) and type(x).__dictoffset__ and not name.startswith("__"):
            self._hold(Attribute(x, name, path))

    def _take_over_changes(self) -> None:
        """Takes back what the code has stored, and does it again where the interpreter sees it."""
        outside, refused = self._outside, []
        stores = [(place, old) for place, old in self._places]
        for x, before, path in self._copies:
            if type(before) is set and not is_a(x, set):
                stores += [(Attribute(x, name, f"{path}.{name}"), MISSING) for name in set(own_attributes(x)) - before]
            elif (x in outside or (outside.regions and not outside.is_own(x))) and _restored(x, before):
                refused.append(path)
        for place, old in stores:
            if (new := place.get()) is not old:
                place.put(old)
                if place.holder in outside and type(new) is not bool:
                    refused.append(place.path)
                else:
                    outside.store(place, new)
        if refused:
            raise TraceError(f"{self._why}, and it changes `{refused[0]}`; {_REMEDY}")


def is_ours_function(x: Any) -> bool:
    return type(x) is types.FunctionType and is_ours(x)


def _restored(x: Any, before: Any) -> bool:
    """Gives a container or an array its old contents. Returns whether it had others."""
    if is_labelled(x):
        has_changed = not x.equals(before)
        if has_changed:
            vars(x).update(vars(before))
    elif is_a(x, np.ndarray):
        has_changed = x.tobytes() != before.tobytes()
        np.copyto(x, before) if has_changed else None
    else:
        now, then = ([*y, *y.values()] if is_a(y, dict) else list(y) for y in (x, before))
        has_changed = len(now) != len(then) or any(
            a is not b and not (is_a(a, ATOMS) and a == b) for a, b in zip(now, then)
        )
        if has_changed:
            x.clear()
            (getattr(x, "update", None) or x.extend)(before)
    return has_changed
