"""Layers, losses and their parameters, with PyTorch's names."""

import importlib
from typing import TYPE_CHECKING

from tapegrad.nn import functional, init, utils
from tapegrad.nn.data.loader import DataLoader, TensorDataset
from tapegrad.nn.functional_call import functional_call
from tapegrad.nn.layers.adaptive_pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
)
from tapegrad.nn.layers.attention import MultiheadAttention
from tapegrad.nn.layers.batch_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from tapegrad.nn.layers.blocks import MLP, Residual, ResidualBlock
from tapegrad.nn.layers.containers import ModuleDict, ModuleList, Sequential
from tapegrad.nn.layers.convolution import Conv1d, Conv2d, Conv3d
from tapegrad.nn.layers.dropout import AlphaDropout, Dropout, Dropout1d, Dropout2d, Dropout3d
from tapegrad.nn.layers.embedding import Embedding, EmbeddingBag
from tapegrad.nn.layers.feature_norm import LayerNorm, RMSNorm
from tapegrad.nn.layers.gates import (
    CELU,
    GLU,
    SELU,
    Hardshrink,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LogSigmoid,
    Mish,
    PReLU,
    ReLU6,
    Softmax2d,
    Softmin,
    Softshrink,
    Softsign,
    Tanhshrink,
    Threshold,
)
from tapegrad.nn.layers.group_norm import GroupNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, LocalResponseNorm
from tapegrad.nn.layers.linear import Bilinear, Linear
from tapegrad.nn.layers.nonlinearities import (
    ELU,
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from tapegrad.nn.layers.padding import (
    CircularPad1d,
    CircularPad2d,
    CircularPad3d,
    ConstantPad1d,
    ConstantPad2d,
    ConstantPad3d,
    ReflectionPad1d,
    ReflectionPad2d,
    ReflectionPad3d,
    ReplicationPad1d,
    ReplicationPad2d,
    ReplicationPad3d,
    ZeroPad1d,
    ZeroPad2d,
    ZeroPad3d,
)
from tapegrad.nn.layers.patches import Fold, Unfold
from tapegrad.nn.layers.pooling import AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d
from tapegrad.nn.layers.recurrent import GRU, LSTM, RNN
from tapegrad.nn.layers.reshaping import ChannelShuffle, Flatten, Identity, PixelShuffle, PixelUnshuffle, Unflatten
from tapegrad.nn.layers.similarity import CosineSimilarity, PairwiseDistance
from tapegrad.nn.layers.transposed_convolution import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from tapegrad.nn.layers.unpooling import MaxUnpool1d, MaxUnpool2d, MaxUnpool3d
from tapegrad.nn.layers.upsampling import Upsample, UpsamplingBilinear2d, UpsamplingNearest2d
from tapegrad.nn.losses.criteria import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from tapegrad.nn.losses.likelihoods import GaussianNLLLoss, PoissonNLLLoss
from tapegrad.nn.losses.margins import (
    CosineEmbeddingLoss,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    MultiLabelSoftMarginLoss,
    MultiMarginLoss,
    SoftMarginLoss,
    TripletMarginLoss,
)
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter
from tapegrad.nn.summary import summary

if TYPE_CHECKING:
    from tapegrad.nn.layers.parameter_containers import ParameterDict, ParameterList
    from tapegrad.nn.layers.recurrent_cells import GRUCell, LSTMCell, RNNCell
    from tapegrad.nn.layers.transformer import Transformer, TransformerDecoder, TransformerEncoder
    from tapegrad.nn.layers.transformer_layers import TransformerDecoderLayer, TransformerEncoderLayer
    from tapegrad.nn.parallel.data_parallel import data_parallel
    from tapegrad.nn.training.epochs import NonFiniteError
    from tapegrad.nn.training.fitting import fit
    from tapegrad.nn.training.history import History

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "GRU", "LSTM", "MLP", "RNN", "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AlphaDropout", "AvgPool1d",
    "AvgPool2d", "AvgPool3d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "Bilinear",
    "ChannelShuffle", "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d",
    "ConstantPad3d", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d",
    "CosineEmbeddingLoss", "CosineSimilarity", "CrossEntropyLoss", "DataLoader", "Dropout", "Dropout1d", "Dropout2d",
    "Dropout3d", "Embedding", "EmbeddingBag", "Flatten", "Fold", "GRUCell", "GaussianNLLLoss", "GroupNorm",
    "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "HingeEmbeddingLoss", "History", "HuberLoss", "Identity",
    "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d", "KLDivLoss", "L1Loss", "LSTMCell", "LayerNorm", "LeakyReLU",
    "Linear", "LocalResponseNorm", "LogSigmoid", "LogSoftmax", "MSELoss", "MarginRankingLoss", "MaxPool1d", "MaxPool2d",
    "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d", "Mish", "Module", "ModuleDict", "ModuleList",
    "MultiLabelSoftMarginLoss", "MultiMarginLoss", "MultiheadAttention", "NLLLoss", "NonFiniteError", "PReLU",
    "PairwiseDistance", "Parameter", "ParameterDict", "ParameterList", "PixelShuffle", "PixelUnshuffle",
    "PoissonNLLLoss", "RMSNorm", "RNNCell", "ReLU", "ReLU6", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d",
    "ReplicationPad1d", "ReplicationPad2d", "ReplicationPad3d", "Residual", "ResidualBlock", "Sequential", "SiLU",
    "Sigmoid", "SmoothL1Loss", "SoftMarginLoss", "Softmax", "Softmax2d", "Softmin", "Softplus", "Softshrink",
    "Softsign", "Tanh", "Tanhshrink", "TensorDataset", "Threshold", "Transformer", "TransformerDecoder",
    "TransformerDecoderLayer", "TransformerEncoder", "TransformerEncoderLayer", "TripletMarginLoss", "Unflatten",
    "Unfold", "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
    "data_parallel", "fit", "functional", "functional_call", "init", "summary", "utils",
]  # fmt: skip

# These load on first use, since they are a tenth of the time that importing tapegrad would take.
_MODULE_OF = {
    "History": "training.history",
    "NonFiniteError": "training.epochs",
    "data_parallel": "parallel.data_parallel",
    "fit": "training.fitting",
    "ParameterDict": "layers.parameter_containers",
    "ParameterList": "layers.parameter_containers",
    "GRUCell": "layers.recurrent_cells",
    "LSTMCell": "layers.recurrent_cells",
    "RNNCell": "layers.recurrent_cells",
    "Transformer": "layers.transformer",
    "TransformerDecoder": "layers.transformer",
    "TransformerEncoder": "layers.transformer",
    "TransformerDecoderLayer": "layers.transformer_layers",
    "TransformerEncoderLayer": "layers.transformer_layers",
}

_INSTEAD = {
    "DataParallel": "nn.data_parallel, or nn.fit(parallel=True)",
}

if not TYPE_CHECKING:

    def __dir__() -> list[str]:
        return [*globals(), *_MODULE_OF]

    def __getattr__(name: str) -> object:
        if name in _MODULE_OF:
            return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        advice = f"; use {_INSTEAD[name]}" if name in _INSTEAD else ""
        raise AttributeError(f"module 'tapegrad.nn' has no attribute {name!r}{advice}")
