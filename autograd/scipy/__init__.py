"""The ops behind `tapegrad.scipy`. The rest of the library does not load them."""
