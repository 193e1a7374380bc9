"""The patterns of a `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from tapegrad.autograd.capture.language import attributes, brackets, operations
from tapegrad.autograd.capture.language.evaluation import Expressions
from tapegrad.autograd.capture.values import MISSING


def matches(scope: Expressions, pattern: ast.pattern, subject: Any) -> bool:
    """Whether the subject fits. It sets the variables that the pattern names."""
    interpreter = scope.interpreter

    def all_match(patterns: Sequence[ast.pattern], parts: Sequence[Any]) -> bool:
        is_whole = len(patterns) == len(parts) and not any(x is MISSING for x in parts)
        return is_whole and all(matches(scope, x, part) for x, part in zip(patterns, parts))

    def is_of(kinds: Any) -> bool:
        return interpreter.call(isinstance, subject, kinds)

    match pattern:
        case ast.MatchValue(value):
            return interpreter.decide(operations.compare(interpreter, ast.Eq, subject, scope.value(value)))
        case ast.MatchSingleton(value):
            return interpreter.decide(operations.compare(interpreter, ast.Is, subject, value))
        case ast.MatchOr(patterns):
            return any(matches(scope, x, subject) for x in patterns)
        case ast.MatchAs(name=name) | ast.MatchStar(name=name):
            inner = getattr(pattern, "pattern", None)
            if inner and not matches(scope, inner, subject):
                return False
            if name:
                scope.frame.set(name, subject)
            return True
        case ast.MatchSequence(patterns) if is_of(Sequence) and not is_of((str, bytes, bytearray)):
            parts = list(interpreter.iterate(subject))
            for star in (i for i, x in enumerate(patterns) if isinstance(x, ast.MatchStar)):
                if (end := len(parts) - (len(patterns) - 1 - star)) >= star:
                    parts[star:end] = [parts[star:end]]
            return all_match(patterns, parts)
        case ast.MatchMapping(keys, patterns, rest) if is_of(Mapping):
            remaining = dict(brackets.pairs(interpreter, subject))
            parts = [remaining.pop(key, MISSING) for key in scope.values(keys)]
            if rest:
                scope.frame.set(rest, remaining)
            return all_match(patterns, parts)
        case ast.MatchClass(kind, patterns, names, named_patterns) if is_of(scope.value(kind)):
            order = getattr(scope.value(kind), "__match_args__", None)
            first = [attributes.get(interpreter, subject, x, MISSING) for x in order] if order else [subject]
            parts = [*first[: len(patterns)], *(attributes.get(interpreter, subject, x, MISSING) for x in names)]
            return all_match([*patterns, *named_patterns], parts)
    return False
