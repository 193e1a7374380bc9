"""Writes LLVM IR as text, from Python expressions.

A `Value` is a scalar or a vector with a NumPy dtype. Its operators append instructions to the
function being written; Python numbers and scalars are widened to fit the other operand. So this
writes a function that doubles a positive number of floats in place:

    def double(function, numbers, count):
        for i in function.range(0, count):
            numbers[i] = numbers[i] * 2

    name = module.define(double, FLOAT32, None)
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, INT64, DType
from tapegrad.backends.compiler.cpu.target import Library, Target, declaration

BYTE, INT32 = np.dtype("uint8"), np.dtype("int32")
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 100000}'  # which says that a condition seldom holds


class Address(int):
    """A place in this process's memory, for use wherever an int64 may stand. Arithmetic on it gives a plain int.

    The IR holds a symbol in its stead, which gets its value when the code is loaded. So the text is the same in every
    process, and its machine code can be kept on disk.
    """

    __slots__ = ()


class Word:
    """Stands for the number at a `place` among a function's words. As a size, it counts as large."""

    def __init__(self, place: int) -> None:
        self.place = place

    def __eq__(self, other: object) -> bool:
        return type(other) is Word and other.place == self.place

    def __hash__(self) -> int:
        return self.place

    def __le__(self, limit: int) -> bool:
        return False

    def __gt__(self, limit: int) -> bool:
        return True


@functools.cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    """LLVM's name for a scalar or a vector, such as `float` or `<8 x i32>`."""
    if dtype.kind == "f":
        element = "float" if dtype.itemsize == 4 else "double"
    else:
        element = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


@functools.cache
def _suffix(dtype: DType, lanes: int) -> str:
    """How a type is spelt in the name of an intrinsic."""
    element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return element if lanes == 1 else f"v{lanes}{element}"


def _literal(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", dtype.type(number)).hex()
    return str(int(number))


def _operator(floating: str, signed: str, unsigned: str = "", swap: bool = False) -> Callable[..., Value]:
    """A method of `Value` that writes one of these instructions, according to the operands' dtype."""

    def method(self: Value, other: Value | float) -> Value:
        a, b = self.function.match(*((other, self) if swap else (self, other)))
        opcode = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return self.function.emit(BOOL if "cmp" in opcode else a.dtype, a.lanes, f"{opcode} {a}, {b.name}")

    return method


@dataclass(eq=False, slots=True)
class Value:
    """A number, or one for each lane, that the code will have when it runs. `==` is identity; compare with `eq`."""

    function: Function
    dtype: DType
    lanes: int
    name: str

    def __str__(self) -> str:
        return f"{type_name(self.dtype, self.lanes)} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__ = _operator("fdiv", "sdiv", "udiv")
    __rtruediv__ = _operator("fdiv", "sdiv", "udiv", swap=True)
    __mod__ = _operator("frem", "srem", "urem")  # takes the sign of the dividend, as in C
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    eq, ne = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.function.emit(self.dtype, self.lanes, f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the code runs; use select or Function.branch")

    def select(self, if_true: Value | float, if_false: Value | float) -> Value:
        """Lane by lane, `if_true` where this boolean holds and `if_false` elsewhere."""
        a, b = self.function.match(if_true, if_false, lanes=self.lanes)
        return self.function.emit(a.dtype, a.lanes, f"select {self}, {a}, {b}")

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """Calls `llvm.<name>`, for intrinsics whose operands and result share one type."""
        operands = self.function.match(self, *others)
        dtype, lanes = self.dtype, operands[0].lanes
        return self.function.intrinsic(f"{name}.{_suffix(dtype, lanes)}", operands, dtype, lanes)

    def fma(self, factor: Value | float, addend: Value | float) -> Value:
        """self * factor + addend, rounded once if the processor has such an instruction and twice otherwise."""
        return self.intrinsic("fmuladd", factor, addend)

    def astype(self, dtype: DType) -> Value:
        """Converts as NumPy does. A float outside an integer type's range gives some fixed integer."""
        source = self.dtype
        if dtype == source:
            return self
        if dtype.kind == "b":
            return self.ne(0)
        if source.kind == "f" and dtype.kind == "f":
            opcode = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
        elif source.kind == "f":
            if dtype.itemsize < 4 or dtype == np.uint32:
                return self.astype(INT32 if dtype.itemsize < 4 else INT64).astype(dtype)
            result = self._convert("fptosi" if dtype.kind == "i" else "fptoui", dtype)
            return self.function.emit(dtype, self.lanes, f"freeze {result}")
        elif dtype.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "b" or dtype.itemsize > source.itemsize:
            opcode = "sext" if source.kind == "i" else "zext"
        else:
            opcode = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
        return self._convert(opcode, dtype)

    def view(self, dtype: DType) -> Value:
        """The same bits, read as another dtype of the same size."""
        return self._convert("bitcast", dtype)

    def _convert(self, opcode: str, dtype: DType) -> Value:
        return self.function.emit(dtype, self.lanes, f"{opcode} {self} to {type_name(dtype, self.lanes)}")

    def any(self) -> Value:
        """Whether any lane of this boolean holds."""
        if self.lanes == 1:
            return self
        return self.function.intrinsic(f"vector.reduce.or.{_suffix(BOOL, self.lanes)}", [self], BOOL, 1)

    def splat(self, lanes: int) -> Value:
        """This scalar in every lane."""
        if lanes == self.lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.function, self.dtype, lanes, f"splat ({self})")
        empty = f"{type_name(self.dtype, lanes)} poison"
        first = self.function.emit(self.dtype, lanes, f"insertelement {empty}, {self}, i32 0")
        return self.function.emit(self.dtype, lanes, f"shufflevector {first}, {empty}, <{lanes} x i32> zeroinitializer")

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """A vector of the lanes numbered in `picks`. The lanes of `other` are numbered after this vector's."""
        if len(picks) == 1:
            return self.function.emit(self.dtype, 1, f"extractelement {self}, i32 {picks[0]}")
        order = self.function.vector(picks, INT32)
        second = self if other is None else other
        return self.function.emit(self.dtype, len(picks), f"shufflevector {self}, {second}, {order}")

    def with_lane(self, lane: int, number: Value) -> Value:
        return self.function.emit(self.dtype, self.lanes, f"insertelement {self}, {number}, i32 {lane}")

    def pointer(self, dtype: DType) -> Pointer:
        """This integer as the address of `dtype` elements."""
        return Pointer(self.function, dtype, self.function.assign(f"inttoptr {self} to ptr"))


Index = Value | int
"""A length, stride or position: an int if it is known now, and otherwise an int64 that the code computes."""


@dataclass(eq=False, slots=True)
class Pointer:
    """The address of an element, or one address per lane. Booleans are bytes in memory.

    A load or store may take a `mask`: the number of leading lanes to touch, or a boolean vector.
    """

    function: Function
    dtype: DType
    name: str
    lanes: int = 1

    def __str__(self) -> str:
        return f"ptr {self.name}" if self.lanes == 1 else f"<{self.lanes} x ptr> {self.name}"

    @property
    def _stored(self) -> DType:
        return BYTE if self.dtype.kind == "b" else self.dtype

    def __add__(self, elements: Index) -> Pointer:
        if not isinstance(elements, int):
            index, lanes = str(elements), max(self.lanes, elements.lanes)
        elif elements:
            index, lanes = f"i64 {elements:d}", self.lanes
        else:
            return self
        name = self.function.assign(f"getelementptr {type_name(self._stored)}, {self}, {index}")
        return Pointer(self.function, self.dtype, name, lanes)

    def __getitem__(self, index: Index) -> Value:
        return (self + index).load()

    def __setitem__(self, index: Index, value: Value | float) -> None:
        (self + index).store(value if isinstance(value, Value) else self.function.constant(value, self.dtype))

    def address(self) -> Value:
        return self.function.emit(INT64, self.lanes, f"ptrtoint {self} to {type_name(INT64, self.lanes)}")

    def load(self, lanes: int = 1, mask: Index | None = None) -> Value:
        function, dtype = self.function, self._stored
        if self.lanes == 1 and _is_full(mask, lanes):
            value = function.emit(dtype, lanes, f"load {type_name(dtype, lanes)}, {self}, align {dtype.itemsize}")
        else:
            name, where = self._masked("load", "gather", lanes, mask)
            value = function.intrinsic(name, [*where, function.constant(0, dtype, lanes)], dtype, lanes)
        return value.astype(self.dtype)

    def store(self, value: Value, mask: Index | None = None) -> None:
        value = value.astype(self._stored)
        # LLVM 22 miscompiles a narrowing masked store of one lane: it writes the value at its old width.
        is_narrow = isinstance(mask, int) and mask < value.lanes and (mask == 1 or not self.function.has_masks)
        if self.lanes == 1 and isinstance(mask, int) and is_narrow:
            value = value.shuffle(range(mask))
        if self.lanes == 1 and _is_full(mask, value.lanes):
            self.function.do(f"store {value}, {self}, align {value.dtype.itemsize}")
        else:
            name, where = self._masked("store", "scatter", value.lanes, mask)
            self.function.intrinsic(name, [value, *where])

    def prefetch(self) -> None:
        """Asks for the cache line, to be read soon. The address need not be valid."""
        reading, second_level, data = (self.function.constant(x, INT32) for x in (0, 2, 1))
        self.function.intrinsic("prefetch.p0", [self, reading, second_level, data])

    def exchange(self, number: int) -> Value:
        """Stores an int64 and gives the one that was there, in one step that no other thread can come between."""
        return self.function.emit(INT64, 1, f"atomicrmw xchg {self}, i64 {number} seq_cst")

    def _masked(self, dense: str, sparse: str, lanes: int, mask: Index | None) -> tuple[str, list[Any]]:
        """The name of a masked intrinsic, and its arguments that say where. `sparse` is for an address in each lane."""
        if not isinstance(mask, Value) or mask.dtype != BOOL:
            mask = self.function.first_lanes(lanes if mask is None else mask, lanes)
        kind, pointer = (dense, "p0") if self.lanes == 1 else (sparse, f"v{lanes}p0")
        alignment = self.function.constant(self._stored.itemsize, INT32)
        return f"masked.{kind}.{_suffix(self._stored, lanes)}.{pointer}", [self, alignment, mask]


def _is_full(mask: Index | None, lanes: int) -> bool:
    return mask is None or (isinstance(mask, int) and mask >= lanes)


class Function:
    """The body of one function, under construction."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.target = module.target
        self.has_masks = module.target.has("avx512f")  # Elsewhere a masked store is slow or missing.
        self.lines = ["start:"]
        self.is_hasty = False  # whether to compile it several times faster, into slower code
        self._block = "start"
        self._names = 0

    def fresh(self, prefix: str = "%v") -> str:
        """A name that is not yet used in this function."""
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, instruction: str) -> None:
        """Appends an instruction that has no result."""
        self.lines.append(f"  {instruction}")

    def assign(self, instruction: str) -> str:
        """Appends an instruction, and returns the name of its result."""
        self._names += 1
        name = f"%v{self._names}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def emit(self, dtype: DType, lanes: int, instruction: str) -> Value:
        """Appends an instruction whose result is a scalar or a vector."""
        return Value(self, dtype, lanes, self.assign(instruction))

    def constant(self, number: Any, dtype: DType, lanes: int = 1) -> Value:
        scalar = Value(self, dtype, 1, self._spelt(number, dtype))
        return scalar if lanes == 1 else scalar.splat(lanes)

    def _spelt(self, number: Any, dtype: DType) -> str:
        if type(number) is Address and number:
            return f"ptrtoint (ptr @{self.module.symbol(number)} to i64)"
        return _literal(number, dtype)

    def pointer_to(self, address: int) -> Pointer:
        """A pointer to bytes in this process's memory, which is a constant and so may be used in any block."""
        return Pointer(self, BYTE, f"@{self.module.symbol(Address(address))}")

    def vector(self, numbers: Sequence[Any], dtype: DType) -> Value:
        element = type_name(dtype)
        items = ", ".join([f"{element} {_literal(number, dtype)}" for number in numbers])
        return Value(self, dtype, len(numbers), f"<{items}>")

    def table(self, words: Sequence[int | Pointer]) -> Pointer:
        """Constant int64s that are stored with the code. A pointer must be to a function or to another table."""
        texts = [
            f"ptrtoint ({word} to i64)" if isinstance(word, Pointer) else self._spelt(word, INT64) for word in words
        ]
        items = f"[{len(words)} x i64] [{', '.join(f'i64 {text}' for text in texts)}]"
        name = self.module.tables.setdefault(items, f"@table{len(self.module.tables)}")
        return Pointer(self, INT64, name)

    def first_lanes(self, count: Index, lanes: int) -> Value:
        """A boolean vector that holds in the first `count` lanes."""
        if isinstance(count, Value):
            return self.vector(range(lanes), INT64) < count
        return self.vector([lane < count for lane in range(lanes)], BOOL)

    def match(self, *operands: Value | float, lanes: int = 1) -> list[Value]:
        """The operands with one dtype and width. Numbers alone are taken as int64."""
        dtype = INT64
        for operand in operands:
            if isinstance(operand, Value):
                dtype, lanes = operand.dtype, max(lanes, operand.lanes)
        return [x.splat(lanes) if isinstance(x, Value) else self.constant(x, dtype, lanes) for x in operands]

    def stack(self, dtype: DType, count: int) -> Pointer:
        """Room for `count` elements, which lasts until the function returns."""
        name = self.fresh()
        self.lines.insert(1, f"  {name} = alloca {type_name(dtype)}, i64 {count}, align 64")
        return Pointer(self, dtype, name)

    def call(self, callee: str | Value, arguments: Sequence[Any], dtype: DType | None = None, lanes: int = 1) -> Any:
        """Calls a function by name or address. Returns a Value if a result `dtype` is given."""
        name = f"@{callee}" if isinstance(callee, str) else callee.pointer(BYTE).name
        listed = ", ".join(f"i64 {self._spelt(x, INT64)}" if isinstance(x, int) else str(x) for x in arguments)
        if dtype is None:
            return self.do(f"call void {name}({listed})")
        return self.emit(dtype, lanes, f"call {type_name(dtype, lanes)} {name}({listed})")

    def intrinsic(self, name: str, arguments: Sequence[Any], dtype: DType | None = None, lanes: int = 1) -> Any:
        """Calls `llvm.<name>`, and declares it on first use."""
        if name not in self.module.declarations:
            types = ", ".join(str(x).removesuffix(f" {x.name}") for x in arguments)
            result = "void" if dtype is None else type_name(dtype, lanes)
            self.module.declarations[name] = f"declare {result} @llvm.{name}({types})"
        return self.call(f"llvm.{name}", arguments, dtype, lanes)

    def _enter(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self._block = block

    def repeat(self, body: Callable[..., Sequence[Value]], carried: Sequence[Value] = ()) -> list[Value]:
        """A do-while loop. `body(*carried)` returns whether to go on, then the next carried values."""
        current, close = self._open_loop(carried)
        again, *following = body(*current)
        close(again, following)
        return following

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """A loop whose body is what a `for` statement over this writes. That statement must run to its end.

        Unless both ends are ints, the body runs at least once, so `start` must be less than `stop`.
        """
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        (position,), close = self._open_loop(self.match(start))
        yield position
        following = position + step
        close(following < stop, [following])

    def _open_loop(self, carried: Sequence[Value]) -> tuple[list[Value], Callable[[Value, Sequence[Value]], None]]:
        """Starts a loop. Returns the carried values as its body sees them, and a function that ends the body."""
        before, head, after = self._block, self.fresh("loop"), self.fresh("done")
        self.do(f"br label %{head}")
        self._enter(head)
        current = [Value(self, x.dtype, x.lanes, self.fresh()) for x in carried]

        def close(again: Value, following: Sequence[Value]) -> None:
            at = self.lines.index(f"{head}:") + 1
            self.lines[at:at] = [
                _phi(x, (first, before), (later, self._block)) for x, first, later in zip(current, carried, following)
            ]
            self.do(f"br {again}, label %{head}, label %{after}")
            self._enter(after)

        return current, close

    def loop(self, count: Index, body: Callable[..., Any], carried: Sequence[Value] = ()) -> list[Value]:
        """Runs `carried = body(i, *carried)` for i in range(count). A count that is a Value must be positive."""
        if isinstance(count, int) and count <= 1:
            return list(body(0, *carried) or ()) if count else list(carried)

        def step(i: Value, *values: Value) -> list[Value]:
            results = body(i, *values) or ()
            following = i + 1
            return [following < count, following, *results]

        return self.repeat(step, [self.constant(0, INT64), *carried])[1:]

    def branch(
        self, condition: Value, then: Callable[[], Any], otherwise: Sequence[Value] = (), is_rare: bool = False
    ) -> list[Value]:
        """The values that `then()` returns if the scalar `condition` holds, or else `otherwise`."""
        before, taken, after = self._block, self.fresh("then"), self.fresh("join")
        self.do(f"br {condition}, label %{taken}, label %{after}{_RARELY * is_rare}")
        self._enter(taken)
        results = then()
        last = self._block
        self.do(f"br label %{after}")
        self._enter(after)
        merged = [Value(self, x.dtype, x.lanes, self.fresh()) for x in otherwise]
        self.lines += [_phi(x, (results[i], last), (otherwise[i], before)) for i, x in enumerate(merged)]
        return merged

    def either(self, condition: Value, *sides: Callable[[], Sequence[Value]], is_rare: bool = False) -> list[Value]:
        """The values that the first of two sides returns if the scalar `condition` holds, or else the second's."""
        starts, after, ends = [self.fresh("side") for _ in sides], self.fresh("join"), []
        self.do(f"br {condition}, label %{starts[0]}, label %{starts[1]}{_RARELY * is_rare}")
        for start, side in zip(starts, sides):
            self._enter(start)
            ends.append([(x, self._block) for x in side()])
            self.do(f"br label %{after}")
        self._enter(after)
        merged = [Value(self, x.dtype, x.lanes, self.fresh()) for x, _ in ends[0]]
        self.lines += [_phi(*each) for each in zip(merged, *ends)]
        return merged

    def rarely(self, condition: Value, then: Callable[[], object]) -> None:
        """A branch that is seldom taken, so that the code around it keeps its values in registers."""
        self.branch(condition, then, is_rare=True)

    def return_if(self, condition: Value, result: Value | Callable[[], Value] | None = None) -> None:
        """Returns `result`, or what it gives when called, from the function if the scalar `condition` holds."""

        def leave() -> None:
            self.do(f"ret {'void' if result is None else result() if callable(result) else result}")
            self._enter(self.fresh("unreachable"))

        self.rarely(condition, leave)


def _phi(result: Value, *sources: tuple[Value, str]) -> str:
    """The instruction that gives `result` one of the values, according to the block that control came from."""
    edges = ", ".join(f"[{value.name}, %{block}]" for value, block in sources)
    return f"  {result.name} = phi {type_name(result.dtype, result.lanes)} {edges}"


class Module:
    """Functions to be compiled together. Two with the same text are compiled once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self.tables: dict[str, str] = {}  # the name of each, by its contents
        self.symbols: dict[int, str] = {}  # the name of each `Address`
        self._names: dict[tuple[str, str], str] = {}
        self._keys: dict[Hashable, str] = {}

    def define(
        self, body: Callable[..., Value | None], *parameters: DType | tuple[DType] | None, key: Hashable = None
    ) -> str:
        """Writes `body(function, *arguments)` as a function, and returns its name.

        Each parameter is given as a dtype for a pointer to such elements, as `(dtype,)` for a scalar, or as None for
        an int64. If the `key` was seen before, the function that was written then is reused and `body` is not called.
        """
        if key is not None and key in self._keys:
            return self._keys[key]
        function = Function(self)
        arguments = [
            Pointer(function, kind, function.fresh())
            if isinstance(kind, np.dtype)
            else Value(function, kind[0] if kind else INT64, 1, function.fresh())
            for kind in parameters
        ]
        result = body(function, *arguments)
        function.do("ret void" if result is None else f"ret {result}")
        returns = "void" if result is None else type_name(result.dtype, result.lanes)
        lines = "\n".join(function.lines)
        text = f"({', '.join(map(str, arguments))}) nounwind{' noinline optnone' * function.is_hasty} {{\n{lines}\n}}"
        name = self._keys[key] = self._names.setdefault((returns, text), f"f{len(self._names)}")
        return name

    def symbol(self, address: Address) -> str:
        return self.symbols.setdefault(address, f"address{len(self.symbols)}")

    def load(self) -> Library:
        """Compiles the functions into this process."""
        return Library(str(self), self.target, self.symbols)

    def __str__(self) -> str:
        definitions = [f"define {returns} @{name}{text}" for (returns, text), name in self._names.items()]
        tables = [f"{name} = private constant {items}" for items, name in self.tables.items()]
        symbols = map(declaration, self.symbols.values())
        return "\n".join([*self.declarations.values(), *symbols, *tables, *definitions])
