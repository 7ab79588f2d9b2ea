"""The graph that every request becomes, the contract of its ops, and the tracer that builds it."""
