"""Requests a second under wrk, against Triton, MLServer and a textbook service."""
