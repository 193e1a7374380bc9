"""Layers, losses and their parameters, with PyTorch's names."""

from tapegrad.nn import functional, init
from tapegrad.nn.activations import GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from tapegrad.nn.containers import MLP, Residual, ResidualBlock, Sequential
from tapegrad.nn.dropout import Dropout
from tapegrad.nn.linear import Linear
from tapegrad.nn.losses import BCEWithLogitsLoss, CrossEntropyLoss, MSELoss
from tapegrad.nn.module import Module, Parameter
from tapegrad.nn.normalization import LayerNorm
from tapegrad.nn.summary import *  # noqa: F403
from tapegrad.nn.training import *  # noqa: F403

__all__ = [
    "GELU", "MLP", "BCEWithLogitsLoss", "CrossEntropyLoss", "Dropout", "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax",
    "MSELoss", "Module", "Parameter", "ReLU", "Residual", "ResidualBlock", "Sequential", "Sigmoid", "Softmax", "Tanh",
    "functional", "init",
]  # fmt: skip
