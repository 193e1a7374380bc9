"""`scipy.signal` for tensors."""

from tapegrad.autograd.scipy.signals.convolving import (
    convolve,
    convolve2d,
    correlate,
    correlate2d,
    fftconvolve,
    oaconvolve,
)
from tapegrad.autograd.scipy.signals.filtering import filtfilt, lfilter, lfilter_zi, sosfilt

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "fftconvolve",
    "filtfilt",
    "lfilter",
    "lfilter_zi",
    "oaconvolve",
    "sosfilt",
]
