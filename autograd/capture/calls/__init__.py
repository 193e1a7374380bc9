"""What the interpreter does at a call. Start with `call_rules`."""
