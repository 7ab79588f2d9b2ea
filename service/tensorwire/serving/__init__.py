"""From a request's body to its reply, free of HTTP.

A route says what it wants as `Work`. `Stages` does it, and is run by `inline`, on the event loop,
or by `threaded`, on the small thread or the pool.
"""
