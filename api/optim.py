"""The optimizers."""

from tapegrad.nn.optimizer import Optimizer
from tapegrad.nn.optimizers import SGD, Adam

__all__ = ["SGD", "Adam", "Optimizer"]
