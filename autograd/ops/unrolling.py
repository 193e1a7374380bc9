"""Rewrites the syntax tree of one of the tape's functions, for a known op, so that it does the same in fewer steps.

The rewrites are a compiler's usual ones: inline small functions, unroll loops, and work out what is known beforehand.
They understand just the forms that `apply` and `replay` use, and keep the line numbers, for tracebacks and debuggers.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tapegrad.autograd.core.op import Op

Tree = Any  # a node of `ast`


def substituted(tree: Tree, values: Mapping[str, Tree], place: Tree = None) -> Tree:
    """A copy that reads these values in place of these names. It counts as written at `place`, if that is given."""
    if isinstance(tree, list):
        return [substituted(x, values, place) for x in tree]
    if not isinstance(tree, ast.AST):
        return tree
    if isinstance(tree, ast.Name) and tree.id in values and isinstance(tree.ctx, ast.Load):
        return substituted(values[tree.id], {}, place or tree)
    fields = {name: substituted(x, values, place) for name, x in ast.iter_fields(tree)}
    return ast.copy_location(type(tree)(**fields), place or tree)


def _name(node: Tree) -> str:
    """The source of a name, of its attribute or of its item at a constant place. It is "" for anything else."""
    if isinstance(node, ast.Attribute):
        return f"{_name(node.value)}.{node.attr}"
    if isinstance(node, ast.Subscript):
        return f"{_name(node.value)}[{getattr(node.slice, 'value', '')}]"
    return getattr(node, "id", "")


def _bound(callee: Tree, call: ast.Call) -> dict[str, Tree]:
    names = [each.arg for each in callee.args.args]
    return dict(zip(names[::-1], callee.args.defaults[::-1])) | dict(zip(names, call.args))


class Inliner(ast.NodeTransformer):
    """Puts a function's body in the place of a statement `function(...)` or `name = function(...)`.

    The function may return only in its last line. It shares its variables with the caller, so they must not clash.
    """

    def __init__(self, definitions: Mapping[str, Tree]) -> None:
        self._definitions = definitions

    def visit_Assign(self, node: Tree) -> Tree:
        if not isinstance(node.value, ast.Call) or not (callee := self._definitions.get(_name(node.value.func))):
            return node
        body = substituted(callee.body, _bound(callee, node.value), node)
        return [*body[:-1], ast.Assign(node.targets, body[-1].value)] if isinstance(node, ast.Assign) else body

    visit_Expr = visit_Assign


class Unroller(ast.NodeTransformer):
    """Writes out the loops over the op's operands, and puts in what is known of the op.

    Each of the `lists` has an item for each operand, and becomes the variables that are named for it.
    The op's plain attributes become constants, so Python drops the branches that they rule out. A call of its kernel
    or of a rule becomes the body of the lambda that `as_lambda` finds for it, if any.
    """

    def __init__(self, op: Op, lists: Mapping[str, Sequence[str]], as_lambda: Callable[[Any], Tree]) -> None:
        self._op, self._lists, self._as_lambda = op, lists, as_lambda
        self._kernels = {"op.forward": op.forward} | {f"rules[{i}]": rule for i, rule in enumerate(op.rules)}

    def _variables(self, name: str, context: type[ast.expr_context] = ast.Load) -> list[Tree]:
        return [ast.Name(variable, context()) for variable in self._lists[name]]

    def _is_list(self, node: Tree) -> bool:
        return isinstance(node, ast.Name) and node.id in self._lists

    def visit_For(self, node: Tree) -> Tree:
        body, first = node.body, node.body[0]
        if isinstance(first, ast.Assign) and self._is_list(getattr(first.value, "value", None)):  # as in x = args[i]
            body = substituted(body[1:], {_name(first.targets[0]): first.value})
        lines = [line for i in self._op.places for line in substituted(body, {node.target.id: ast.Constant(i)})]
        return self.visit(ast.Module(lines, [])).body

    def visit_Assign(self, node: Tree) -> Tree:
        target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
        if not self._is_list(target):
            return self.generic_visit(node)
        is_repeated = isinstance(node.value, ast.BinOp)  # as in [None] * n
        values = node.value.left.elts * self._op.arity if is_repeated else self.visit(node.value).elts
        return [ast.Assign([x], value) for x, value in zip(self._variables(_name(target), ast.Store), values)]

    visit_AnnAssign = visit_Assign

    def visit_Name(self, node: ast.Name) -> Tree:
        return ast.List(self._variables(node.id), ast.Load()) if self._is_list(node) else node

    def visit_Starred(self, node: Tree) -> Tree:
        return self._variables(node.value.id) if self._is_list(node.value) else node

    def visit_Subscript(self, node: Tree) -> Tree:
        if self._is_list(node.value):
            return ast.Name(self._lists[node.value.id][node.slice.value], node.ctx)
        return self.generic_visit(node)

    def visit_Call(self, node: Tree) -> Tree:
        name = _name(node.func)
        if name in ("any", "tuple") and self._is_list(node.args[0]):
            items = self._variables(node.args[0].id)
            if name == "tuple":
                return ast.Tuple(items, ast.Load())
            return ast.BoolOp(ast.Or(), items) if len(items) > 1 else items[0]
        self.generic_visit(node)
        callee = self._as_lambda(self._kernels[name]) if self._kernels.get(name) else None
        return substituted(callee.body, _bound(callee, node), node) if callee else node

    def visit_Attribute(self, node: Tree) -> Tree:
        if _name(node.value) == "op" and _is_literal(value := getattr(self._op, node.attr)):
            return ast.Constant(value)
        return self.generic_visit(node)


def _is_literal(value: object) -> bool:
    return all(map(_is_literal, value)) if type(value) is tuple else type(value) in (int, bool, str)
