"""The training loop, its data and its history."""

from tapegrad.nn import utils
from tapegrad.nn.training.data import DataLoader
from tapegrad.nn.training.fitting import fit
from tapegrad.nn.training.history import History
from tapegrad.nn.training.loop import NonFiniteError
from tapegrad.nn.training.parallel import data_parallel

__all__ = ["DataLoader", "History", "NonFiniteError", "data_parallel", "fit", "utils"]
