"""The layers and losses as functions, with PyTorch's names and arguments."""

from tapegrad.autograd.ops.activations import sigmoid
from tapegrad.autograd.ops.maths import tanh
from tapegrad.nn.activations import gelu, leaky_relu, log_softmax, relu, softmax
from tapegrad.nn.attention import scaled_dot_product_attention
from tapegrad.nn.convolution import conv1d, conv2d
from tapegrad.nn.dropout import dropout
from tapegrad.nn.embedding import embedding
from tapegrad.nn.linear import linear
from tapegrad.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from tapegrad.nn.normalization import layer_norm
from tapegrad.nn.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from tapegrad.nn.windows import pad

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "binary_cross_entropy_with_logits", "conv1d", "conv2d", "cross_entropy", "dropout", "embedding",
    "gelu", "layer_norm", "leaky_relu", "linear", "log_softmax", "max_pool1d", "max_pool2d", "mse_loss", "pad", "relu",
    "scaled_dot_product_attention", "sigmoid", "softmax", "tanh",
]  # fmt: skip
