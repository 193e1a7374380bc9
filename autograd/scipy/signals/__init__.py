"""`scipy.signal`: convolution and filters."""
