"""Saving and loading, as safetensors files. Nothing is pickled, so loading a file runs no code.

In format 1, each array is an entry named by its path, such as "model.0.weight". Two metadata keys
hold the rest: "tapegrad.format" is "1", and "tapegrad.structure" is the state as JSON, in which an
object has one key that says what it stands for: "dict", "tuple", "tensor", "array" or "scalar".

Format 2 is only for a state with complex numbers, since safetensors lacks complex128. Each complex array is stored as
floats, with a last axis for the two parts, and "tapegrad.complex" lists their names as JSON. A Python complex number
is an object with the key "complex".
"""

from __future__ import annotations

import contextlib
import errno
import io
import json
import math
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.watch import runs
from tapegrad.backends.arrays.dtypes import as_numpy, complex_dtype, is_complex, real_dtype
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.nn.parallel import ranks

FORMAT = 2
_FORMAT_KEY, _STRUCTURE_KEY, _COMPLEX_KEY = "tapegrad.format", "tapegrad.structure", "tapegrad.complex"
_DTYPES = {"BOOL": "?", "BF16": "<u2", "C64": "<c8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8) if (kind, size) != ("F", 1)
}

Path = str | bytes | os.PathLike[Any]


def resolve_path(caller: str, path: Path) -> str:
    """Links are followed, so that saving replaces the file and not the link."""
    if current_trace() is not None:
        raise TraceError(f"tg.{caller} would run only once; call it outside the jitted function")
    if not isinstance(path, (str, bytes, os.PathLike)):
        order = "tg.save(state, path)" if caller == "save" else "the file's name"
        raise TypeError(f"{caller}: expected a path, but got a {type(path).__name__}; use {order}")
    return os.path.realpath(os.path.expanduser(os.fsdecode(path)))


def _encode(x: Any, place: tuple[str, ...], arrays: dict[str, np.ndarray]) -> Any:
    """The JSON for `x`. Its arrays go in `arrays`."""
    if type(x) is complex:
        return {"complex": _encode(np.complex128(x), place, arrays)}
    if isinstance(x, (Tensor, np.ndarray, np.number, np.bool_)):
        name = (".".join(place) or "tensor").encode(errors="replace").decode()
        while name in arrays or name == "__metadata__":
            name += "'"
        try:
            values = NUMPY.asarray(x._data) if isinstance(x, Tensor) else as_numpy(x)
        except TypeError as error:
            raise TypeError(f"save: cannot save {name}: {error}") from None
        arrays[name] = np.asarray(values, order="C")  # safetensors takes the memory as it lies
        return {"tensor" if isinstance(x, Tensor) else "array" if isinstance(x, np.ndarray) else "scalar": name}
    if x is None or isinstance(x, (int, float, str)):
        return x
    if isinstance(x, Mapping):
        return {"dict": [[_encode(part, (*place, str(key)), arrays) for part in (key, x[key])] for key in x]}
    if isinstance(x, (list, tuple)):
        items = [_encode(item, (*place, str(i)), arrays) for i, item in enumerate(x)]
        return items if isinstance(x, list) else {"tuple": items}
    raise TypeError(
        f"save: {'.'.join(place) or 'the state'} is a {type(x).__name__}, which cannot be saved; "
        + (
            "pass its .state_dict()"
            if hasattr(x, "state_dict")
            else "use tensors, arrays, numbers, strings and None, in dicts, lists and tuples"
        )
    )


def _decode(node: Any, arrays: dict[str, np.ndarray], device: str | None) -> Any:
    match node:
        case list():
            return [_decode(item, arrays, device) for item in node]
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays, device))
        case {"tuple": items}:
            return tuple(_decode(items, arrays, device))
        case {"tensor": name}:
            return Tensor(arrays[name], device=device, copy=False)
        case {"array": name}:
            return arrays[name]
        case {"scalar": name}:
            return arrays[name][()]
        case {"complex": scalar}:
            return complex(_decode(scalar, arrays, device))
        case dict():
            raise KeyError(*node)
    return node


@contextlib.contextmanager
def replacing(caller: str, path: str) -> Iterator[str]:
    """Gives the name of a new file, which takes the place of `path` once it is whole and on the disk."""
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, f"{caller}: the folder does not exist; make it first", folder)
    if os.path.exists(path) and not os.path.isfile(path):
        raise IsADirectoryError(errno.EISDIR, f"{caller}: this is a folder or a device; give a file's name", path)
    draft = os.path.join(folder, f".tapegrad-{os.urandom(6).hex()}.tmp")
    try:
        open(draft, "xb").close()
        permissions = stat.S_IMODE(os.stat(path if os.path.exists(path) else draft).st_mode)
        yield draft
        with open(draft, "r+b") as file:
            os.fsync(file.fileno())
        os.chmod(draft, permissions)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


@runs("after")
def save(state: object, path: Path | BinaryIO) -> None:
    """Writes tensors, arrays, numbers, strings and None, nested in dicts, lists and tuples, to a path or an open file.

    A file that is already there stays whole until the new one is. In a data-parallel job, only rank 0 writes.

    >>> model = nn.Linear(2, 1)
    >>> tg.save({"model": model.state_dict(), "epoch": 3}, "run.safetensors")
    >>> state = tg.load("run.safetensors")
    >>> state["epoch"], list(state["model"])
    (3, ['weight', 'bias'])
    """
    if not isinstance(path, io.IOBase):
        return write(state, path, ranks.is_first())  # type: ignore[arg-type]
    with _stand_in("save", path) as name:
        write(state, name, True)
        with open(name, "rb") as file:
            shutil.copyfileobj(file, path)


@contextlib.contextmanager
def _stand_in(caller: str, file: io.IOBase) -> Iterator[str]:
    """The name of a temporary file to use in place of an open one, since safetensors needs a name."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{caller}: the file is open as text; open it with 'wb' to save, or 'rb' to load")
    with tempfile.TemporaryDirectory() as folder:
        yield os.path.join(folder, "the open file")


def write(state: Any, path: Path, is_writer: bool) -> None:
    """A rank that is not the writer only checks the state."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    name, arrays = resolve_path("save", path), dict[str, np.ndarray]()
    metadata = {_FORMAT_KEY: "1", _STRUCTURE_KEY: json.dumps(_encode(state, (), arrays))}
    if pairs := {key: x[..., None].view(real_dtype(x.dtype)) for key, x in arrays.items() if is_complex(x)}:
        arrays, metadata = arrays | pairs, metadata | {_FORMAT_KEY: "2", _COMPLEX_KEY: json.dumps(list(pairs))}
    if is_writer:
        with replacing("save", name) as draft:
            try:
                save_file(arrays, draft, metadata)
            except SafetensorError as error:
                raise OSError(f"save: could not write {name}, and any old file is unchanged: {error}") from None


def _read_array(name: str, entry: dict[str, Any], file: BinaryIO, start: int) -> np.ndarray:
    """Reads straight into the array. safetensors' own readers copy twice, or lack bfloat16."""
    kind = entry["dtype"]
    if kind not in _DTYPES:
        raise ValueError(f"load: {name} has dtype {kind}, which is not supported; save it as float32")
    file.seek(start + entry["data_offsets"][0])
    array = np.fromfile(file, _DTYPES[kind], math.prod(entry["shape"])).reshape(entry["shape"])
    if kind == "BF16":  # the upper half of a float32
        return np.asarray(array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32) if kind == "F16" else array


def _diagnose(data: bytes) -> str:
    if data[8:9] == b"{":
        return "is cut short or damaged; copy or save it again"
    if data.startswith((b"PK\x03\x04", b"\x80")):
        return (
            "is a zip archive or a pickle, as torch.save writes, and not a safetensors file; "
            "in PyTorch, use safetensors.torch.save_file(model.state_dict(), path)"
        )
    return f"{'is not a safetensors file' if len(data) > 8 else 'is empty or cut short'}; write it with tg.save"


@runs("before")
def load(
    path: Path | BinaryIO, map_location: str | None = None, *, device: str | None = None, weights_only: bool = True
) -> Any:
    """What `save` wrote, with its tensors on `device` or the current backend.

    Any other safetensors file gives a dict of tensors, with float16 and bfloat16 widened to float32.
    `map_location` is PyTorch's name for `device`. Whatever `weights_only` says, loading runs no code.
    """
    from safetensors import SafetensorError, safe_open

    device = device or map_location
    if isinstance(path, io.IOBase):
        with _stand_in("load", path) as name:
            with open(name, "wb") as copy:
                shutil.copyfileobj(path, copy)
            return load(name, device)
    name = resolve_path("load", path)  # type: ignore[arg-type]
    with open(name, "rb") as file:
        try:
            safe_open(name, "numpy")  # checks the header against the file
        except SafetensorError as error:
            raise ValueError(f"load: {name} {_diagnose(file.read(9))} ({error})") from None
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        metadata, start = header.pop("__metadata__", None) or {}, file.tell()
        arrays = {key: _read_array(key, entry, file, start) for key, entry in header.items()}
    if _FORMAT_KEY not in metadata:
        return {key: Tensor(arrays[key], device=device, copy=False) for key in sorted(arrays)}
    if metadata[_FORMAT_KEY] not in map(str, range(1, FORMAT + 1)):
        raise ValueError(
            f"load: {name} has format {metadata[_FORMAT_KEY]}, but this release reads formats up to {FORMAT}; "
            "upgrade tapegrad"
        )
    try:
        for key in json.loads(metadata.get(_COMPLEX_KEY, "[]")):
            arrays[key] = arrays[key].view(complex_dtype(arrays[key].dtype)).squeeze(-1)
        return _decode(json.loads(metadata[_STRUCTURE_KEY]), arrays, device)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"load: {name} is damaged; copy or save it again ({error!r})") from None
