"""The layers that a transformer's encoder and decoder repeat: attention and then two dense layers, each with a skip."""

from __future__ import annotations

from collections.abc import Callable
from typing import SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.attention import MultiheadAttention
from tapegrad.nn.layers.dropout import Dropout
from tapegrad.nn.layers.feature_norm import LayerNorm
from tapegrad.nn.layers.linear import Linear
from tapegrad.nn.layers.nonlinearities import gelu, relu
from tapegrad.nn.module import Module

Block = Callable[[Tensor], Tensor]
Mask = ArrayLike | None

_ACTIVATIONS: dict[str, Block] = {"relu": relu, "gelu": gelu}


class _TransformerLayer(Module):
    """Its parts have PyTorch's names and order. Block i has `norm{i}` and ends in `dropout{i}`."""

    attentions: tuple[str, ...]
    self_attn: MultiheadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    dropout1: Dropout
    dropout2: Dropout

    def __init__(
        self,
        d_model: SupportsIndex,
        nhead: SupportsIndex,
        dim_feedforward: SupportsIndex = 2048,
        dropout: float = 0.1,
        activation: str | Block = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        function = _ACTIVATIONS.get(activation) if isinstance(activation, str) else activation
        if not callable(function) or isinstance(function, type):
            raise ValueError(
                f"{type(self).__name__}: unknown activation {activation!r}; "
                "use 'relu', 'gelu', a function, or a module such as nn.SiLU()"
            )
        for name in self.attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            setattr(self, name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        blocks = range(1, len(self.attentions) + 2)
        for i in blocks:
            setattr(self, f"norm{i}", LayerNorm(self.linear1.in_features, layer_norm_eps, True, bias, device, dtype))
        for i in blocks:
            setattr(self, f"dropout{i}", Dropout(dropout))
        self.norm_first, self.activation = norm_first, function

    def _with_skip(self, x: Tensor, norm: Module, block: Block) -> Tensor:
        return x + block(norm(x)) if self.norm_first else norm(x + block(x))

    def _sa_block(self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _dense(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attend(
    attention: MultiheadAttention, x: Tensor, memory: ArrayLike, mask: Mask, padding: Mask, is_causal: bool
) -> Tensor:
    return attention(
        x, memory, memory, attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=is_causal
    )[0]


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then two dense layers. Each is added to its input, with a norm after, or before if `norm_first`.

    Sequences and masks are as for `MultiheadAttention`. `activation` is "relu", "gelu", a function or a module.

    >>> nn.TransformerEncoderLayer(16, nhead=4, dim_feedforward=32)(tg.ones((7, 5, 16))).shape
    (7, 5, 16)
    """

    attentions = ("self_attn",)

    def forward(
        self, src: ArrayLike, src_mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool = False
    ) -> Tensor:
        x = as_features(src, self.linear1.weight)
        x = self._with_skip(x, self.norm1, lambda x: self._sa_block(x, src_mask, src_key_padding_mask, is_causal))
        return self._with_skip(x, self.norm2, self._ff_block)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(self._dense(x))


class TransformerDecoderLayer(_TransformerLayer):
    """A `TransformerEncoderLayer` that attends to `memory`, the encoder's output, after its self-attention."""

    attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention
    norm3: LayerNorm
    dropout3: Dropout

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = as_features(tgt, self.linear1.weight)
        x = self._with_skip(x, self.norm1, lambda x: self._sa_block(x, tgt_mask, tgt_key_padding_mask, tgt_is_causal))
        x = self._with_skip(
            x, self.norm2, lambda x: self._mha_block(x, memory, memory_mask, memory_key_padding_mask, memory_is_causal)
        )
        return self._with_skip(x, self.norm3, self._ff_block)

    def _mha_block(
        self, x: Tensor, mem: ArrayLike, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(self._dense(x))
