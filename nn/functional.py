"""The layers and losses as functions, with PyTorch's names and arguments."""

from tapegrad.nn.layers.adaptive_pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from tapegrad.nn.layers.attention import scaled_dot_product_attention
from tapegrad.nn.layers.batch_norm import batch_norm
from tapegrad.nn.layers.convolution import conv1d, conv2d, conv3d
from tapegrad.nn.layers.dropout import alpha_dropout, dropout, dropout1d, dropout2d, dropout3d
from tapegrad.nn.layers.embedding import embedding, one_hot
from tapegrad.nn.layers.feature_norm import layer_norm, normalize, rms_norm
from tapegrad.nn.layers.gates import (
    celu,
    glu,
    gumbel_softmax,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    logsigmoid,
    mish,
    prelu,
    relu6,
    selu,
    softmin,
    softshrink,
    softsign,
    tanhshrink,
    threshold,
)
from tapegrad.nn.layers.group_norm import group_norm, instance_norm, local_response_norm
from tapegrad.nn.layers.linear import bilinear, linear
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
from tapegrad.nn.layers.patches import fold, unfold
from tapegrad.nn.layers.pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from tapegrad.nn.layers.reshaping import channel_shuffle, pixel_shuffle, pixel_unshuffle
from tapegrad.nn.layers.similarity import cosine_similarity, pairwise_distance
from tapegrad.nn.layers.transposed_convolution import conv_transpose1d, conv_transpose2d, conv_transpose3d
from tapegrad.nn.layers.unpooling import max_unpool1d, max_unpool2d, max_unpool3d
from tapegrad.nn.layers.upsampling import interpolate
from tapegrad.nn.layers.warping import affine_grid, grid_sample
from tapegrad.nn.losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from tapegrad.nn.losses.classes import cross_entropy, kl_div, nll_loss
from tapegrad.nn.losses.distances import huber_loss, l1_loss, mse_loss, smooth_l1_loss
from tapegrad.nn.losses.likelihoods import gaussian_nll_loss, poisson_nll_loss
from tapegrad.nn.losses.margins import (
    cosine_embedding_loss,
    hinge_embedding_loss,
    margin_ranking_loss,
    multi_margin_loss,
    multilabel_soft_margin_loss,
    soft_margin_loss,
    triplet_margin_loss,
)

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "adaptive_max_pool3d", "affine_grid", "alpha_dropout", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm",
    "bilinear", "binary_cross_entropy", "binary_cross_entropy_with_logits", "celu", "channel_shuffle", "conv1d",
    "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "cosine_embedding_loss",
    "cosine_similarity", "cross_entropy", "dropout", "dropout1d", "dropout2d", "dropout3d", "elu", "embedding",
    "fold", "gaussian_nll_loss", "gelu", "glu", "grid_sample", "group_norm", "gumbel_softmax", "hardshrink",
    "hardsigmoid", "hardswish", "hardtanh", "hinge_embedding_loss", "huber_loss", "instance_norm", "interpolate",
    "kl_div", "l1_loss", "layer_norm", "leaky_relu", "linear", "local_response_norm", "log_softmax", "logsigmoid",
    "margin_ranking_loss", "max_pool1d", "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d",
    "mish", "mse_loss", "multi_margin_loss", "multilabel_soft_margin_loss", "nll_loss", "normalize", "one_hot", "pad",
    "pairwise_distance", "pixel_shuffle", "pixel_unshuffle", "poisson_nll_loss", "prelu", "relu", "relu6", "rms_norm",
    "scaled_dot_product_attention", "selu", "sigmoid", "silu", "smooth_l1_loss", "soft_margin_loss", "softmax",
    "softmin", "softplus", "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "triplet_margin_loss",
    "unfold",
]  # fmt: skip
