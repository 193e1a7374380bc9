"""The layers and losses as functions, with PyTorch's names and arguments."""

from tapegrad.autograd.ops.activations import sigmoid
from tapegrad.autograd.ops.maths import tanh
from tapegrad.nn.activations import elu, gelu, leaky_relu, log_softmax, relu, silu, softmax, softplus
from tapegrad.nn.attention import scaled_dot_product_attention
from tapegrad.nn.class_losses import cross_entropy, kl_div, nll_loss
from tapegrad.nn.convolution import conv1d, conv2d
from tapegrad.nn.dropout import dropout
from tapegrad.nn.embedding import embedding, one_hot
from tapegrad.nn.linear import linear
from tapegrad.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from tapegrad.nn.normalization import batch_norm, layer_norm, normalize, rms_norm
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
    "avg_pool2d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d",
    "cross_entropy", "dropout", "elu", "embedding", "gelu", "huber_loss", "kl_div", "l1_loss", "layer_norm",
    "leaky_relu", "linear", "log_softmax", "max_pool1d", "max_pool2d", "mse_loss", "nll_loss", "normalize",
    "one_hot", "pad", "relu", "rms_norm", "scaled_dot_product_attention", "sigmoid", "silu", "smooth_l1_loss",
    "softmax", "softplus", "tanh",
]  # fmt: skip
