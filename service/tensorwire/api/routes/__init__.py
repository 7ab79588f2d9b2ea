"""The routes. Work takes one path, in `computation`; the others only say what they decode."""
