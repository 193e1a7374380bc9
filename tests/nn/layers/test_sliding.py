"""Convolution and pooling remember the settings that they have checked."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.nn import functional


@pytest.mark.parametrize("size", [2.0, (2.0, 2.0)])
def test_a_float_is_refused_after_the_equal_int_was_taken(size):
    x = tg.ones((1, 1, 4, 4))
    functional.max_pool2d(x, 2), functional.max_pool2d(x, (2, 2))
    with pytest.raises(TypeError, match="kernel_size must be an int"):
        functional.max_pool2d(x, size)


@pytest.mark.parametrize("make", [list, np.array, tg.tensor])
def test_a_stride_that_was_changed_in_place_is_read_again(make):
    x, weight, stride = tg.ones((1, 1, 4, 4)), tg.ones((1, 1, 1, 1)), make([1, 1])
    assert functional.conv2d(x, weight, stride=stride).shape == (1, 1, 4, 4)
    stride[0] = 2
    assert functional.conv2d(x, weight, stride=stride).shape == (1, 1, 2, 4)
