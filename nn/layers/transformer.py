"""Stacks of transformer layers: an encoder, a decoder, and the two together."""

from __future__ import annotations

import copy
from typing import SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import as_dtype
from tapegrad.nn import init
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.attention import causal_offsets
from tapegrad.nn.layers.containers import ModuleList
from tapegrad.nn.layers.feature_norm import LayerNorm
from tapegrad.nn.layers.transformer_layers import Block, Mask, TransformerDecoderLayer, TransformerEncoderLayer
from tapegrad.nn.module import Module


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: SupportsIndex, norm: Module | None) -> None:
        super().__init__()
        name = type(self).__name__
        if not isinstance(layer, Module):
            raise TypeError(f"{name}: expected one layer to copy, but got {layer!r}; pass nn.{name}Layer(...)")
        self.num_layers = as_count(name, "num_layers", num_layers)
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(self.num_layers)])
        self.norm = norm

    def _run(self, x: ArrayLike, *others: ArrayLike, **masks: Mask) -> Tensor:
        first, *rest = self.layers
        output = first(x, *others, **masks)
        for layer in rest:
            output = layer(output, *others, **masks)
        return output if self.norm is None else self.norm(output)


class TransformerEncoder(_Stack):
    """`num_layers` copies of a layer, which all start with its weights, and then `norm`.

    `enable_nested_tensor` and `mask_check` choose among PyTorch's kernels, and have no effect.

    >>> encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), num_layers=2)
    >>> encoder(tg.ones((5, 7, 16)), is_causal=True).shape
    (5, 7, 16)
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: SupportsIndex,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: ArrayLike, mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool | None = None
    ) -> Tensor:
        return self._run(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))


class TransformerDecoder(_Stack):
    """`num_layers` copies of a `TransformerDecoderLayer`, which all start with its weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: SupportsIndex, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that attends to its output. The result has the shape of `tgt`.

    Both are (length, batch, d_model), or (batch, length, d_model) with `batch_first`, or (length, d_model). The masks
    are as for `MultiheadAttention`. Embeddings and positions are left to you. All matrices start Xavier-uniform.

    >>> model = nn.Transformer(16, 4, num_encoder_layers=1, num_decoder_layers=1, dim_feedforward=32)
    >>> model(tg.ones((7, 5, 16)), tg.ones((3, 5, 16)), tgt_mask=model.generate_square_subsequent_mask(3)).shape
    (3, 5, 16)
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: SupportsIndex = 6,
        num_decoder_layers: SupportsIndex = 6,
        dim_feedforward: SupportsIndex = 2048,
        dropout: float = 0.1,
        activation: str | Block = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        options = dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype

        def norm() -> LayerNorm:
            return LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)

        encoder, decoder = custom_encoder, custom_decoder
        if encoder is None:
            encoder = TransformerEncoder(TransformerEncoderLayer(d_model, nhead, *options), num_encoder_layers, norm())
        if decoder is None:
            decoder = TransformerDecoder(TransformerDecoderLayer(d_model, nhead, *options), num_decoder_layers, norm())
        self.encoder, self.decoder = encoder, decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: ArrayLike,
        tgt: ArrayLike,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: SupportsIndex, device: str | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The (sz, sz) mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        size = as_count("generate_square_subsequent_mask", "sz", sz, least=0)
        return causal_offsets(size, size, DEFAULT.of_layers if dtype is None else as_dtype(dtype), device)
