"""Dtypes, shapes, casts, jobs and the machine's limits: what every other layer builds on."""
