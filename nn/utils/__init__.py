"""Helpers for a training loop, with PyTorch's names."""

from tapegrad.nn.optim.clipping import clip_grad_norm_, clip_grad_value_
from tapegrad.nn.utils import rnn
from tapegrad.nn.utils.normed_weights import spectral_norm, weight_norm

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn", "spectral_norm", "weight_norm"]
