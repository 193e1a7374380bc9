"""`cupy.ndarray` and its ufuncs."""

import types

import numpy as np
from gpu.standin import values
from gpu.standin.device import DEVICE
from gpu.standin.values import flushed

_SCALARS = (bool, int, float, complex, np.generic)
_ATOMIC = ("int32", "uint32", "uint64", "float32", "float64")
_COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
_COMPARISONS["ne"] = "not_equal"
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"}
_ARITHMETIC |= {"mod": "remainder", "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_ARITHMETIC |= {"rshift": "right_shift"}
_winners = np.random.default_rng(0)


def around(memory, base=None):
    array = object.__new__(ndarray)
    array._memory, array.base = memory, base
    return array


def empty(shape, dtype=float):
    return around(DEVICE.allocate(shape, dtype))


def computed(data, action="eager"):
    """A new device array with these values. There are no device scalars, only arrays with no axes."""
    DEVICE.count(action)
    data = np.asarray(data)
    if data.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {data.dtype}")
    array = empty(data.shape, data.dtype)
    array._memory[...] = data
    DEVICE.queue_read(data)
    return array


def asarray(a):
    if isinstance(a, ndarray):
        return a
    if isinstance(a, np.ndarray) and a.flags.f_contiguous and not a.flags.c_contiguous:
        return around(computed(a.T, "upload")._memory.T)
    return computed(a, "upload")


def memory_of(x, or_scalar=False):
    if isinstance(x, ndarray):
        return x._memory
    if or_scalar and (type(x) in _SCALARS or isinstance(x, np.generic)):
        return x
    raise TypeError(f"Unsupported type {type(x)}")


def matmul(x1, x2):
    DEVICE.load("cublas")
    with np.errstate(all="ignore"):
        return computed(memory_of(x1) @ memory_of(x2))


class Ufunc:
    def __init__(self, function):
        self._function = function

    def __call__(self, *args):
        with np.errstate(all="ignore"):
            return computed(flushed(values.ufunc(self._function, *(flushed(memory_of(x, True)) for x in args))))

    def at(self, a, indices, b):
        if self._function not in (np.add, np.maximum) or a.dtype.name not in _ATOMIC:
            raise TypeError(f"cupy.{self._function.__name__}.at does not support {a.dtype}")
        DEVICE.count("eager")
        with np.errstate(all="ignore"):
            self._function.at(a._memory, a._index(indices), np.asarray(memory_of(b, True)).astype(a.dtype))


class ndarray:
    __module__ = "cupy"
    __slots__ = ("__weakref__", "_capsule", "_memory", "base")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype, memptr, strides):
        self._memory, self.base = np.ndarray(shape, dtype, *memptr._place, strides), None

    shape = property(lambda self: self._memory.shape)
    strides = property(lambda self: self._memory.strides)
    dtype = property(lambda self: self._memory.dtype)
    ndim = property(lambda self: self._memory.ndim)
    size = property(lambda self: self._memory.size)
    nbytes = property(lambda self: self._memory.nbytes)
    T = property(lambda self: self._view(self._memory.T))
    data = property(lambda self: types.SimpleNamespace(ptr=self._memory.ctypes.data if self.size else 0))
    flags = property(lambda self: types.SimpleNamespace(c_contiguous=self._memory.flags.c_contiguous))
    __cuda_array_interface__ = property(lambda self: self._memory.__array_interface__)

    def _view(self, memory):
        return around(memory, self if self.base is None else self.base)

    real = property(lambda self: self._view(self._memory.real), lambda self, value: self.real.__setitem__(..., value))
    imag = property(lambda self: self._view(self._memory.imag), lambda self, value: self.imag.__setitem__(..., value))

    def conj(self):
        return computed(self._memory.conj())

    # Between host and device

    def get(self):
        DEVICE.count("wait")
        return self._memory.copy()

    def set(self, arr):
        if type(arr) is not np.ndarray or (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise TypeError("set takes a NumPy array of the same shape and dtype")
        if not self._memory.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        DEVICE.count("upload")
        self._memory[...] = arr
        DEVICE.queue_read(arr)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_function__(self, func, types, args, kwargs):
        raise TypeError(f"np.{func.__name__} on a device array would run CuPy's version; use the namespace")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if method != "__call__" or kwargs or not all(isinstance(x, (ndarray, np.ndarray, *_SCALARS)) for x in inputs):
            return NotImplemented
        if ufunc.__name__ in _COMPARISONS.values():  # NumPy makes an array of a scalar on the left
            inputs = [x.item() if isinstance(x, np.ndarray) and not x.shape else x for x in inputs]
        return Ufunc(ufunc)(*inputs)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device not in (None, self.__dlpack_device__()):
            return self.get().__dlpack__(max_version=max_version)
        return Capsule(self._memory)

    def __dlpack_device__(self):
        return 2, 0

    # Layout

    def copy(self, order="C"):
        return computed(self._memory)

    def astype(self, dtype, order="K", *, copy=True):
        if not copy and dtype == self.dtype and (order == "K" or self.flags.c_contiguous):
            return self
        with np.errstate(all="ignore"):
            return computed(values.cast(self._memory, dtype))

    def reshape(self, *shape):
        memory = self._memory.reshape(*shape)
        return self._view(memory) if np.may_share_memory(memory, self._memory) else computed(memory)

    def ravel(self):
        return self.reshape(-1)

    def transpose(self, *axes):
        return self._view(self._memory.transpose(*axes))

    def diagonal(self, offset=0, axis1=0, axis2=1):
        return self._view(self._memory.diagonal(offset, axis1, axis2))

    def view(self, dtype):
        return self._view(self._memory.view(dtype))

    # Indexing

    def _index(self, index):
        """The index for NumPy. Its integer arrays wrap around, where NumPy's would raise."""
        items = list(index) if isinstance(index, tuple) else [index]
        for i, item in enumerate(items):
            if isinstance(item, (list, np.ndarray)):
                item = asarray(np.asarray(item))
            items[i] = item._memory if isinstance(item, ndarray) else item
        is_mask = [isinstance(x, np.ndarray) and x.dtype == bool for x in items]
        widths = [x.ndim if mask else int(x is not None and x is not ...) for x, mask in zip(items, is_mask)]
        axis = 0
        for i, item in enumerate(items):
            if is_mask[i]:
                DEVICE.count("wait")
            elif isinstance(item, np.ndarray) and item.dtype.kind in "iu" and axis < self.ndim and self.shape[axis]:
                items[i] = np.asarray(item.astype(np.int64) % self.shape[axis])
            axis += self.ndim - sum(widths) if item is ... else widths[i]
        return tuple(items) if any(item is ... for item in items) else (*items, ...)

    def __getitem__(self, index):
        index = self._index(index)
        return computed(self._memory[index]) if _has_arrays(index) else self._view(self._memory[index])

    def __setitem__(self, index, value):
        index, value = self._index(index), memory_of(value, True)
        DEVICE.count("eager")
        with np.errstate(all="ignore"):
            if not _has_arrays(index):
                self._memory[index] = value
                return
            places = np.arange(self.size).reshape(self.shape)[index]
            order = _winners.permutation(places.size)
            self._memory.flat[places.ravel()[order]] = np.broadcast_to(value, places.shape).ravel()[order]

    def fill(self, value):
        self[...] = value

    def nonzero(self):
        DEVICE.count("wait")
        return tuple(map(computed, self._memory.nonzero()))

    def argsort(self, axis=-1):
        return computed(values.argsort(self._memory, axis))

    def argmax(self, axis=None):
        return computed(values.argextreme("argmax", self._memory, axis))

    def argmin(self, axis=None):
        return computed(values.argextreme("argmin", self._memory, axis))

    def __len__(self):
        return len(self._memory)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return repr(self.get())

    def __matmul__(self, other):
        return NotImplemented if _defers_to(other) else matmul(self, other)


class Capsule:
    """What DLPack hands over for device memory. NumPy refuses it, as it does a real one."""

    def __init__(self, memory):
        self.memory = memory


def _defers_to(other):
    return not isinstance(other, (ndarray, np.ndarray)) and hasattr(other, "__array_ufunc__")


def _has_arrays(index):
    return any(isinstance(item, np.ndarray) for item in index)


def _add_reduction(name):
    def along_axes(self, axis=None, *, keepdims=False):
        with np.errstate(all="ignore"):
            return computed(flushed(getattr(flushed(self._memory), name)(axis, keepdims=keepdims)))

    def along_one(self, axis=None):
        with np.errstate(all="ignore"):
            return computed(flushed(getattr(flushed(self._memory), name)(axis)))

    setattr(ndarray, name, along_one if name.startswith("cum") else along_axes)


def _add_operator(name, ufunc):
    def forward(self, other):
        return NotImplemented if _defers_to(other) else ufunc(self, other)

    def in_place(self, other):
        np.copyto(self._memory, ufunc(self, other)._memory, casting="same_kind")
        return self

    setattr(ndarray, f"__{name}__", forward)
    if name in _ARITHMETIC:
        setattr(ndarray, f"__r{name}__", lambda self, other: ufunc(other, self))
        setattr(ndarray, f"__i{name}__", in_place)


for _name in ("sum", "prod", "max", "min", "any", "all", "cumsum", "cumprod"):
    _add_reduction(_name)
for _name, _function in (_ARITHMETIC | _COMPARISONS).items():
    _add_operator(_name, Ufunc(getattr(np, _function)))
for _name, _function in {"neg": np.negative, "abs": np.absolute, "invert": np.invert}.items():
    setattr(ndarray, f"__{_name}__", lambda self, function=_function: Ufunc(function)(self))
for _type in (bool, int, float):
    setattr(ndarray, f"__{_type.__name__}__", lambda self, convert=_type: convert(self.get()))
