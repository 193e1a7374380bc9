"""From array primitives to nodes that read through strides."""
