"""The optimizers, and their schedules in `lr_scheduler`."""

from tapegrad.nn.optim.algorithms import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, RMSprop
from tapegrad.nn.optim.lbfgs import LBFGS
from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.optim import lr_scheduler

__all__ = ["LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Optimizer", "RMSprop", "lr_scheduler"]
