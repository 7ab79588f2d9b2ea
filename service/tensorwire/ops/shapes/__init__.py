"""Ops that rearrange, join or surround elements."""
