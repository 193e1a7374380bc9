"""Unknown lengths act as ints do, and their formulas hold wherever their questions get the same answers."""

import itertools

import numpy as np
import pytest

from tapegrad.backends.compiler.ir.indices import range_length, sliced
from tapegrad.backends.compiler.ir.lengths import Unknowns, broadcast_shapes, surely_divides

FUNCTIONS = [
    lambda a, b: (a + 2) * (b - 1) * 3 - a,
    lambda a, b: ((a + 2) * (b + 2) * 8 // (b + 2), (4 * a + 7) // 2, (4 * a - 7) // -2, (2 * a * b + b) // 2),
    lambda a, b: ((a - 3) // 2 + 1, -(-a // b), a % b, 20 % a, 20 // b, (a * a + 1) // a),
    lambda a, b: (min(a, b), max(a, 4), abs(a - b), a if a - b else -1),
    lambda a, b: (a == b, a != 3, a <= b, a >= 5, b > 2, a == 2.0, a > 2.5),
    lambda a, b: (len(range(a)), len([0] * b), int(a / 2), int(7.5 - b), a * np.int64(2)),
    lambda a, b: broadcast_shapes((a, 1, b), (a, 1), (1,)),
    lambda a, b: [range_length(sliced(a, slice(*ends))) for ends in [(b,), (-b, None), (1, b, 3), (b, None, -1)]],
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_formula_is_right_or_refuses_and_cases_do_not_overlap(function):
    pairs, cases = list(itertools.product(range(1, 9), repeat=2)), []
    for pair in pairs:
        if all(case(*pair) is None for case in cases):
            unknowns = Unknowns(pair)
            cases.append(unknowns.evaluator(function(*unknowns.lengths)))
    for pair in pairs:
        (value,) = [x for case in cases if (x := case(*pair)) is not None]
        np.testing.assert_array_equal(value, function(*pair))


def test_arithmetic_asks_nothing():
    unknowns = Unknowns([5, 7])
    assert unknowns.evaluator(FUNCTIONS[1](*unknowns.lengths))(100, 31) == FUNCTIONS[1](100, 31)


def test_an_int_holds_for_one_length_alone():
    unknowns = Unknowns([5, 7])
    evaluate = unknowns.evaluator([int(unknowns.lengths[0]), unknowns.lengths[1]])
    assert (evaluate(5, 9), evaluate(6, 7)) == ((5, 9), None)


def test_dividing_by_chance_is_not_dividing_surely():
    a, b = Unknowns([4, 8]).lengths
    assert surely_divides(a + 2, (a + 2) * (b + 1) * 3) and surely_divides(2, 4 * a)
    assert not surely_divides(a, b) and not surely_divides(2, a) and not surely_divides(a, 16)
