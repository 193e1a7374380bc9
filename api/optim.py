"""The optimizers, and their schedules in `lr_scheduler`."""

import sys

from tapegrad.nn import lr_scheduler
from tapegrad.nn.lbfgs import LBFGS
from tapegrad.nn.optimizer import Optimizer
from tapegrad.nn.optimizers import SGD, Adam, AdamW, RMSprop

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]

sys.modules[f"{__name__}.lr_scheduler"] = lr_scheduler  # as `os` does for `os.path`
