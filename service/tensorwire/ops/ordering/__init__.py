"""Ops that sort, search and find distinct elements."""
