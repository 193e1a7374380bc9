"""`tg.jit`: traces a function once, compiles it, and checks on each call that the trace still holds."""
