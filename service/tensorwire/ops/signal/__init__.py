"""Fourier transforms, and ops on images."""
