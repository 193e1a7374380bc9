"""The order of kernels, and which results are written in place."""

import pytest
from programs import VECTOR, kernels


def test_an_update_overwrites_its_input_after_the_last_read():
    def function(xp, w):
        return w - 1, xp.sum(w * w, (0,), False)

    assert kernels(function, VECTOR, replacing=[0]) == ["loop[8] multiply sum", "loop[8] subtract"]


@pytest.mark.parametrize(
    ("function", "count"),
    [(lambda xp, a, b: (b, a), 3), (lambda xp, a, b: (xp.getitem(a, (slice(None, None, -1),)), b + 1), 3)],
)
def test_a_result_that_cannot_be_written_in_place_is_copied(function, count):
    assert len(kernels(function, VECTOR, VECTOR, replacing=[0, 1])) == count
