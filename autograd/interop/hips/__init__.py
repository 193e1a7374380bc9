"""What programs for HIPS autograd import, with its names and arguments, on top of our own functions."""
