"""Writes CUDA C: a device function for each loop, and a kernel for each level or resident nest that calls them."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.cuda import launches
from tapegrad.backends.compiler.cuda.expressions import c_type, cast, expression, literal, unsigned_type
from tapegrad.backends.compiler.cuda.launches import Cut, Level
from tapegrad.backends.compiler.cuda.nests import Code
from tapegrad.backends.compiler.cuda.residents import Resident
from tapegrad.backends.compiler.cuda.teams import TERMS_AT_ONCE, Teams, form_teams, kept_axes, results, terms
from tapegrad.backends.compiler.ir.kernels import Access, Kernel, Step, neutral_value, reductions, total_dtype
from tapegrad.backends.compiler.ir.nodes import UPDATES

OPTIONS = ("--fmad=false",)  # a * a - b * b must be 0 where a == b, as in eager code

_FIXED_TABLE = "const word* __restrict__ table"
_PREAMBLE = """typedef unsigned long long word;

// Adds to a value of any size, through the aligned 32 bits around it.
template <typename T> __device__ void add_small(T* at, T value) {
  unsigned* whole = (unsigned*)((word)at & ~3ULL);
  unsigned shift = ((word)at & 3) * 8, mask = (sizeof(T) == 1 ? 0xFFu : 0xFFFFu) << shift, seen = *whole, old;
  do {
    old = seen;
    unsigned sum = (unsigned)(T)((T)((old & mask) >> shift) + value);
    seen = atomicCAS(whole, old, (old & ~mask) | ((sum << shift) & mask));
  } while (seen != old);
}
"""


def _indent(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _coordinates(kernel: Kernel, axes: Sequence[int], flat: str) -> list[str]:
    lines, inner = [], 1
    for axis in reversed(axes):
        wraps = f" % {kernel.shape[axis]}" if axis != axes[0] else ""
        lines.append(f"const index x{axis} = {flat} / {inner}{wraps};")
        inner *= kernel.shape[axis]
    return lines


def _position(strides: Sequence[int]) -> str:
    return " + ".join(f"x{axis} * {stride}" for axis, stride in enumerate(strides) if stride) or "0"


def _element(kernel: Kernel, place: int, offsets: Sequence[str] = ()) -> str:
    access = kernel.accesses[place]
    position = " + ".join([_position(access.strides), *offsets])
    return f"p{place}[{position}]" if access.buffer else f"p{place} + {position}"


def _statement(kernel: Kernel, place: int, step: Step) -> str:
    operands, kind = [f"v{i}" for i in step.operands], c_type(step.dtype)
    if step.op in ("bid", "set_if_highest"):
        bid = f"(word)({_position([math.prod(kernel.shape[i + 1 :]) for i in range(len(kernel.shape))])})"
        if step.op == "bid":
            return f"atomicMax(&{_element(kernel, step.detail, operands[1:])}, {bid});"
        target, highest = (_element(kernel, at, operands[1:]) for at in step.detail)
        return f"if ({highest} == {bid}) {target} = {operands[0]};"
    if step.op in ("set", "add_to"):
        target = _element(kernel, step.detail, operands[1:])
        if step.op == "set":
            return f"{target} = {operands[0]};"
        if len(operands) == 1:
            return f"{target} = {expression('add', step.dtype, target, operands[0])};"
        if step.dtype.itemsize < 4:
            return f"add_small(&{target}, {operands[0]});"
        atomic = kind if step.dtype.kind == "f" else unsigned_type(step.dtype)
        return f"atomicAdd(({atomic}*)&{target}, ({atomic}){operands[0]});"
    if step.op == "constant":
        value = literal(step.detail, step.dtype)
    elif step.op == "load":
        value = _element(kernel, step.detail, operands)
    elif step.op == "cast":
        value = cast(operands[0], kernel.steps[step.operands[0]].dtype, step.dtype)
    else:
        value = expression(step.op, step.dtype, *operands)
    return f"const {kind} v{place} = {value};"


def _target(step: Step) -> int | None:
    """The position of the access that an update writes through."""
    return step.detail[0] if step.op == "set_if_highest" else step.detail if step.op in UPDATES else None


def _combining(teams: Teams, total: str, dtype: DType, op: str) -> list[str]:
    """Leaves a team's total with its first member. The order is fixed, so the rounding is too."""
    kind, halves = c_type(dtype), f"for (int half = {teams.size // 2}; half > 0; half /= 2) {{"
    combined = expression(op, dtype, "other", total)
    if not teams.need_barriers:
        shuffle = f"  const {kind} other = __shfl_xor_sync(~0u, {total}, half);"
        return [halves, shuffle, f"  {total} = {combined};", "}"] if teams.size > 1 else []
    apart = 1 if teams.are_neighbours else teams.count
    mine, other = (f"(({kind}*)shared)[threadIdx.x{more}]" for more in ("", f" + half * {apart}"))
    return [
        f"{mine} = {total};",
        halves,
        "  __syncthreads();",
        f"  if (member < half) {{ const {kind} other = {other}; {mine} = {total} = {combined}; }}",
        "}",
        "__syncthreads();",
    ]


def _reduction(kernel: Kernel, teams: Teams, body: list[str], guarded: Container[int]) -> list[str]:
    """A team of threads works on each result."""
    count, size, are_neighbours = teams
    member, which = (f"% {size}", f"/ {size}") if are_neighbours else (f"/ {count}", f"% {count}")
    start, add, finish = [], [], []
    for n, step in enumerate(x for x in kernel.steps if x.op in REDUCTIONS):
        dtype = total_dtype(step, terms(kernel) // size)
        kind, combine = c_type(dtype), REDUCTIONS[step.op]
        start.append(f"{kind} total{n} = {literal(neutral_value(step.op, dtype), dtype)};")
        add.append(f"total{n} = {expression(combine, dtype, f'({kind})v{step.operands[0]}', f'total{n}')};")
        finish += _combining(teams, f"total{n}", dtype, combine)
        condition = "member == 0 && i < stop" + " && passed" * (step.detail in guarded)
        finish.append(f"if ({condition}) {_element(kernel, step.detail)} = total{n};")
    inner = [*_coordinates(kernel, kernel.reduced, "j"), *body, *add]
    return [
        f"const int member = threadIdx.x {member};",
        f"for (index first = start; first < stop; first += {count}) {{",
        *_indent(
            [f"const index i = first + threadIdx.x {which};", *_coordinates(kernel, kept_axes(kernel), "i"), *start]
        ),
        f"  #pragma unroll {TERMS_AT_ONCE}",
        f"  for (index j = member; j < (i < stop ? {terms(kernel)} : 0); j += {size}) {{",
        *_indent(_indent(inner)),
        "  }",
        *_indent(finish),
        "}",
    ]


def _function(kernel: Kernel, share: int, threads: int, guarded: Container[int]) -> str:
    """The parameters and body of a function in which block number `block` computes `share` results.

    It writes through the `guarded` accesses only if `passed`. Its other results may be indices that are still needed.
    """
    reach = max(kernel.points, *(abs(bound) for x in kernel.accesses for bound in kernel.span(x)))
    body = [
        "if (passed) " * (_target(step) in guarded) + _statement(kernel, i, step)
        for i, step in enumerate(kernel.steps)
        if step.op not in REDUCTIONS
    ]
    lines = [
        f"typedef {'int' if reach < 2**30 else 'long long'} index;",
        f"const index start = (index)block * {share}, left = {results(kernel)} - start;",
        f"const index stop = start + (left < {share} ? left : {share});",
    ]
    if reductions(kernel):  # even of one term, which leaves no reduced axis
        lines += _reduction(kernel, form_teams(kernel, share, threads), body, guarded)
    else:
        loop = f"for (index i = start + threadIdx.x; i < stop; i += {threads}) {{"
        lines += [loop, *_indent([*_coordinates(kernel, kept_axes(kernel), "i"), *body]), "}"]
    pointers = [f"{_parameter(x)} p{i}" for i, x in enumerate(kernel.accesses)]
    return "\n".join(
        [f"({', '.join(['int block', 'word* shared', 'bool passed', *pointers])}) {{", *_indent(lines), "}"]
    )


def _parameter(access: Access) -> str:
    return f"{c_type(access.buffer.dtype)}*" if access.buffer else "long long"


class Source:
    """`address(access)` gives C for where an access starts, from the kernels' parameters `table` and `arena`.

    The `guarded` slots are written only if the C condition `passed` holds.
    """

    def __init__(self, address: Callable[[Access], str], guarded: Container[object], passed: str) -> None:
        self._address, self._guarded, self._passed = address, guarded, passed
        self._functions: dict[tuple[str, str], str] = {}  # the name for each qualifier and text
        self._kernels: list[str] = []

    def add(self, level: Level) -> str:
        """Writes the kernel for a level's chains, which take its blocks in order. Returns its name."""
        lines, first = [], 0
        for chain in level.chains:
            block = f"blockIdx.x - {first}"
            calls = [self._call(x, chain.cut, block, self._address, "__noinline__") for x in chain.kernels]
            first += chain.cut.blocks
            body = [line for call in calls for line in (call, "__syncthreads();")]
            lines += [f"if (blockIdx.x < {first}) {{", *_indent([*body[:-1], "return;"]), "}"]
        return self._add_kernel(_FIXED_TABLE, lines)

    def add_resident(self, resident: Resident) -> str:
        """Writes its kernel. The compiler may put the loops in line, since each is called on every pass."""

        def address(access: Access) -> str:
            if access.buffer is None or access.buffer not in resident.variables:
                return self._address(access)
            return f"{resident.variables[access.buffer]} + {access.offset * access.buffer.dtype.itemsize}LL"

        lines = [f"__shared__ word {name}[{-(-buffer.nbytes // 8)}];" for buffer, name in resident.shared.items()]
        depth = 0
        for part in resident.parts:
            if isinstance(part, Code):
                line = part.line.format(*map(address, part.accesses))
            else:
                block = "blockIdx.x" if resident.cuts[part].blocks > 1 else "0"
                line = self._call(part, resident.cuts[part], block, address, "__forceinline__") + " __syncthreads();"
            depth -= line.startswith("}")
            lines.append("  " * depth + line)
            depth += line.endswith("{")
        return self._add_kernel(_FIXED_TABLE, lines)

    def add_serial(self, lines: Sequence[str]) -> str:
        """Writes a kernel in which one thread runs the lines. They may change the table."""
        return self._add_kernel("word* table", lines)

    def _add_kernel(self, table: str, lines: Sequence[str]) -> str:
        name = f"level{len(self._kernels)}"
        head = f'extern "C" __global__ void __launch_bounds__({launches.THREADS})'
        body = _indent([f"__shared__ word shared[{launches.THREADS}];"] * (table == _FIXED_TABLE) + list(lines))
        self._kernels.append("\n".join([head, f"{name}({table}, char* arena) {{", *body, "}"]))
        return name

    def _call(self, kernel: Kernel, cut: Cut, block: str, address: Callable[[Access], str], qualifier: str) -> str:
        guarded = {i for i, x in enumerate(kernel.accesses) if x.writes and x.storage in self._guarded}
        text = _function(kernel.coalesced(), cut.share(kernel), cut.threads, guarded)
        name = self._functions.setdefault((qualifier, text), f"loop{len(self._functions)}")
        pointers = [f"({_parameter(x)})({address(x)})" for x in kernel.accesses]
        return f"{name}({', '.join([block, 'shared', self._passed if guarded else 'true', *pointers])});"

    def __str__(self) -> str:
        functions = [f"__device__ {qualifier} void {name}{text}" for (qualifier, text), name in self._functions.items()]
        return "\n\n".join([_PREAMBLE, *functions, *self._kernels]) + "\n"
