"""Layers, losses and their parameters, with PyTorch's names."""

from tapegrad.nn import functional, init
from tapegrad.nn.activations import GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from tapegrad.nn.attention import MultiheadAttention
from tapegrad.nn.containers import MLP, Residual, ResidualBlock, Sequential
from tapegrad.nn.convolution import Conv1d, Conv2d
from tapegrad.nn.dropout import Dropout
from tapegrad.nn.embedding import Embedding
from tapegrad.nn.functional_call import functional_call
from tapegrad.nn.linear import Linear
from tapegrad.nn.losses import BCEWithLogitsLoss, CrossEntropyLoss, MSELoss
from tapegrad.nn.module import Module, Parameter
from tapegrad.nn.normalization import LayerNorm
from tapegrad.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from tapegrad.nn.shapes import Flatten, Identity
from tapegrad.nn.summary import *  # noqa: F403
from tapegrad.nn.training import *  # noqa: F403

__all__ = [
    "GELU", "MLP", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AvgPool1d",
    "AvgPool2d", "BCEWithLogitsLoss", "Conv1d", "Conv2d", "CrossEntropyLoss", "Dropout", "Embedding", "Flatten",
    "Identity", "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Module",
    "MultiheadAttention", "Parameter", "ReLU", "Residual", "ResidualBlock", "Sequential", "Sigmoid", "Softmax", "Tanh",
    "functional", "functional_call", "init",
]  # fmt: skip
