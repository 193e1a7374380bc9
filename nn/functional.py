"""The layers and losses as functions, with PyTorch's names and arguments."""

from tapegrad.nn.layers.adaptive_pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
)
from tapegrad.nn.layers.attention import scaled_dot_product_attention
from tapegrad.nn.layers.batch_norm import batch_norm
from tapegrad.nn.layers.convolution import conv1d, conv2d, conv3d
from tapegrad.nn.layers.dropout import dropout
from tapegrad.nn.layers.embedding import embedding, one_hot
from tapegrad.nn.layers.feature_norm import layer_norm, normalize, rms_norm
from tapegrad.nn.layers.group_norm import group_norm, instance_norm
from tapegrad.nn.layers.linear import linear
from tapegrad.nn.layers.nonlinearities import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from tapegrad.nn.layers.padding import pad
from tapegrad.nn.layers.pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from tapegrad.nn.layers.transposed_convolution import conv_transpose1d, conv_transpose2d, conv_transpose3d
from tapegrad.nn.layers.upsampling import interpolate
from tapegrad.nn.losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from tapegrad.nn.losses.classes import cross_entropy, kl_div, nll_loss
from tapegrad.nn.losses.distances import huber_loss, l1_loss, mse_loss, smooth_l1_loss

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d",
    "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "cross_entropy", "dropout", "elu",
    "embedding", "gelu", "group_norm", "huber_loss", "instance_norm", "interpolate", "kl_div", "l1_loss",
    "layer_norm", "leaky_relu", "linear", "log_softmax", "max_pool1d", "max_pool2d", "mse_loss", "nll_loss",
    "normalize", "one_hot", "pad", "relu", "rms_norm", "scaled_dot_product_attention", "sigmoid", "silu",
    "smooth_l1_loss", "softmax", "softplus", "tanh",
]  # fmt: skip
