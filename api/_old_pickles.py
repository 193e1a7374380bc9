"""Lets `pickle` open what an earlier release saved.

A pickle names each class and function by the module that defined it, and many of those modules have since moved.
Each gets an empty stand-in here, which looks a name up in the public namespace that has it now. Nothing is looked up
until a pickle asks. When a file that defines something public moves, add its old name below.
"""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

# The modules of release 0.1.0, by the public namespaces in which their names are found. All are under `tapegrad`.
_MOVED = {
    ("",): """
        autograd.anomaly autograd.checkpoint autograd.creation autograd.devices autograd.gradcheck autograd.jacobians
        autograd.linalg.products autograd.modes autograd.ops.aliases autograd.ops.arithmetic autograd.ops.maths
        autograd.ops.reductions autograd.ops.sampled autograd.primitive
        autograd.random autograd.tensor autograd.transforms autograd.vmap autograd.watch backends.compiler.builder
    """,
    (".autograd.ops.linalg",): """
        autograd.linalg autograd.linalg.decompositions autograd.linalg.determinants autograd.linalg.norms
        autograd.linalg.solving
    """,
    (".backends",): "backends.precision backends.switch backends.threads",
    (".nn", ".nn.functional"): """
        nn.activations nn.attention nn.class_losses nn.containers nn.convolution nn.dropout nn.embedding nn.hooks
        nn.linear nn.loss_modules nn.losses nn.normalization nn.pooling nn.recurrent nn.shapes nn.training.data
        nn.training.loop nn.training.parallel nn.windows
    """,
    (".optim", ".optim.lr_scheduler"): "nn.lbfgs nn.lr_scheduler nn.optimizer nn.optimizers",
}

# What is not public, but is part of something that is, and the module that has it now.
_PARTS = {
    "_restore": ".autograd.interop.pickling",
    "WatchedDict": ".autograd.jit.watch",
    "Function": ".nn.layers.containers",
    "Hook": ".nn.module_hooks",
    "EighResult": ".autograd.ops.linalg.decompositions",
    "SVDResult": ".autograd.ops.linalg.decompositions",
    "QRResult": ".autograd.ops.linalg.triangular",
    "SlogdetResult": ".autograd.ops.linalg.determinants",
    "LstsqResult": ".autograd.ops.linalg.least_squares",
}


def _find(old_module: str, namespaces: tuple[str, ...], name: str) -> Any:
    if name in _PARTS:
        return getattr(importlib.import_module(f"tapegrad{_PARTS[name]}"), name)
    for namespace in namespaces:
        if name in (module := importlib.import_module(f"tapegrad{namespace}")).__all__:
            return getattr(module, name)
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


def add_stand_ins() -> None:
    """An old name that is still in use, such as `nn.losses`, must be imported already. It is then its own stand-in."""
    for namespaces, old_modules in _MOVED.items():
        for name in old_modules.split():
            name = f"tapegrad.{name}"
            module = sys.modules.setdefault(name, ModuleType(name))
            vars(module)["__getattr__"] = functools.partial(_find, name, namespaces)
