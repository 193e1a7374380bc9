"""Layers, losses and their parameters, with PyTorch's names."""

import importlib
from typing import TYPE_CHECKING

from tapegrad.nn import functional, init, utils
from tapegrad.nn.data.loader import DataLoader, TensorDataset
from tapegrad.nn.functional_call import functional_call
from tapegrad.nn.layers.adaptive_pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
)
from tapegrad.nn.layers.attention import MultiheadAttention
from tapegrad.nn.layers.batch_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from tapegrad.nn.layers.blocks import MLP, Residual, ResidualBlock
from tapegrad.nn.layers.containers import ModuleDict, ModuleList, Sequential
from tapegrad.nn.layers.convolution import Conv1d, Conv2d, Conv3d
from tapegrad.nn.layers.dropout import Dropout
from tapegrad.nn.layers.embedding import Embedding
from tapegrad.nn.layers.feature_norm import LayerNorm, RMSNorm
from tapegrad.nn.layers.group_norm import GroupNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d
from tapegrad.nn.layers.linear import Linear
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
from tapegrad.nn.layers.pooling import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from tapegrad.nn.layers.recurrent import GRU, LSTM, RNN
from tapegrad.nn.layers.reshaping import Flatten, Identity
from tapegrad.nn.layers.transposed_convolution import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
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
    "ELU", "GELU", "GRU", "LSTM", "MLP", "RNN", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AvgPool1d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d",
    "BatchNorm3d", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d",
    "CrossEntropyLoss", "DataLoader", "Dropout", "Embedding", "Flatten", "GRUCell", "GroupNorm", "History",
    "HuberLoss", "Identity", "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d", "KLDivLoss", "L1Loss", "LSTMCell",
    "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Module", "ModuleDict",
    "ModuleList", "MultiheadAttention", "NLLLoss", "NonFiniteError", "Parameter", "ParameterDict", "ParameterList",
    "RMSNorm", "RNNCell", "ReLU", "Residual", "ResidualBlock", "Sequential", "SiLU", "Sigmoid", "SmoothL1Loss",
    "Softmax", "Softplus", "Tanh", "TensorDataset", "Transformer", "TransformerDecoder", "TransformerDecoderLayer",
    "TransformerEncoder", "TransformerEncoderLayer", "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d",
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
