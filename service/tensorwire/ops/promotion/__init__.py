"""Which dtype an op runs in, and what it gives.

`rules.py` has every rule, as a pure function of dtypes, and `elementwise.resolve` puts them
together for a program's elementwise functions. `untyped.py` applies them to a trace's values.
"""
