"""The layers and losses as functions, with PyTorch's names and arguments."""

from tapegrad.autograd.ops.activations import sigmoid
from tapegrad.autograd.ops.maths import tanh
from tapegrad.nn.activations import gelu, leaky_relu, log_softmax, relu, softmax
from tapegrad.nn.dropout import dropout
from tapegrad.nn.linear import linear
from tapegrad.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from tapegrad.nn.normalization import layer_norm

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "mse_loss",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]
