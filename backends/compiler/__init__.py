"""Turns a traced function into native code. It knows array primitives, and nothing of gradients."""
