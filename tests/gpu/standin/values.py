"""Where CuPy's kernels give other numbers than NumPy's. All of this works on NumPy arrays."""

import numpy as np

_TINY = np.finfo("float32").tiny


def flushed(x):
    """CuPy compiles every kernel to take a float32 denormal for 0, as an operand and as a result."""
    return np.where(abs(x) < _TINY, x * 0, x) if getattr(x, "dtype", None) == "float32" else x


def ufunc(function, *operands):
    """CuPy rounds a quotient before it takes the floor, and passes integers through doubles in `fmod`."""
    dtype = np.result_type(*operands)
    if function in (np.floor_divide, np.remainder) and dtype.kind == "f":
        a, b = (np.asarray(x, dtype) for x in operands)
        return np.floor(a / b) if function is np.floor_divide else a - np.floor(a / b) * b
    if function is np.fmod and dtype.kind in "iu":
        return np.where(operands[1] == 0, 0, np.fmod(*operands, dtype=float)).astype(dtype)
    if function is np.power and dtype.kind == "i":
        return np.where(np.less(operands[1], 0), 0, np.power(operands[0], abs(operands[1])))
    return function(*operands)


def cast(x, dtype):
    """A GPU turns a float outside an integer type's range into the nearest integer inside."""
    dtype = np.dtype(dtype)
    if x.dtype.kind == "f" and dtype.kind in "iu":
        info = np.iinfo(dtype)
        inside = np.nan_to_num(x).astype(dtype)
        return np.where(x <= info.min, info.min, np.where(x >= info.max, info.max, inside))
    return x if x.dtype == dtype else flushed(flushed(x).astype(dtype))


def argsort(x, axis):
    """A vector of floats is sorted by its bits, so NaNs go to either end, by their signs. The two zeros are equal."""
    if x.ndim == 1 and x.dtype.kind == "f":
        bits = x.view(f"i{x.itemsize}")
        x = np.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)
    return x.argsort(axis, kind="stable")


def argextreme(name, x, axis):
    """Of several NaNs, any may be found. Here it is the last."""
    x = x.ravel() if axis is None else x
    last = x.shape[axis or 0] - 1 - np.flip(x != x, axis).argmax(axis)
    return np.where((x != x).any(axis), last, getattr(x, name)(axis))
