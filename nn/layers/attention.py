"""Attention. A query whose keys are all masked attends to nothing: its output and its gradients are 0."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone
from tapegrad.autograd.ops.activations import SOFTMAX
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.settings import broadcasts_to
from tapegrad.autograd.ops.shapes import RESHAPE, TRANSPOSE, broadcast_to
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.backends.arrays.dtypes import BOOL, Array, DType
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes, has_unknown
from tapegrad.nn import init
from tapegrad.nn.checks import as_count, as_features, check_fraction
from tapegrad.nn.layers.dropout import dropout
from tapegrad.nn.layers.linear import Linear, linear
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter

_LARGEST_KEPT = 1 << 18  # elements of a mask


def _as_offsets(caller: str, name: str, mask: Any, dtype: DType, true_hides: bool) -> Tensor:
    """A mask as numbers to add to the scores."""
    mask = as_tensor(mask)
    if mask.dtype == BOOL:
        mask = where(mask, -math.inf, 0.0) if true_hides else where(mask, 0.0, -math.inf)
    elif mask.dtype.kind != "f":
        raise TypeError(
            f"{caller}: {name} is {mask.dtype}; use booleans, True for the keys to "
            f"{'hide' if true_hides else 'attend to'}, or floats to add to the scores"
        )
    return as_tensor(mask, dtype)


def _hiding_later_keys(xp: Namespace, queries: int, keys: int, dtype: DType) -> Array:
    is_later = xp.arange(keys) > xp.reshape(xp.arange(queries), (queries, 1))
    return xp.where(is_later, -math.inf, xp.full((), 0, dtype))


_kept_masks = functools.lru_cache(16)(functools.partial(_hiding_later_keys, NUMPY))


def _scores(xp: Namespace, query: Array, key: Array, scale: float, is_causal: bool) -> Array:
    scores = xp.matmul(query * scale, swap_last(xp, key))
    if not is_causal:
        return scores
    queries, keys = scores.shape[-2:]
    # A compiled program would keep a constant mask for as long as it lives.
    if has_unknown(queries, keys) or queries * keys > _LARGEST_KEPT:
        return xp.run(OPS["add"], scores, _hiding_later_keys(xp, queries, keys, scores.dtype))
    return xp.run(OPS["add"], scores, xp.asarray(_kept_masks(queries, keys, scores.dtype)))


SCORES = define(
    "attention_scores",
    _scores,
    [
        lambda xp, g, out, query, key, scale, is_causal: xp.matmul(g, key) * scale,
        lambda xp, g, out, query, key, scale, is_causal: xp.matmul(swap_last(xp, g), query * scale),
    ],
    saves=("key", "query"),
)


def causal_offsets(queries: int, keys: int, dtype: DType, device: str | None) -> Tensor:
    """The mask of `is_causal`, as numbers to add to the scores."""
    return wrap(_hiding_later_keys(namespace(device), queries, keys, dtype))


def _by_groups(product: Callable[[Tensor, Tensor], Tensor], x: Tensor, shared: Tensor) -> Tensor:
    """A product in which each head of `shared` serves several of `x`, which are taken as one tall matrix."""
    *batch, heads, rows, width = x.shape
    groups = shared.shape[-3]
    result = product(apply(RESHAPE, x, (*batch, groups, heads // groups * rows, width)), shared)
    return apply(RESHAPE, result, (*result.shape[:-3], heads, rows, result.shape[-1]))


def _weights(
    query: Tensor, key: Tensor, offsets: list[Tensor], is_causal: bool, scale: Any = None, is_grouped: bool = False
) -> Tensor:
    """How much each query attends to each key, in shape (..., queries, keys)."""
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[-1], 1))
    elif type(scale) is not float:  # it may need a gradient, or be an input of a compiled program
        query, scale = query * as_tensor(scale, query.dtype), 1.0
    if is_grouped:
        scores = _by_groups(lambda query, key: apply(SCORES, query, key, scale, False), query, key)
        if is_causal:
            scores = scores + causal_offsets(query.shape[-2], key.shape[-2], scores.dtype, scores.device)
    else:
        scores = apply(SCORES, query, key, scale, bool(is_causal))
    scores = sum(offsets, scores)
    return apply(SOFTMAX, scores, (scores.ndim - 1,))


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ keyᵀ · scale + mask) @ value: (..., L, E), (..., S, E) and (..., S, V) give (..., L, V).

    `scale` defaults to 1/√E. `attn_mask` broadcasts to (..., L, S); it holds floats to add, or True where
    a query may attend. With `is_causal`, query i also sees no key after the i-th. With `enable_gqa`, keys and
    values may have fewer heads (axis -3) than the queries, and each then serves a group of neighbouring ones.

    >>> x = tg.zeros((2, 1))
    >>> nn.functional.scaled_dot_product_attention(x, x, [[2.0], [4.0]], is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    name, query = "scaled_dot_product_attention", as_features(query)
    key, value = as_features(key, query), as_features(value, query)
    q, k, v = query.shape, key.shape, value.shape
    is_grouped = enable_gqa and min(len(q), len(k), len(v)) > 2 and not q[-3] == k[-3] == v[-3]
    if is_grouped:
        if any(not heads or q[-3] % heads for heads in (k[-3], v[-3])):
            raise ValueError(
                f"{name}: query, key and value have {q[-3]}, {k[-3]} and {v[-3]} heads on axis -3; "
                "with enable_gqa, make the first a multiple of the others"
            )
        k, v = ((*shape[:-3], q[-3], *shape[-2:]) for shape in (k, v))
    if (
        min(len(q), len(k), len(v)) < 2
        or (q[-1], k[-2]) != (k[-1], v[-2])
        or (not q[:-2] == k[:-2] == v[:-2] and broadcast_problem(q[:-2], k[:-2], v[:-2]))
    ):
        raise ValueError(
            f"{name}: query, key and value have shapes {q}, {key.shape} and {value.shape}; "
            "make them (..., L, E), (..., S, E) and (..., S, V), with the heads before the positions, "
            "and pass enable_gqa=True if the keys have fewer heads"
        )
    offsets = []
    if attn_mask is not None:
        offsets.append(mask := _as_offsets(name, "attn_mask", attn_mask, query.dtype, true_hides=False))
        shape = (*broadcast_shapes(q[:-2], k[:-2]), q[-2], k[-2])
        if not broadcasts_to(mask.shape, shape):
            raise ValueError(
                f"{name}: attn_mask has shape {mask.shape} but the scores have shape {shape}; "
                "give it axes of length 1 where it does not vary, as in mask[:, None, None, :]"
            )
    weights = dropout(_weights(query, key, offsets, is_causal, scale, is_grouped), dropout_p)
    return _by_groups(operator.matmul, weights, value) if is_grouped else weights @ value


def _padded_to(offsets: Tensor, keys: int) -> Tensor:
    more = zeros((*offsets.shape[:-1], keys - offsets.shape[-1]), dtype=offsets.dtype, device=offsets.device)
    return concatenate([offsets, more], -1)


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` separate slices of them, and projects the result.

    Sequences are (length, batch, features), or (batch, length, features) with `batch_first`, or (length, features).
    `add_bias_kv` appends a learned key and value that no mask hides, and `add_zero_attn` a pair of zeros.

    >>> x = tg.ones((5, 7, 16))
    >>> output, weights = nn.MultiheadAttention(16, 4, batch_first=True)(x, x, x, is_causal=True)
    >>> output.shape, weights.shape
    ((5, 7, 16), (5, 7, 7))
    """

    q_proj_weight: Parameter | MaybeNone
    k_proj_weight: Parameter | MaybeNone
    v_proj_weight: Parameter | MaybeNone
    in_proj_weight: Parameter | MaybeNone
    in_proj_bias: Parameter | MaybeNone
    bias_k: Parameter | MaybeNone = None
    bias_v: Parameter | MaybeNone = None
    add_zero_attn = False

    def __init__(
        self,
        embed_dim: SupportsIndex,
        num_heads: SupportsIndex,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        name = "MultiheadAttention"
        check_fraction(name, "dropout", dropout)
        self.embed_dim, self.num_heads = as_count(name, "embed_dim", embed_dim), as_count(name, "num_heads", num_heads)
        embed_dim = self.embed_dim
        if embed_dim % self.num_heads:
            raise ValueError(
                f"{name}: embed_dim {embed_dim} does not divide into {num_heads} heads; make it a multiple"
            )
        self.kdim, self.vdim = (self.embed_dim if width is None else width for width in (kdim, vdim))
        self.head_dim, self.dropout, self.batch_first = self.embed_dim // self.num_heads, dropout, batch_first

        def projection(outputs: int, inputs: int) -> Parameter:
            return init.xavier_uniform_(new_parameter(name, (outputs, inputs), dtype, device))

        is_packed = self.kdim == self.vdim == embed_dim
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_packed else projection(embed_dim, width) for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_weight = projection(3 * embed_dim, embed_dim) if is_packed else None
        self.in_proj_bias = new_parameter(name, (3 * embed_dim,), dtype, device) if bias else None
        self.bias_k, self.bias_v = (
            init.xavier_normal_(new_parameter(name, (1, 1, embed_dim), dtype, device)) if add_bias_kv else None
            for _ in range(2)
        )
        self.add_zero_attn = add_zero_attn
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        key_padding_mask: ArrayLike | None = None,
        need_weights: bool = True,
        attn_mask: ArrayLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | MaybeNone]:
        """The output, shaped like `query`, and the weights: (batch, L, S), or (batch, heads, L, S) if not averaged.

        `key_padding_mask` is (batch, S), and `attn_mask` (L, S) or (batch · heads, L, S). They hold floats to
        add, or True for the keys to hide: the opposite of `scaled_dot_product_attention`, as in PyTorch.
        """
        inputs = [as_tensor(x) for x in (query, key, value)]
        self._check(*inputs)
        is_batched = inputs[0].ndim == 3
        # From (*the input's leading axes, heads, head_dim) to (batch, heads, length, head_dim), if there is a batch.
        order = (1, 0, 2) if not is_batched else (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)
        q, k, v = (apply(TRANSPOSE, self._project(i, x), order) for i, x in enumerate(inputs))
        offsets = self._offsets(q, k.shape[-2], key_padding_mask, attn_mask)
        if self.bias_k is not None or self.add_zero_attn:
            if is_causal:
                offsets.append(causal_offsets(q.shape[-2], k.shape[-2], q.dtype, q.device))
            k, v, is_causal = self._lengthened(k, self.bias_k), self._lengthened(v, self.bias_v), False
            offsets = [_padded_to(x, k.shape[-2]) for x in offsets]
        weights = dropout(_weights(q, k, offsets, is_causal), self.dropout, self.training)
        heads = apply(TRANSPOSE, weights @ v, tuple(map(order.index, range(len(order)))))
        output = self.out_proj(apply(RESHAPE, heads, inputs[0].shape))
        return output, None if not need_weights else weights.mean(-3) if average_attn_weights else weights

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch = 0 if self.batch_first else 1
        if (
            not (query.ndim == key.ndim == value.ndim and query.ndim in (2, 3))
            or (query.shape[-1], key.shape[-1], value.shape[-1]) != (self.embed_dim, self.kdim, self.vdim)
            or key.shape[:-1] != value.shape[:-1]
            or (query.ndim == 3 and query.shape[batch] != key.shape[batch])
        ):
            form = "(batch, {}, {})" if self.batch_first else "({}, batch, {})"
            wanted = ", ".join(map(form.format, "LSS", (self.embed_dim, self.kdim, self.vdim)))
            raise ValueError(
                f"MultiheadAttention: query, key and value have shapes {query.shape}, {key.shape} and {value.shape}; "
                f"with batch_first={self.batch_first}, make them {wanted}"
            )

    def _project(self, which: int, x: Tensor) -> Tensor:
        rows = slice(which * self.embed_dim, (which + 1) * self.embed_dim)
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weight = separate[which] if self.in_proj_weight is None else self.in_proj_weight[rows]
        projected = linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])
        return apply(RESHAPE, projected, (*x.shape[:-1], self.num_heads, self.head_dim))

    def _lengthened(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Keys or values, with the positions that `add_bias_kv` and `add_zero_attn` ask for."""
        shape, parts = (*x.shape[:-2], 1, self.head_dim), [x]
        if bias is not None:
            parts.append(broadcast_to(bias.reshape(shape[-3:]), shape))
        if self.add_zero_attn:
            parts.append(zeros(shape, dtype=x.dtype, device=x.device))
        return concatenate(parts, -2)

    def _offsets(self, q: Tensor, keys: int, key_padding_mask: Any, attn_mask: Any) -> list[Tensor]:
        *batch, heads, queries, _ = q.shape
        every_head = (math.prod(batch) * heads, queries, keys)
        offsets = []
        for name, given, shapes in (
            ("key_padding_mask", key_padding_mask, [((*batch, keys), (*batch, 1, 1, keys))]),
            (
                "attn_mask",
                attn_mask,
                [((queries, keys), (queries, keys)), (every_head, (*batch, heads, queries, keys))],
            ),
        ):
            if given is not None:
                mask = _as_offsets("MultiheadAttention", name, given, q.dtype, true_hides=True)
                fitting = [new for old, new in shapes if len(old) == mask.ndim and old == mask.shape]
                if not fitting:
                    wanted = " or ".join(str(old) for old, _ in shapes)
                    raise ValueError(
                        f"MultiheadAttention: {name} has shape {mask.shape} but must be {wanted}"
                        f"; check that batch_first={self.batch_first} suits the input"
                    )
                offsets.append(apply(RESHAPE, mask, fitting[0]))
        return offsets

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}, dropout={self.dropout}, batch_first={self.batch_first}"
