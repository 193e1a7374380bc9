"""The optimizers, and their schedules in `lr_scheduler`."""

import sys

from tapegrad.nn.optim import lr_scheduler
from tapegrad.nn.optim.algorithms import SGD, Adam, AdamW, RMSprop
from tapegrad.nn.optim.lbfgs import LBFGS
from tapegrad.nn.optim.optimizer import Optimizer

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]

sys.modules[f"{__name__}.lr_scheduler"] = lr_scheduler  # as `os` does for `os.path`
