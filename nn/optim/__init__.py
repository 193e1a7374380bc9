"""The optimizers and their schedules, which `tapegrad.optim` shows to users."""
