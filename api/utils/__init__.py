"""Datasets and loaders, in `data`, where PyTorch has them."""

from tapegrad.utils import data

__all__ = ["data"]
