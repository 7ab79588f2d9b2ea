"""Ops that reduce or accumulate along axes."""
