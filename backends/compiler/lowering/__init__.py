"""From the typed graph to nodes that read through strides. `lower` is the way in."""
