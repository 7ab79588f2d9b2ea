"""Measures Tensorwire beside its peers. docs/performance.md gives the method."""
