"""What the op table cannot show of `bincount`, `sliding_window_view`, `polyfit` and `where=`."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tapegrad as tg

WEIGHTS = np.array([1.0, 2.0, 4.0])


def test_jit_has_a_program_for_each_length_of_bincount():
    compiled = tg.jit(lambda labels: np.bincount(labels, WEIGHTS, 2))
    for labels in ([0, 1, 1], [3, 0, 3], [0, 0, 0]):
        assert compiled(np.array(labels)).tolist() == np.bincount(labels, WEIGHTS, 2).tolist()
    assert len(compiled.programs) == 2


def test_labels_that_are_mapped_need_room(mode):
    def counts(minlength):
        return mode(tg.vmap(lambda labels: np.bincount(labels, WEIGHTS, minlength)))(np.array([[0, 1, 1], [2, 2, 0]]))

    assert counts(3).tolist() == [[1, 6, 0], [4, 0, 3]]
    for minlength in (0, 2):
        with pytest.raises(ValueError, match="minlength="):
            counts(minlength)


def test_a_negative_label_raises(mode):
    with pytest.raises(ValueError, match="bincount: got the label -1"):
        mode(tg.bincount)(tg.tensor([2, -1]))


def test_windows_follow_their_base_and_are_read_only():
    x = tg.zeros(3)
    windows = sliding_window_view(x, 2)
    x[1] = 5
    assert windows.tolist() == [[0, 5], [5, 0]]
    with pytest.raises(ValueError, match="read-only"):
        windows[0][0] = 1


def test_polyfit_warns_of_a_poor_fit():
    with pytest.warns(np.exceptions.RankWarning):
        tg.polyfit([1, 1, 1], [1, 2, 3], 1)


def test_std_ignores_what_where_leaves_out(mode):
    slope = mode(tg.grad(lambda x: np.std(x, where=np.isfinite(x))))
    assert slope(np.array([1.0, np.inf, 3.0, np.nan])).tolist() == pytest.approx([-0.5, 0, 0.5, 0])
    assert slope(np.array([0.1, 0.1, 0.1, np.nan])).tolist() == [0, 0, 0, 0]
    with pytest.raises(ValueError, match="both ddof and correction"):
        tg.var([1, 2], ddof=1, correction=1)


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize(
    "start, stop, num", [(0, 49, 50), (-3, 2, 4), (0, 1, 50), (9, 2, 1), (0, 1, 0), ([0, 5], 9, 7)]
)
def test_whole_numbers_between_tensors_are_numpys(start, stop, num, endpoint):
    def points(first):
        return tg.linspace(first, stop, num, endpoint, dtype="int64")

    expected = np.linspace(start, stop, num, endpoint, dtype="int64")
    for run in (points, tg.jit(points)):
        np.testing.assert_array_equal(run(tg.tensor(start)).numpy(), expected, strict=True)
