"""The training loop, its data and its history."""
