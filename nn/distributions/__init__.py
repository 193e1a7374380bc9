"""Probability distributions as objects, with PyTorch's names. They are public as `tapegrad.distributions`."""
