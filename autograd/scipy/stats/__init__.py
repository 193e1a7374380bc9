"""The distributions of `tapegrad.scipy.stats`."""
