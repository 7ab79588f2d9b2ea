"""JSON without the GIL. `scanner` checks a text and finds its tensors; `numbers` reads them."""
