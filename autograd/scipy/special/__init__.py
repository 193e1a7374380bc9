"""The functions of `tapegrad.scipy.special` that the top of the library does not have. Importing this lists them."""

from tapegrad.autograd.scipy.special import bessel, entropies, error_functions, gamma_functions

__all__ = ["bessel", "entropies", "error_functions", "gamma_functions"]
