"""The formulas of the elementwise ops."""
